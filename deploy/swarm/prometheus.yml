global:
  scrape_interval: 5s

# A dnsrr name resolves to every task, so both providers are scraped during an upgrade.
scrape_configs:
  - job_name: gateway
    dns_sd_configs:
      - {names: [gateway], type: A, port: 8082, refresh_interval: 5s}
  - job_name: faas-caravan
    dns_sd_configs:
      - {names: [provider], type: A, port: 9102, refresh_interval: 5s}
