# Adds the gateway's own queue for its /async-function/. Lay it over stack.yml.
# docs/swarm.md has its limits.
version: "3.8"

services:
  gateway:
    environment:
      faas_nats_address: nats
      faas_nats_port: "4222"
    networks: [openfaas, queue]

  nats:
    image: ${NATS_IMAGE:-nats-streaming:0.25.6}
    command: [--store, memory, --cluster_id, faas-cluster]
    cap_drop: [ALL]
    networks: [queue]
    deploy:
      endpoint_mode: dnsrr

  queue-worker:
    image: ${QUEUE_WORKER_IMAGE:-ghcr.io/openfaas/queue-worker:0.14.2}
    read_only: true
    cap_drop: [ALL]
    environment:
      faas_nats_address: nats
      faas_gateway_address: gateway
      ack_wait: 6m15s # longer than the gateway's timeouts, or a slow call is made twice
    networks: [openfaas, queue]
    deploy:
      endpoint_mode: dnsrr

# NATS has no login, so functions must not reach it.
networks:
  queue: {}
