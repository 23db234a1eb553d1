# Build the image from the project's folder (docker build -t fedlnl:0.1.0 .), then here:
#   mkdir -p results
#   OWNER=$(id -u):$(id -g) docker compose up
services:
  server:
    image: ${FEDLNL_IMAGE:-fedlnl:0.1.0}
    pull_policy: never
    user: ${OWNER:?set it to the uid:gid that owns this folder}
    command: [fedlnl, server, /bundle, --listen, "0.0.0.0:43551", --out, /results/run]
    environment:
      XDG_CACHE_HOME: /results/cache
    ports: ["43551:43551"]
    volumes:
      - .:/bundle:ro
      - ./results:/results
      - "../../../pictures/test:../../../pictures/test:ro"
    restart: on-failure
    healthcheck:
      test: [CMD-SHELL, "python -c \"import socket; socket.create_connection(('127.0.0.1', 43551), 5)\""]
      interval: 30s
      start_period: 10m
