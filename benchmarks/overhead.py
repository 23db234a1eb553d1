"""The overhead of a round in a deployment on loopback, and the server's memory.

python benchmarks/overhead.py [--against secure processes stock] [--release CHECKOUT] [--sites 3 12]

Each of our sites trains on six images, so a round is next to all overhead. Ours includes TLS, node authentication,
checking the replies, scoring and the checkpoint; stock Flower runs without any of these. First rounds are left out, and
so is our last, which includes the test for wrong labels. CHECKOUT holds the source of fedlnl 0.1.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import psutil
from measuring import FEDLNL, fedlnl, finished_rounds, print_header, print_row, spread, stock_superlink

from fedlnl.supervision.children import child_environment, free_port, running

ROUNDS, STOCK_ROUNDS = 8, 3
JOB = ("method=fedlnl", f"federation.rounds={ROUNDS}", "federation.sites_per_round=12", "train.epochs=1", "threads=1")
# Only a ResNet needs this import, which must not count as copies of the model.
WITH_TORCHVISION = sys.executable, "-P", "-c", "import torchvision, fedlnl.cli.main; fedlnl.cli.main.main()"


def split(folder: Path, sites: int) -> Path:
    images = np.random.default_rng(0).integers(256, size=(6 * sites, 8, 8, 3), dtype=np.uint8)
    labels = np.arange(6 * sites) % 2
    folder.mkdir()
    np.savez(folder / "data.npz", x_train=images, y_train=labels, x_test=images[:2], y_test=labels[:2])
    data = "data=arrays", f"data.path={folder / 'data.npz'}", "data.validation_rows=0", f"partition.sites={sites}"
    fedlnl("split", *data, *JOB, "--out", folder / "data")
    address = f"127.0.0.1:{free_port()}"
    fedlnl("provision", "--config", folder / "data/config.yaml", "--address", address, "--out", folder / "bundles")
    return folder


def follow(words: list[object], run: Path) -> tuple[list[float], int]:
    """Return the seconds from each round's end to the next, and the process's peak resident memory by then."""
    ends, peak, quiet = list[float](), 0, subprocess.DEVNULL
    with psutil.Popen([*WITH_TORCHVISION, *map(str, words), "--out", str(run)], stdout=quiet, stderr=quiet) as process:
        while len(ends) < ROUNDS - 1:
            if process.poll() is not None:
                raise SystemExit(f"`fedlnl {words[0]}` failed:\n{(run / 'train.log').read_text()}")
            if new := min(finished_rounds(run), ROUNDS - 1) - len(ends):
                ends += [time.monotonic()] * new
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
            time.sleep(0.002)
        process.wait()
    return [end - start for start, end in pairwise(ends)], peak


def deployed(folder: Path, name: str, *words: str) -> tuple[list[float], int]:
    sites = [path.stem for path in (folder / "bundles/server/sites").iterdir()]
    # The sites may be a release's, but what watches over them is ours.
    environment, source = child_environment(folder) | {"PYTHONPATH": ""}, os.environ.get("PYTHONPATH", "")
    with ExitStack() as stack:
        for site in sites:
            command = [
                FEDLNL,
                "site",
                f"bundles/{site}",
                "--data",
                f"data/{site}",
                "--out",
                f"{name}-{site}",
                "threads=1",
            ]
            stack.enter_context(
                running(site, ["env", f"PYTHONPATH={source}", *command], environment, folder, folder / "sites.log")
            )
        return follow(
            ["server", folder / "bundles/server", *words, f"federation.min_replies={len(sites)}"], folder / name
        )


def stock(folder: Path, weights: Path, sites: int) -> list[float]:
    environment, log, times = child_environment(folder), folder / "stock.log", folder / "times"
    times.unlink(missing_ok=True)
    with ExitStack() as stack:
        port = stack.enter_context(stock_superlink(environment, folder, log))
        for _ in range(sites):
            node = ["flower-supernode", "--insecure", "--superlink", f"127.0.0.1:{port}", "--port", str(free_port())]
            stack.enter_context(running("A SuperNode", node, environment, folder, log))
        config = f"weights='{weights}' times='{times}' sites={sites} rounds={STOCK_ROUNDS}"
        submit = ["flwr", "run", str(Path(__file__).parent / "peers/flower_echo"), "--stream", "--run-config", config]
        done = subprocess.run(submit, env=environment, capture_output=True, text=True)
    if not times.exists():
        raise SystemExit(done.stdout + done.stderr)
    return [end - start for start, end in pairwise(map(float, times.read_text().split()))]


def measure(scratch: Path, sites: int, against: list[str], release: Path | None) -> None:
    folder, baselines = split(scratch / "ours", sites), dict[str, int]()
    as_released = partial(mock.patch.dict, os.environ, PYTHONPATH=str(release and release.absolute()))
    for model in ("linear", "resnet18"):
        ours = f"model={model}", "federation.train_alone=false"
        runs = {"`server` and `site`": deployed(folder, model, *ours)}
        weights = folder / model / "model/model.safetensors"
        if "secure" in against:
            runs["with secure sums"] = deployed(folder, f"{model}-secure", *ours, "privacy.secure_sums=true")
        if "release" in against:
            with as_released():
                runs["fedlnl 0.1"] = deployed(split(scratch / f"released-{model}", sites), model, ours[0])
        if "processes" in against:
            rehearsal = ["train", "--config", folder / "data/config.yaml", *ours, "runtime=processes"]
            runs["`runtime=processes`"] = follow(rehearsal, folder / f"{model}-processes")[0], 0
        if "stock" in against:
            runs["stock Flower"] = stock(folder, weights, sites), 0
        for name, (seconds, peak) in runs.items():
            copies = (peak - baselines.setdefault(name, peak)) / weights.stat().st_size
            ratio = median(seconds) / median(runs["`server` and `site`"][0])
            print_row(model, sites, name, spread(seconds, 3), f"{ratio:.2f}", f"{copies:.1f}" if copies else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--against", nargs="*", choices=["secure", "processes", "stock"], default=["secure", "processes", "stock"]
    )
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    parser.add_argument("--sites", nargs="+", type=int, default=[3, 12])
    options = parser.parse_args()
    print_header("Model", "Sites", "What runs", "Seconds a round", "Against ours", "Server memory, in models")
    for sites in options.sites:
        with tempfile.TemporaryDirectory() as scratch:
            against = [*options.against, *["release"] * bool(options.release)]
            measure(Path(scratch), sites, against if sites == min(options.sites) else [], options.release)


if __name__ == "__main__":
    main()
