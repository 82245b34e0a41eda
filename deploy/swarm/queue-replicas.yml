# Makes the queue three replicas, the new ones on QUEUE_NODE_2 and QUEUE_NODE_3, and
# keeps its calls. Lay it over stack.yml or standalone.yml, now and from then on.
version: "3.8"

x-peers: &peers queue:6222,queue-2:6222,queue-3:6222

x-queue: &queue
  image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
  command: [queue]
  read_only: true
  cap_drop: [ALL]
  secrets: [basic-auth-user, basic-auth-password]
  networks: [jetstream]
  healthcheck:
    start_period: 10m # it checks a large store after a crash
  stop_grace_period: 30s

x-deploy: &deploy
  endpoint_mode: dnsrr
  resources:
    limits: {memory: 1G}
  restart_policy:
    delay: 1s

services:
  provider:
    environment:
      queue_url: nats://queue:4222,nats://queue-2:4222,nats://queue-3:4222
      queue_replicas: "3"

  queue:
    environment: {queue_peers: *peers, queue_member: "1"}

  queue-2:
    <<: *queue
    environment: {queue_peers: *peers, queue_member: "2"}
    volumes:
      - queue-2:/var/lib/faas-caravan
    deploy:
      <<: *deploy
      placement:
        constraints:
          - node.hostname == ${QUEUE_NODE_2:?set it to the host name of the node for replica 2 of the queue}

  queue-3:
    <<: *queue
    environment: {queue_peers: *peers, queue_member: "3"}
    volumes:
      - queue-3:/var/lib/faas-caravan
    deploy:
      <<: *deploy
      placement:
        constraints:
          - node.hostname == ${QUEUE_NODE_3:?set it to the host name of the node for replica 3 of the queue}

volumes:
  queue-2: {}
  queue-3: {}
