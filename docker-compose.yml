# `docker compose up` trains the demo on a server and three sites, over TLS. See docs/containers.md.
name: fedlnl

x-party: &party
  image: ${FEDLNL_IMAGE:-fedlnl:0.2.0}
  pull_policy: never
  depends_on:
    prepare: {condition: service_completed_successfully}
  restart: on-failure
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-site: &site
  <<: *party
  # The three sites share this machine's cores.
  command: [fedlnl, site, bundle, --data, data, --out, results, threads=1]
  healthcheck:
    test: [CMD-SHELL, "find results/.connected -mmin -1 | grep -q ."]
    interval: 10s
    start_period: 2m

services:
  prepare:
    image: ${FEDLNL_IMAGE:-fedlnl:0.2.0}
    build: .
    pull_policy: never
    command: [prepare-demo]
    network_mode: none
    volumes: [server:/demo/server, site-0:/demo/site-0, site-1:/demo/site-1, site-2:/demo/site-2]

  server:
    <<: *party
    command: [fedlnl, server, bundle, data.test=data, data.validation=null, federation.min_replies=3, --out, results]
    volumes: [server:/work]
    healthcheck:
      test: [CMD-SHELL, "python -c \"import socket; socket.create_connection(('127.0.0.1', 8443), 5)\""]
      interval: 10s
      start_period: 2m

  site-0: {<<: *site, volumes: [site-0:/work]}
  site-1: {<<: *site, volumes: [site-1:/work]}
  site-2: {<<: *site, volumes: [site-2:/work]}

volumes:
  server:
  site-0:
  site-1:
  site-2:
