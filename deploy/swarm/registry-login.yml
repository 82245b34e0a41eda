# Gives the provider a Docker config.json for private registries:
#
#   docker secret create registry-login config.json
#   docker stack deploy --compose-file stack.yml --compose-file registry-login.yml openfaas
#
# To change the login, create a secret of another name and deploy again with
# REGISTRY_LOGIN_SECRET set to that name.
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
