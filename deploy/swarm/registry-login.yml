# Gives the provider a Docker config.json for private registries. Lay it over stack.yml or standalone.yml.
version: "3.8"

services:
  provider:
    environment:
      DOCKER_CONFIG: /run/secrets
    secrets:
      - {source: registry-login, target: config.json}

secrets:
  registry-login:
    external: true
    name: ${REGISTRY_LOGIN_SECRET:-registry-login}
