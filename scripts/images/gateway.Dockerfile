# Stands in for the upstream image on the test clusters, which reach no public registry.
FROM scratch
WORKDIR /home/app
COPY gateway ./
COPY assets assets
USER 100
CMD ["./gateway"]
