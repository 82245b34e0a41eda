# Adds a Prometheus that scrapes the providers. Lay it over standalone.yml.
version: "3.8"

services:
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    cap_drop: [ALL]
    configs:
      - {source: prometheus-providers-v1, target: /etc/prometheus/prometheus.yml}
    volumes:
      - prometheus:/prometheus
    networks: [openfaas]
    deploy:
      endpoint_mode: dnsrr
      placement:
        constraints:
          - node.hostname == ${QUEUE_NODE}

# Swarm configs cannot change: raise the number when you edit the file.
configs:
  prometheus-providers-v1: {file: ./prometheus-providers.yml}

volumes:
  prometheus: {}
