# Publishes ports 80 and 443 on each provider's own node, with no ingress mesh
# and no IPVS, so that it sees the caller's address. Lay it over domains.yml.
# With standalone.yml it needs standalone-host.yml too.
#
# Only one task can have a host's port, so an upgrade stops each provider
# before it starts the next.
version: "3.8"

services:
  provider:
    environment:
      reuse_port: "true" # keeps the ports closed until it is ready
    ports:
      - {target: 80, published: 80, mode: host}
      - {target: 443, published: 443, mode: host}
    deploy:
      endpoint_mode: dnsrr
      update_config:
        order: stop-first
      rollback_config:
        order: stop-first
