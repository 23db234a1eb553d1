#!/usr/bin/env bash
# All that needs a GPU, in pieces of under 10 minutes each, from the project's folder with ".[dev]" installed.
#
#   benchmarks/gpu.sh DATA [tests] [speed] [headline]
#
# DATA holds cifar10.npz. Logs go to $OUT, or runs/gpu. A headline that was cut off resumes when it is run again.
set -uo pipefail
data=$1
shift
out=${OUT:-runs/gpu}
mkdir -p "$out"
python -c "import torch; print(torch.cuda.get_device_name(), 'with PyTorch', torch.__version__)" || exit 2

piece() { timeout --kill-after=10 570 "$@"; }
tests() { piece python -m pytest -n 0 tests/e2e/test_gpu.py; }
speed() {
    piece python benchmarks/speed.py "$data" --device cuda --measures rounds --workloads D --repeats 2 --flower-once \
        ${PFL_PYTHON:+--pfl-python "$PFL_PYTHON"}
}
headline() {
    echo "Published for this cell: 88.63%"
    time piece python -m fedlnl train data=arrays "data.path=$data/cifar10.npz" model=resnet18 method=fedlnl \
        noise=pair noise.rate=0.4 partition.sites=100 federation.rounds=300 device=cuda --out runs/gpu/headline
}

status=0
[ $# -gt 0 ] || set -- tests speed headline
for name in "$@"; do
    case $name in
        tests | speed | headline) "$name" 2>&1 | tee -a "$out/$name.log" || status=1 ;;
        *) echo "There is no piece \"$name\". Choose from tests, speed and headline." >&2; exit 2 ;;
    esac
done
exit $status
