# examples/hello, compiled on this machine, which is quicker than a first build in the cluster.
FROM scratch
COPY hello /hello
USER 65532:65532
CMD ["/hello"]
