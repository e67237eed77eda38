FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path crates/tidegate-server --root /out

FROM debian:bookworm-slim
# Roots for TLS to upstreams and stores; time zones for quotas.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 --mode 700 /var/lib/tidegate
COPY --from=build /out/bin/tidegate /usr/local/bin/tidegate

# A number, so that Kubernetes can verify `runAsNonRoot`.
USER 65532:65532
WORKDIR /var/lib/tidegate
VOLUME /var/lib/tidegate
EXPOSE 8080 8081 8082
ENTRYPOINT ["tidegate"]
CMD ["serve", "--config", "/etc/tidegate/tidegate.yaml"]
