# `docker compose up` runs a server, and `docker compose --profile demo up` also fills it with live examples.
#
# Programs on this machine use localhost:9092, and other containers stoa:19092. The console is on http://localhost:9080.
services:
  stoa:
    build: .
    environment:
      STOA_LISTEN: 0.0.0.0:9092,0.0.0.0:19092
      STOA_ADVERTISE: localhost,stoa
      STOA_POSTGRES: 0.0.0.0:5432
    # It asks for no login, so only this machine may reach it.
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9080:9080", "127.0.0.1:5432:5432"]
    volumes: ["data:/var/lib/stoa"]
    healthcheck:
      test: [CMD, stoa, view, list]
      interval: 5s
  demo:
    build: .
    profiles: [demo]
    command: [demo, --url, "http://stoa:9080"]
    depends_on:
      stoa: { condition: service_healthy }
volumes:
  data:
