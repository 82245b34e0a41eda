# The context is a folder that holds the static Linux binary: `make image`
# builds one, and an unpacked Linux archive is one. CA roots are in the binary.
FROM scratch
COPY faas-caravan /faas-caravan
USER 65532:65532
EXPOSE 8080 9102
HEALTHCHECK --interval=3s --timeout=5s --start-period=60s --retries=5 CMD ["/faas-caravan", "health"]
ENTRYPOINT ["/faas-caravan"]
