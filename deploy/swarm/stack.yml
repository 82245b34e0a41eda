# The provider, its queue, the OpenFaaS gateway and Prometheus. docs/swarm.md
# says how to install it.
#
# The gateway answers on port 8080 of the node that GATEWAY_NODE names, and
# functions reach it as http://gateway:8080. The console is on port 8090 of that
# node. Nothing here needs IPVS or the ingress mesh.
version: "3.8"

# A host's port and a volume stay behind when a task moves. The message has no
# dash, which `docker stack` would take for the start of a default.
x-gateway-node: &gateway-node
  constraints:
    - node.hostname == ${GATEWAY_NODE:?set it to the host name of the node for the gateway, the queue and Prometheus}

services:
  provider:
    image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
    user: "0" # owns the engine's socket, whose group differs from host to host
    read_only: true
    cap_drop: [ALL]
    environment:
      orchestrator: swarm
      console_port: ${CONSOLE_LISTEN-8090} # empty for no console
      write_timeout: 5m
      queue_url: nats://queue:4222
      insecure_registries: ${INSECURE_REGISTRIES:-}
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
    secrets: [basic-auth-user, basic-auth-password]
    networks: [openfaas, jetstream, agents]
    stop_grace_period: 6m30s # a held call (60s), then write_timeout
    deploy:
      endpoint_mode: dnsrr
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

  # Holds the host's port for the provider, which could not start beside its
  # predecessor if it had one of its own.
  console:
    image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
    command: [relay]
    read_only: true
    cap_drop: [ALL]
    environment:
      relay_listen: 0.0.0.0:8090
      relay_to: provider:8090
    ports:
      - target: 8090
        published: ${CONSOLE_PORT:-8090}
        mode: host
    networks: [openfaas]
    healthcheck:
      disable: true # the image's is the provider's
    stop_grace_period: 1s # an open page never ends its connection, and makes another by itself
    deploy:
      endpoint_mode: dnsrr
      placement: *gateway-node
      resources:
        limits: {memory: 128M}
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
    image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
    command: [queue]
    read_only: true
    cap_drop: [ALL]
    secrets: [basic-auth-user, basic-auth-password]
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
      placement: *gateway-node

  # It has no memory limit: it cannot refuse calls, so a limit could only kill it.
  gateway:
    image: ${GATEWAY_IMAGE:-ghcr.io/openfaas/gateway:0.27.12}
    read_only: true
    cap_drop: [ALL]
    environment:
      functions_provider_url: http://provider:8080/
      function_namespace: openfaas-fn
      basic_auth: "true"
      scale_from_zero: "false" # the provider holds calls and wakes functions itself
      # Longer than the provider's hold and write_timeout together, so that
      # callers get its 504, which names the limit.
      read_timeout: 6m10s
      write_timeout: 6m10s
      upstream_timeout: 6m5s
    ports:
      - {target: 8080, published: 8080, mode: host}
    secrets: [basic-auth-user, basic-auth-password]
    networks: [openfaas]
    deploy:
      endpoint_mode: dnsrr
      placement: *gateway-node
      restart_policy:
        delay: 1s

  # The gateway cannot list functions without it.
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    cap_drop: [ALL]
    configs:
      - {source: prometheus-v1, target: /etc/prometheus/prometheus.yml}
    volumes:
      - prometheus:/prometheus
    networks: [openfaas]
    deploy:
      endpoint_mode: dnsrr
      placement: *gateway-node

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

# Swarm configs cannot change: raise the number when you edit the file.
configs:
  prometheus-v1: {file: ./prometheus.yml}

volumes:
  prometheus: {}
  queue: {}
