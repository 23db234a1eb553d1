"""Cut a long-tailed training set from an .npz file: classes from 50 to 1, at five sites of 300 to 5,000 rows.

Usage: python benchmarks/long_tail.py fashion.npz long_tail.npz
"""

import sys

import numpy as np

SITE_ROWS = (300, 700, 1500, 2500, 5000)


def main(source: str, target: str) -> None:
    data, rng = np.load(source), np.random.default_rng(0)
    labels = data["y_train"]
    shares = rng.permutation(np.geomspace(50, 1, labels.max() + 1))
    sizes = np.round(shares / shares.sum() * sum(SITE_ROWS)).astype(int)
    by_class = [rng.choice(np.flatnonzero(labels == label), size, replace=False) for label, size in enumerate(sizes)]
    rows = rng.permutation(np.concatenate(by_class))
    site = np.searchsorted(np.cumsum(SITE_ROWS[:-1]), np.arange(len(rows)), side="right")
    whole = {name: data[name] for name in ("x_test", "y_test", "classes")}
    np.savez(target, x_train=data["x_train"][rows], y_train=labels[rows], site=site, **whole)


if __name__ == "__main__":
    main(*sys.argv[1:])
