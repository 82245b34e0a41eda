# The context is a folder that holds the static Linux binary: `make image`
# builds one, and an unpacked Linux archive is one. CA roots are in the binary.
FROM scratch AS empty
WORKDIR /empty

FROM scratch
# A new volume takes this folder's owner, so the queue need not be root.
COPY --from=empty --chown=65532:65532 /empty /var/lib/faas-caravan
COPY faas-caravan /faas-caravan
USER 65532:65532
EXPOSE 4222 8080 9102
HEALTHCHECK --interval=3s --timeout=5s --start-period=60s --retries=5 CMD ["/faas-caravan", "health"]
ENTRYPOINT ["/faas-caravan"]
