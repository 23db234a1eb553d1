#!/usr/bin/env bash
# Build the image and run docker-compose.yml to its end on Podman, killing one site on the way.
# For machines without a Docker engine or an image registry. Run as root:
#
#   docker/check-with-podman.sh SCRATCH_DIR [OPTIONS FOR `buildah bud`...]
#
# Needs podman, buildah, runc, netavark, aardvark-dns, iptables, catatonit, debootstrap and docker-compose.
# DEBIAN_MIRROR names another mirror, STORAGE_DRIVER=vfs serves where overlay does not, and SKIP_BUILD=1 reuses the image.
set -euo pipefail
script=$(realpath "$0")
scratch=$(realpath -m "$1")
shift
cd "$(dirname "$script")/.."
mkdir -p "$scratch"
storage=(--root "$scratch/storage" --runroot "$scratch/run" --storage-driver "${STORAGE_DRIVER:-overlay}")
podman() { command podman "${storage[@]}" "$@"; }
export FEDLNL_IMAGE=localhost/fedlnl:check CONTAINERS_CONF=$scratch/containers.conf DOCKER_HOST=unix://$scratch/podman.sock

build() {
    cat > "$CONTAINERS_CONF" <<'END'
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
END
    if ! podman image exists localhost/python-base; then
        debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$scratch/base" ${DEBIAN_MIRROR:-}
        tar -C "$scratch/base" -c . | podman import --change ENV=PATH=/usr/local/bin:/usr/sbin:/usr/bin - localhost/python-base
    fi
    buildah "${storage[@]}" bud --isolation chroot --pull-never --build-arg BASE_IMAGE=localhost/python-base \
        --tag "$FEDLNL_IMAGE" "$@" .
}

wait_for() {
    for _ in $(seq 3000); do
        "$@" && return
        sleep 0.2
    done
    echo "Gave up waiting for: $*" >&2
    return 1
}

field() { podman inspect --format "{{$2}}" "fedlnl-$1-1"; }
volume() { podman volume inspect --format '{{.Mountpoint}}' "fedlnl_$1"; }
has_trained() { grep -qs '"round": 3,' "$(volume server 2> /dev/null)/results/metrics.jsonl"; }

check() {
    ip link set lo up
    command podman "${storage[@]}" system service --time 0 "$DOCKER_HOST" &
    trap "docker-compose down --volumes || true; kill $!" EXIT
    wait_for test -S "$scratch/podman.sock"
    docker-compose up &
    local compose=$!
    wait_for has_trained
    # Not `podman kill`, which counts as a wish to stop the container, and so skips its restart policy.
    kill -KILL "$(field site-1 .State.Pid)"
    # Without systemd, Podman does not run health checks by itself.
    podman healthcheck run fedlnl-server-1
    podman healthcheck run fedlnl-site-0-1
    test "$(podman exec fedlnl-site-0-1 id -u)" != 0
    wait "$compose"
    test "$(field site-1 .RestartCount)" = 1
    for party in server site-0 site-1 site-2; do
        test "$(podman wait "fedlnl-$party-1")" = 0
        cmp "$(volume server)/results/model/model.safetensors" "$(volume "$party")/results/model/model.safetensors"
        test "$(find "$(volume "$party")" -name '*.key' | wc -l)" = 1
    done
    echo "Passed: site-1 was killed and came back, and every party has the final model and only its own key."
}

if [ -n "${IN_OWN_NETWORK:-}" ]; then
    check
else
    [ -n "${SKIP_BUILD:-}" ] || build "$@"
    # Podman's bridge and firewall rules stay inside this namespace.
    IN_OWN_NETWORK=1 unshare --net "$script" "$scratch"
fi
