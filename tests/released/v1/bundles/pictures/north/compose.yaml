# Build the image from the project's folder (docker build -t fedlnl:0.1.0 .), then here:
#   mkdir -p results
#   OWNER=$(id -u):$(id -g) DATA=/path/to/your/data docker compose up
services:
  site:
    image: ${FEDLNL_IMAGE:-fedlnl:0.1.0}
    pull_policy: never
    user: ${OWNER:?set it to the uid:gid that owns this folder}
    command: [fedlnl, site, /bundle, --data, "/input${DATA}", --out, /results]
    environment:
      XDG_CACHE_HOME: /results/cache
      HTTPS_PROXY:
    volumes:
      - .:/bundle:ro
      - ./results:/results
      - ${DATA:?set it to the absolute path of your data}:/input${DATA}:ro
    restart: on-failure
    healthcheck:
      test: [CMD-SHELL, "find /results/.connected -mmin -1 | grep -q ."]
      interval: 30s
      start_period: 10m
