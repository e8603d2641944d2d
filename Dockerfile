FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p stoa -p stoa-tools

FROM debian:bookworm-slim
# For a bucket that is reached over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
RUN useradd --system --uid 10001 stoa && install -d -o stoa -m 700 /var/lib/stoa
COPY --from=build /source/target/release/stoa /source/target/release/stoa-tools /usr/local/bin/
USER 10001
VOLUME /var/lib/stoa
# One shard needs one Kafka port. Docker's default seccomp profile refuses io_uring, so Stoa uses
# plain system calls there, with the same durability.
ENV STOA_DATA_DIR=/var/lib/stoa/data STOA_SHARDS=1 STOA_LISTEN=0.0.0.0:9092 STOA_HTTP=0.0.0.0:9080
EXPOSE 9092 9080
ENTRYPOINT ["stoa"]
CMD ["serve"]
