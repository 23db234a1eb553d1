"""fedlnl's speed beside pfl-research, stock Flower's simulation and a bare PyTorch loop.

python benchmarks/speed.py DATA --pfl-python pfl/bin/python [--measures rounds command method start sites]

DATA holds fashion.npz and cifar10.npz, in the layout of `data=arrays`, and the folder census. Runs are interleaved, and
each ratio is between runs of the same repeat: the median, with the range in brackets.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from contestants import Setting, Timing, round_ends, run_fedlnl, run_peer
from joblib import cpu_count
from measuring import gigabytes, print_header, print_row, spread, watch_training
from workloads import WORKLOADS, Job, Workload

from common.devices import uses_bfloat16

PEERS = {"pfl": "pfl", "flower": "Flower", "loop": "bare loop", "loops": "bare loops side by side"}
_FIRST_STEP = """
import time, torch, flwr, sklearn.datasets
layer = torch.nn.Linear(64, 10)
optimizer = torch.optim.SGD(layer.parameters(), 0.01)
layer(torch.ones(32, 64)).sum().backward()
optimizer.step()
print(time.time())
"""


@contextmanager
def job_of(workload: Workload, options: argparse.Namespace, classes: int = 10) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Job(workload, options.data, Path(scratch) / "job", classes)


def settings_to_try(peer: str, bf16: bool, options: argparse.Namespace) -> list[Setting]:
    """As processes × threads: one process on all cores, or one for each core. Only Flower's can share a GPU."""
    cores, device = cpu_count(), options.device
    alone, side_by_side = Setting(1, cores, bf16, device), Setting(min(cores, 5), 1, bf16, device)
    if peer == "bare loop":
        return [alone, replace(alone, compile=True)] if options.compile else [alone]
    if peer == "bare loops side by side":
        return [side_by_side]
    return [alone] if device == "cuda" and peer == "pfl" else [side_by_side, alone]


def rounds(options: argparse.Namespace) -> None:
    """The first repeat tries each peer's settings and precisions, and the others take its best."""
    native = uses_bfloat16("auto", torch.device(options.device), convolutional=True)
    precisions = options.precisions or ["fp32", "auto"][: 1 + native]
    peers = [peer for peer in map(PEERS.__getitem__, options.peers) if peer != "pfl" or options.pfl_python]
    print_header("Work", "Contestant", "Setting", "Start-up, s", "A round, s", "Against fedlnl", "Accuracy")
    for name, precision in ((name, each) for name in options.workloads for each in precisions):
        timings, best = defaultdict[str, list[Timing]](list), dict[str, Setting]()
        with job_of(WORKLOADS[name], options) as job:
            for seed in range(options.repeats):
                words = f"seed={seed}", f"precision={precision}", f"device={options.device}"
                timings["fedlnl"].append(run_fedlnl(job, words, job.workload.rounds))
                for peer in peers:
                    if seed and peer == "Flower" and options.flower_once:
                        continue
                    numbers = (False, True) if precision == "auto" and native else (False,)
                    tried = [each for bf16 in numbers for each in settings_to_try(peer, bf16, options)]
                    tried = [best[peer]] if seed else tried
                    runs = {each: run_peer(peer, job, each, seed, options.pfl_python) for each in tried}
                    best[peer] = min(runs, key=lambda each: runs[each].round)
                    timings[peer].append(runs[best[peer]])
        for contestant, each in timings.items():
            print_row(
                name,
                contestant,
                best.get(contestant, f"`precision={precision}`"),
                f"{median(run.first_round - run.round for run in each):.0f}",
                f"{median(run.round for run in each):.3f}",
                spread(theirs.round / ours.round for theirs, ours in zip(each, timings["fedlnl"], strict=False)),
                spread(run.accuracy or 0 for run in each) if each[0].accuracy else "",
            )


def command(options: argparse.Namespace) -> None:
    """fedlnl's time includes its label lists, review pages and report."""
    print_header("Whole command", "fedlnl, s", "Flower's simulation, s", "Ratio", "Accuracies")
    for name in ("digits", "A"):
        with job_of(replace(WORKLOADS[name], rounds=40), options) as job:
            setting = settings_to_try("Flower", False, options)[0]
            pairs = [
                (run_fedlnl(job, [f"seed={seed}", f"device={options.device}"]), run_peer("Flower", job, setting, seed))
                for seed in range(options.repeats)
            ]
        print_row(
            f"{name}, 40 rounds",
            *(f"{median(run.whole for run in runs):.0f}" for runs in zip(*pairs, strict=True)),
            spread((theirs.whole / ours.whole for ours, theirs in pairs), 1),
            ", ".join(f"{median(run.accuracy or 0 for run in runs):.3f}" for runs in zip(*pairs, strict=True)),
        )


def method(options: argparse.Namespace) -> None:
    print_header("Classes", "A round of `fedlnl` against `fedavg`, with `cnn`")
    work = replace(WORKLOADS["B"], sites=10, sites_per_round=2, rounds=6)
    for classes in (10, 100):
        with job_of(work, options, classes) as job:
            seconds = [
                [run_fedlnl(job, [f"method={name}", f"device={options.device}"], work.rounds).round for name in pair]
                for pair in [("fedlnl", "fedavg")] * options.repeats
            ]
        print_row(classes, spread(ours / plain for ours, plain in seconds))


def start(options: argparse.Namespace) -> None:
    pairs = []
    for _ in range(options.repeats):
        started = time.time()
        script = float(subprocess.check_output([sys.executable, "-c", _FIRST_STEP])) - started
        pairs.append((run_fedlnl(None, [], rounds=1).first_round, script))
    print_header("To the demo's first round, s", "Imports and one step, s", "Difference")
    print_row(*(spread(each, 1) for each in zip(*pairs, strict=True)), spread((a - b for a, b in pairs), 1))


def sites(options: argparse.Namespace) -> None:
    """Sites of six rows leave a round little but its overhead. Memory is that of all processes, start to end."""
    print_header("Sites", "Rows in the file", "A round, s", "Against the first", "Peak memory", "Against the first")
    results = []
    for count, most in ((100, 100), (100, 10_000), (10_000, 10_000)):
        with job_of(replace(WORKLOADS["A"], sites=most, rows=6, rounds=60), options) as job:
            run, own = job.folder / "run", (f"partition.sites={count}", f"data.rows={6 * count}")
            peak = watch_training([*job.words(), *own, f"device={options.device}"], run).peak
            seconds = median(end - begin for begin, end in pairwise(round_ends(run)))
        results.append((seconds, peak))
        ratios = (f"{now / first:.2f}" for now, first in zip(results[-1], results[0], strict=True))
        print_row(f"{count:,}", f"{6 * most:,}", f"{seconds:.3f}", next(ratios), gigabytes(peak), next(ratios))


MEASURES = {measure.__name__: measure for measure in (rounds, command, method, start, sites)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pfl-python", type=lambda path: str(Path(path).absolute()), help="without it, no pfl")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["A", "T", "B", "C"])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "auto"], help="both, where bfloat16 is native")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--compile", action="store_true", help="let the bare loop try torch.compile")
    parser.add_argument("--flower-once", action="store_true", help="spare its slow start after the first repeat")
    options = parser.parse_args()
    for name in options.measures:
        MEASURES[name](options)
        print()


if __name__ == "__main__":
    main()
