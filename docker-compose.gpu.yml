# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-image: &image
  image: ${FEDLNL_IMAGE:-fedlnl:0.2.0-gpu}

x-site: &site
  <<: *image
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  prepare:
    <<: *image
    build:
      context: .
      args: {VARIANT: gpu}
  server: *image
  site-0: *site
  site-1: *site
  site-2: *site
