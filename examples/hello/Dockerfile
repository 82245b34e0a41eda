# In this folder: CGO_ENABLED=0 GOOS=linux go build && docker build --tag REGISTRY/hello .
FROM scratch
COPY hello /hello
USER 65532:65532
CMD ["/hello"]
