# For logins that expire, in place of registry-login.yml: the provider reads
# config.json from a directory of its host, and again whenever it changes.
# Every manager needs the directory, owned by root.
version: "3.8"

services:
  provider:
    environment:
      DOCKER_CONFIG: /registry-login
    volumes:
      - ${REGISTRY_LOGIN_DIRECTORY:-/etc/faas-caravan}:/registry-login:ro
