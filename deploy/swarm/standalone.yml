# A provider on each manager, and their queue, with no gateway. Use it in place
# of stack.yml. docs/standalone.md says how to install it.
#
# Port 8080 of every node leads to the providers through the ingress mesh, and
# functions reach them as http://gateway:8080. Port 8090 leads to the console.
version: "3.8"

x-process: &process
  image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
  read_only: true
  cap_drop: [ALL]
  secrets: [basic-auth-user, basic-auth-password]

services:
  provider:
    <<: *process
    user: "0" # owns the engine's socket, whose group differs from host to host
    environment:
      orchestrator: swarm
      standalone: "true"
      port: "8081" # published as 8080
      inner_port: "8080" # for functions, and never published, since it stays plain when the other has TLS
      console_port: ${CONSOLE_LISTEN-8090} # empty for no console
      write_timeout: 5m
      queue_url: nats://queue:4222
      insecure_registries: ${INSECURE_REGISTRIES:-}
    ports:
      - {target: 8081, published: 8080, mode: ingress}
      - target: 8090
        published: ${CONSOLE_PORT:-8090}
        mode: ingress
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
    networks:
      # The network's name makes this gateway.openfaas too.
      openfaas: {aliases: [gateway]}
      jetstream: {}
      agents: {}
    stop_grace_period: 6m30s # a held call (60s), then write_timeout
    deploy:
      mode: global
      placement:
        constraints: [node.role == manager]
      resources:
        limits: {memory: 512M} # it sizes its budgets for connections and held calls by this
      update_config:
        order: start-first
        failure_action: rollback
      rollback_config:
        order: start-first
      restart_policy:
        delay: 1s

  # Tells the providers what each node's replicas use, and which ran out of memory.
  agent:
    image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
    command: [agent]
    read_only: true
    cap_drop: [ALL]
    environment:
      agent_key: "{{.Service.ID}}" # Swarm fills it in, and providers read it from Swarm
    volumes:
      - /sys/fs/cgroup:/host/cgroup:ro
    networks: [agents]
    healthcheck:
      disable: true # it would use more CPU than the agent
    deploy:
      mode: global
      labels:
        com.openfaas.caravan.agent: openfaas # the providers' installation
      endpoint_mode: dnsrr
      placement:
        constraints: [node.platform.os == linux]
      resources:
        limits: {memory: 128M}

  # Async calls wait here. queue-replicas.yml makes it three.
  queue:
    <<: *process
    command: [queue]
    networks: [jetstream]
    healthcheck:
      start_period: 10m # it checks a large store after a crash
    stop_grace_period: 30s
    volumes:
      - queue:/var/lib/faas-caravan
    deploy:
      endpoint_mode: dnsrr
      resources:
        limits: {memory: 1G} # it keeps an index of every call
      restart_policy:
        delay: 1s
      placement:
        constraints:
          - node.hostname == ${QUEUE_NODE:?set it to the host name of the node that keeps the queue}

networks:
  # Made beforehand, because functions stay on it when the stack is removed.
  openfaas: {external: true}
  # No function is on these.
  jetstream: {internal: true}
  agents:
    internal: true
    ipam:
      config:
        - subnet: ${AGENT_SUBNET:-10.63.0.0/20} # Swarm would pick 10.0.2.0/24, which hosts often use

secrets:
  basic-auth-user: {external: true}
  basic-auth-password: {external: true}

volumes:
  queue: {}
