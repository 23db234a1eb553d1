"""fedlnl_plus with one part switched off at a time, on cases where the parts have work to do.

python benchmarks/ablation.py DATA OUT

DATA holds fashion.npz, features10.npz and features100.npz. The runs go into OUT, and the same command resumes.
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_header, print_row

import fedlnl

PARTS = ("method.warm_up_steps=0", "method.smoothing=0", "method.mixup=0", "method.diversity_weight=0")
PARTS += ("federation.server_optimizer=plain",)
CASES = {
    "Pair 0.45, 5 classes": "fashion data.rows=6000 noise=pair noise.rate=0.45 partition=classes",
    "Pair 0.4 by site, 100 classes": "features100 data.rows=12000 noise=per_site noise.pattern=pair noise.rate=0.4",
    "CIFAR-10N": "features10 data.rows=6000 data.given=worse",
}
SHARED = "data=arrays partition.sites=20 federation.rounds=60 federation.sites_per_round=3 federation.evaluate_every=60"
SHARED += " federation.train_alone=false"
SEEDS = (0, 1, 2)


def scores(words: list[str], seed: int, out: Path) -> tuple[float, float]:
    summary = fedlnl.train(*words, seed=seed, threads=1, runtime={"workers": 0}, out=out, progress=False).summary
    return summary["accuracy"], summary["transition_error"]


def main(data: Path, out: Path) -> None:
    print_header("Switched off", *CASES)
    for part in ("", *PARTS):
        cells = []
        for name, *words in map(str.split, CASES.values()):
            words += [*SHARED.split(), f"data.path={data / name}.npz", *part.split()]
            accuracy, error = np.mean([scores(words, seed, out / f"{name}-{part}-{seed}") for seed in SEEDS], 0)
            cells.append(f"{100 * accuracy:.1f} ({error:.2f})")
        print_row(f"`{part}`" if part else "Nothing", *cells)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
