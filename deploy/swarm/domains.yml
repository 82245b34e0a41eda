# Serves the functions' domains on ports 80 and 443 of every node, through the
# ingress mesh. Lay it over stack.yml or standalone.yml. docs/domains.md says how.
version: "3.8"

services:
  provider:
    environment:
      public_port: "80"
      public_tls_port: ${PUBLIC_TLS_PORT-443} # empty where a proxy in front has the certificates
      trusted_proxies: ${TRUSTED_PROXIES:-}
      acme_email: ${ACME_EMAIL:-}
      acme_directory: ${ACME_DIRECTORY:-}
      acme_storage_key_file: /run/secrets/acme-storage-key
    ports:
      - {target: 80, published: 80, mode: ingress}
      - {target: 443, published: 443, mode: ingress}
    secrets: [acme-storage-key]
    deploy:
      endpoint_mode: vip

secrets:
  acme-storage-key: {external: true}
