#!/bin/sh
# Split the demo data and provision, then give each party's volume its own bundle and data, and nothing else.
set -eu
if [ -e /demo/server/prepared ]; then
    echo "The demo is prepared already. To start afresh: docker compose down --volumes"
    exit 0
fi
cd "$(mktemp -d)"
fedlnl split partition.sites=3 --out data
fedlnl provision --config data/config.yaml --address server:8443 --out bundles

hand_over() {
    rm -rf "/demo/$1/bundle" "/demo/$1/data"
    mv "bundles/$1" "/demo/$1/bundle"
    mv "data/$2" "/demo/$1/data"
}
for site in site-0 site-1 site-2; do
    hand_over "$site" "$site"
done
hand_over server test
touch /demo/server/prepared
