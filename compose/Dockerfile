# From the repository's root:
#   docker build -f compose/Dockerfile -t kinrelay .
#   docker build -f compose/Dockerfile -t kinrelay-shop --target shop .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --bin kinrelay --example shop --example publish \
    && mkdir -p /out/data \
    && cp target/release/kinrelay target/release/examples/shop target/release/examples/publish /out/

# A C library and CA certificates, and no shell. The user is a number, as runAsNonRoot requires.
FROM gcr.io/distroless/cc-debian12:nonroot AS base
USER 65532:65532

FROM base AS shop
COPY --from=build /out/shop /out/publish /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/shop"]

FROM base AS relay
COPY --from=build /out/kinrelay /usr/local/bin/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/data /data
ENTRYPOINT ["/usr/local/bin/kinrelay"]
