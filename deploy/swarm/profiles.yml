# Gives the provider its profiles, from the config that PROFILES_CONFIG names. Lay it over stack.yml.
version: "3.8"

services:
  provider:
    environment:
      profiles_file: /etc/faas-caravan/profiles.yml
    configs:
      - {source: profiles, target: /etc/faas-caravan/profiles.yml}

configs:
  profiles:
    external: true
    name: ${PROFILES_CONFIG:-profiles}
