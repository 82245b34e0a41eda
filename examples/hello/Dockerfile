# In this folder: docker build --tag REGISTRY/hello .
# docs/builds.md shows how to build it without Docker.
ARG GO_IMAGE=golang:1.26-alpine

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
ARG TARGETARCH
ENV CGO_ENABLED=0 GOARCH=$TARGETARCH GOCACHE=/cache
WORKDIR /src
COPY main.go .
RUN --mount=type=cache,target=/cache ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", "/hello", "main.go"]

FROM scratch
COPY --from=build /hello /hello
USER 65532:65532
CMD ["/hello"]
