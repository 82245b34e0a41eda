# Gives the provider your own certificates from a directory of its host, which it
# reads again as it changes. Lay it over domains.yml. Every manager needs the
# directory, owned by root.
version: "3.8"

services:
  provider:
    environment:
      public_cert_dir: /certificates
    volumes:
      - ${CERTIFICATE_DIRECTORY:-/etc/faas-caravan/certificates}:/certificates:ro
