"""All of CIFAR-10N and CIFAR-100N that DATA holds, at 100 sites, with what `fedlnl init` would draft for pictures.

python benchmarks/cifar_n.py DATA OUT [KEY=VALUE...]

DATA holds cifar10.npz, cifar100.npz or both, in the layout of `data=arrays`. Run it again to resume.
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_header, print_row

import fedlnl
from fedlnl.config.draft import draft_training

SETS = {"cifar10": "worse", "cifar100": "noisy_fine"}
SITES, SEEDS = 100, (1, 2, 3)


def main(data: Path, out: Path, words: list[str]) -> None:
    print_header("Set", "Pictures", "Accuracy of each seed, %", "Mean", "Lowest recall of a class")
    for name, given in SETS.items():
        if not (path := data / f"{name}.npz").exists():
            continue
        with np.load(path) as arrays:
            rows, classes = len(arrays["y_train"]), arrays["classes"].tolist()
        drafted = draft_training([rows // SITES] * SITES, {"name": "images", "classes": classes})
        # No method here reads a validation set, so no row is set aside with its true label.
        scenario = {"name": "arrays", "path": str(path), "given": given, "validation_rows": 0}
        shape = f"partition.sites={SITES}", "federation.evaluate_every=1000", *words
        summaries = [
            fedlnl.train(*shape, data=scenario, seed=seed, out=out / f"{name}-{seed}", **drafted).summary
            for seed in SEEDS
        ]
        scores = [100 * each["accuracy"] for each in summaries]
        lowest = min((each["recall"], label) for run in summaries for label, each in run["details"]["classes"].items())
        listed = ", ".join(f"{each:.2f}" for each in scores)
        print_row(name, f"{rows:,}", listed, f"{np.mean(scores):.2f}", f"{100 * lowest[0]:.0f} ({lowest[1]})")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
