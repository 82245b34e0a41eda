# Laid over deploy/swarm/stack.yml on the test cluster, whose overlay cannot be
# reached from outside. The ports are left to the engine, so that two providers
# can still overlap.
version: "3.8"

services:
  provider:
    ports:
      - {target: 8080, published: 0, mode: host}
      - {target: 9102, published: 0, mode: host}
  prometheus:
    ports:
      - {target: 9090, published: 9090, mode: host}
