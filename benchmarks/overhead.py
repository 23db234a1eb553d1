"""The overhead of a round in a deployment on loopback, beside stock Flower's, and the server's memory.

python benchmarks/overhead.py

Each of our sites trains on two images, so a round is next to all overhead. Ours includes TLS, node authentication,
checking the replies, scoring and the checkpoint; stock Flower runs without any of these. First rounds are left out, and
so is our last, which includes the test for wrong labels.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from measuring import FEDLNL, fedlnl, finished_rounds, print_header, print_row, spread, stock_superlink

from fedlnl.supervision.children import child_environment, free_port, running

ROUNDS, STOCK_ROUNDS = 4, 3
JOB = ("method=fedlnl", f"federation.rounds={ROUNDS}", "federation.sites_per_round=12", "train.epochs=1", "threads=1")
# Only a ResNet needs this import, which must not count as copies of the model.
WITH_TORCHVISION = sys.executable, "-P", "-c", "import torchvision, fedlnl.cli.main; fedlnl.cli.main.main()"


def split(folder: Path, sites: int) -> Path:
    images = np.random.default_rng(0).integers(256, size=(2 * sites, 8, 8, 3), dtype=np.uint8)
    labels = np.arange(2 * sites) % 2
    np.savez(folder / "data.npz", x_train=images, y_train=labels, x_test=images[:2], y_test=labels[:2])
    data = "data=arrays", f"data.path={folder / 'data.npz'}", "data.validation_rows=0", f"partition.sites={sites}"
    fedlnl("split", *data, *JOB, "--out", folder / "data")
    fedlnl(
        "provision",
        "--config",
        folder / "data/config.yaml",
        "--address",
        f"127.0.0.1:{free_port()}",
        "--out",
        folder / "bundles",
    )
    return folder


def follow(words: list[object], run: Path) -> tuple[list[float], int]:
    """Return the seconds from each round's end to the next, and the process's peak resident memory by then."""
    ends, peak, quiet = list[float](), 0, subprocess.DEVNULL
    with psutil.Popen([*WITH_TORCHVISION, *map(str, words), "--out", str(run)], stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            if finished_rounds(run) > len(ends):
                ends.append(time.monotonic())
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
            time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"`fedlnl {words[0]}` failed:\n{(run / 'train.log').read_text()}")
    return [end - start for start, end in pairwise(ends[: ROUNDS - 1])], peak


def deployed(folder: Path, model: str) -> tuple[list[float], int]:
    sites = [path.stem for path in (folder / "bundles/server/sites").iterdir()]
    with ExitStack() as stack:
        for name in sites:
            site = [
                FEDLNL,
                "site",
                f"bundles/{name}",
                "--data",
                f"data/{name}",
                "--out",
                f"{model}-{name}",
                "threads=1",
            ]
            stack.enter_context(running(name, site, child_environment(folder), folder, folder / "sites.log"))
        words = "server", folder / "bundles/server", f"model={model}", f"federation.min_replies={len(sites)}"
        return follow(list(words), folder / model)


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


def main() -> None:
    print_header("Model", "Sites", "What runs", "Seconds a round", "Against ours", "Server memory, in models")
    for sites in (3, 12):
        with tempfile.TemporaryDirectory() as scratch:
            folder, baseline = split(Path(scratch), sites), 0
            for model in ("linear", "resnet18"):
                ours, peak = deployed(folder, model)
                weights = folder / model / "model/model.safetensors"
                copies = f"{(peak - baseline) / weights.stat().st_size:.1f}" if baseline else ""
                baseline = baseline or peak
                print_row(model, sites, "`server` and `site`", spread(ours), "1", copies)
                if sites > 3:
                    continue
                rehearsal = ["train", "--config", folder / "data/config.yaml", f"model={model}", "runtime=processes"]
                others = {"`runtime=processes`": follow(rehearsal, folder / f"{model}-processes")[0]}
                others["stock Flower"] = stock(folder, weights, sites)
                for name, seconds in others.items():
                    print_row(model, sites, name, spread(seconds), f"{median(seconds) / median(ours):.1f}", "")


if __name__ == "__main__":
    main()
