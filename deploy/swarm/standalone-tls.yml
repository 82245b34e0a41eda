# Serves port 8080 and the console with TLS. Lay it over standalone.yml. The secret
# is one PEM file with the certificate, its chain and its key. Functions still call
# http://gateway:8080, which then serves nothing but calls.
version: "3.8"

services:
  provider:
    environment:
      tls_cert_file: /run/secrets/tls
      tls_key_file: /run/secrets/tls
    secrets: [tls]

secrets:
  tls:
    external: true
    name: ${TLS_SECRET:?set it to the name of the secret with the certificate and its key}
