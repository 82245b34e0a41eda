# Lets the tests reach the shipped Prometheus.
version: "3.8"

services:
  prometheus:
    ports:
      - {target: 9090, published: 9090, mode: host}
