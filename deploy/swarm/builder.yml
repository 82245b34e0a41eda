# The builder, as a stack of its own: it shares no network or secret with the
# provider. docs/builds.md says how to install it, and what trusting it means.
#
# It answers on port 8088 of the node that BUILDER_NODE names, and builds in that
# node's engine. Choose a worker: a manager's socket holds the cluster's keys.
version: "3.8"

services:
  builder:
    image: ${PROVIDER_IMAGE:-localhost/faas-caravan:local}
    command: [builder]
    user: "0" # owns the engine's socket, whose group differs from host to host
    read_only: true
    cap_drop: [ALL]
    environment:
      allowed_images: ${ALLOWED_IMAGES:?set it to the repositories that builds may push to}
      insecure_registries: ${INSECURE_REGISTRIES:-}
      DOCKER_CONFIG: /run/secrets
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - requests:/tmp # on the engine's disk, which is the one that min_free_disk must watch
    secrets:
      - {source: payload-secret}
      - {source: build-secrets-key}
      - {source: registry-login, target: config.json}
    ports:
      - {target: 8080, published: 8088, mode: host}
    deploy:
      endpoint_mode: dnsrr
      placement:
        constraints:
          - node.hostname == ${BUILDER_NODE:?set it to the host name of the node that builds}
      resources:
        limits: {memory: 512M} # its own; the steps of a build run in the engine
      restart_policy:
        delay: 1s

secrets:
  payload-secret:
    external: true
    name: ${PAYLOAD_SECRET:-builder-payload-secret}
  build-secrets-key:
    external: true
    name: ${BUILD_SECRETS_KEY:-builder-secrets-key}
  registry-login:
    external: true
    name: ${BUILDER_LOGIN_SECRET:-builder-registry-login}

volumes:
  requests: {}
