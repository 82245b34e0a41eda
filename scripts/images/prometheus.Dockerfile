# Stands in for the upstream image on the test clusters, with the same paths and user.
FROM scratch
COPY prometheus /bin/prometheus
COPY --chown=65534:65534 data /prometheus
USER 65534
ENTRYPOINT ["/bin/prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
