# Laid over the shipped stacks on the test cluster, whose overlay cannot be reached
# from outside. The ports are left to the engine, so that two providers can still
# overlap. Over a stack that has ports of its own, Docker keeps only the last.
version: "3.8"

services:
  provider:
    ports:
      - {target: 8080, published: 0, mode: host}
      - {target: 9102, published: 0, mode: host}
