global:
  scrape_interval: 5s

scrape_configs:
  - job_name: faas-caravan
    dns_sd_configs:
      - {names: [tasks.provider], type: A, port: 9102, refresh_interval: 5s}
