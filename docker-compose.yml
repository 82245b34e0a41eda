# The test clusters. Start them with scripts/cluster, which builds the node
# image, sets the variables below and joins the nodes. See docs/testing.md.

x-container: &container
  image: ${NODE_IMAGE:?start the clusters with scripts/cluster up}
  pull_policy: never
  init: true
  tmpfs: [/run:exec] # a restarted node must not find its old pid files
  stop_grace_period: 5s

# A node runs an engine of its own, which needs no more privilege than this.
x-node: &node
  <<: *container
  cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
  security_opt: [seccomp=unconfined, apparmor=unconfined]
  volumes:
    - ./scripts/node:/opt/node:ro
    - /var/lib/docker

x-swarm-node: &swarm-node
  <<: *node
  profiles: [swarm]
  command: [/opt/node/engine, "--host=tcp://0.0.0.0:2375", --tls=false]
  environment:
    CLUSTER_NET: ${CLUSTER_NET}

x-nomad-node: &nomad-node
  <<: *node
  profiles: [nomad]
  volumes:
    - ./scripts/node:/opt/node:ro
    - ${NOMAD_BINARY}:/usr/local/bin/nomad:ro
    - /var/lib/docker
    - /var/lib/nomad

services:
  registry:
    <<: *container
    command: [/opt/node/registry]
    volumes: [./scripts/node:/opt/node:ro]
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.5"}}

  private-registry:
    <<: *container
    command: [/opt/node/registry, "${REGISTRY_USER}", "${REGISTRY_PASSWORD}"]
    volumes: [./scripts/node:/opt/node:ro]
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.6"}}

  swarm-manager:
    <<: *swarm-node
    hostname: swarm-manager
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.10"}}

  swarm-worker:
    <<: *swarm-node
    hostname: swarm-worker
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.11"}}

  swarm-spare:
    <<: *swarm-node
    profiles: [spare]
    hostname: swarm-spare
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.12"}}

  nomad-server:
    <<: *nomad-node
    hostname: nomad-server
    command: [nomad, agent, -config=/opt/node/nomad.hcl, -config=/opt/node/nomad-server.hcl, -server, -bootstrap-expect=1]
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.20"}}

  nomad-client-1:
    <<: *nomad-node
    hostname: nomad-client-1
    command: [/opt/node/nomad-client, -dc=dc1, -meta=zone=a]
    environment: {CLUSTER_NET: "${CLUSTER_NET}", IMAGE_DELAY: 24h}
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.21"}}

  nomad-client-2:
    <<: *nomad-node
    hostname: nomad-client-2
    command: [/opt/node/nomad-client, -dc=dc2, -meta=zone=b]
    environment: {CLUSTER_NET: "${CLUSTER_NET}", IMAGE_DELAY: 5s}
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.22"}}

  nomad-spare:
    <<: *nomad-node
    profiles: [spare]
    hostname: nomad-spare
    command: [/opt/node/nomad-client, -dc=dc1, -meta=zone=c]
    environment: {CLUSTER_NET: "${CLUSTER_NET}", IMAGE_DELAY: 24h}
    networks: {cluster: {ipv4_address: "${CLUSTER_NET}.23"}}

  # For make up: an internal network cannot publish a port, so these relay two.
  relay:
    <<: *container
    profiles: [relay]
    command: [socat, "TCP-LISTEN:8080,fork,reuseaddr,backlog=1024,nodelay", "TCP:${RELAY_HOST:-}:8080,nodelay"]
    ports: ["127.0.0.1:${RELAY_PORT:-8080}:8080"]
    networks:
      cluster: {ipv4_address: "${CLUSTER_NET}.4"}
      relay: {}

  console-relay:
    <<: *container
    profiles: [relay]
    command: [socat, "TCP-LISTEN:8090,fork,reuseaddr,nodelay", "TCP:${RELAY_HOST:-}:8090,nodelay"]
    ports: ["127.0.0.1:${CONSOLE_RELAY_PORT:-8090}:8090"]
    networks:
      cluster: {ipv4_address: "${CLUSTER_NET}.3"}
      relay: {}

networks:
  cluster:
    internal: true
    ipam:
      config: [{subnet: "${CLUSTER_NET}.0/24"}]
  relay: {}
