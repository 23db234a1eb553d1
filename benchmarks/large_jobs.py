"""Whether a job slows down with its rounds, and how long one takes with very many sites or columns.

python benchmarks/large_jobs.py DATA --release CHECKOUT [--measures rounds sites columns]

DATA holds fashion.npz. CHECKOUT holds the source of the release to compare with, which runs right after this version.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from contestants import round_ends
from measuring import print_header, print_row

_HERE = Path(__file__).resolve().parents[1]


def seconds_of(source: Path, *words: object) -> float:
    started, command = time.monotonic(), [sys.executable, "-m", "fedlnl", *map(str, words)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    if (done := subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)).returncode:
        raise SystemExit(done.stderr)
    return time.monotonic() - started


def against_the_release(title: str, options: argparse.Namespace, out: Path, *words: object) -> None:
    sources = (_HERE, options.release) if options.release else (_HERE,)
    ours, *theirs = (seconds_of(each, *words, "--out", out.with_stem(str(n))) for n, each in enumerate(sources))
    print_header("Command", "Seconds", "The release's", "Ratio")
    print_row(title, f"{ours:.1f}", *(cell for each in theirs for cell in (f"{each:.1f}", f"{ours / each:.2f}")))


def rounds(options: argparse.Namespace, folder: Path) -> None:
    """A run's first 500 rounds are those of a run of 500. They are tiny, so that only the overhead can grow."""
    words = "method=fedavg", "model=linear", "partition.sites=2", "data.rows=100", "train.epochs=1"
    seconds_of(_HERE, "train", *words, "federation.rounds=3001", "--out", folder / "run")
    ends = round_ends(folder / "run")
    short, whole, last = (
        (ends[end] - ends[start]) / (end - start) for start, end in ((1, 500), (1, 2999), (2500, 2999))
    )
    print_header("A round of the first 500, ms", "Of all 3,000, against that", "Of the last 500")
    print_row(f"{1000 * short:.1f}", f"{whole / short:.2f}", f"{last / short:.2f}")


def sites(options: argparse.Namespace, folder: Path) -> None:
    data = "data=arrays", f"data.path={options.data / 'fashion.npz'}", "data.validation_rows=0"
    words = *data, "method=fedavg", "model=mlp", f"partition.sites={options.sites}", "federation.rounds=3"
    against_the_release(f"`train` at {options.sites:,} sites", options, folder / "run", "train", *words)


def columns(options: argparse.Namespace, folder: Path) -> None:
    """Three sites of 300 rows, as in a study of gene expression."""
    rng, paths = np.random.default_rng(0), [folder / f"{name}.csv" for name in ("north", "south", "west")]
    for path in paths:
        table = pd.DataFrame(rng.normal(size=(300, 4000)).round(3)).add_prefix("gene_")
        table.assign(label=rng.choice(["ill", "well"], 300)).to_csv(path, index=False)
    against_the_release("`init` on 4,000 columns", options, folder / "config.yaml", "init", *paths, "--label", "label")


def main() -> None:
    measures = {measure.__name__: measure for measure in (rounds, sites, columns)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("--release", type=lambda path: Path(path).absolute())
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--sites", type=int, default=10_000)
    options = parser.parse_args()
    for name in options.measures:
        with tempfile.TemporaryDirectory() as scratch:
            measures[name](options, Path(scratch))
        print()


if __name__ == "__main__":
    main()
