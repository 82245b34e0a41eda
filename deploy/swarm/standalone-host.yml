# Publishes each provider on ports 8080 and 8090 of its own manager, with no ingress
# mesh and no IPVS, so that it sees the caller's address. Lay it over standalone.yml.
#
# Only one task can have a host's port, so an upgrade closes it on one manager
# at a time. Callers need a load balancer that then tries another.
version: "3.8"

services:
  provider:
    environment:
      reuse_port: "true" # keeps the port closed until it is ready, where the mesh would wait for its health check
    ports:
      - {target: 8081, published: 8080, mode: host}
      - target: 8090
        published: ${CONSOLE_PORT:-8090}
        mode: host
    deploy:
      endpoint_mode: dnsrr
      update_config:
        order: stop-first
      rollback_config:
        order: stop-first
