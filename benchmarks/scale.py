"""Time and memory of one site as it grows tenfold: from its files, with an empty cache, to its label list.

python benchmarks/scale.py [table] [images]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import fedlnl, gigabytes, print_header, print_row, watch_training
from PIL import Image

CLASSES = 10
JOB = ("federation.rounds=1", "train.epochs=1", "runtime.workers=1", "threads=1")


def write_table(folder: Path, rows: int) -> Path:
    """Ten numeric and five categorical columns, with some cells missing."""
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=rows)
    numbers = np.where(rng.random((10, rows)) < 0.02, np.nan, labels + rng.normal(size=(10, rows))).round(3)
    words = np.char.add("kind ", ((labels + rng.integers(5, size=(5, rows))) % 12).astype(str))
    columns = {"id": [f"row-{number:07}" for number in range(rows)], "label": np.char.add("class ", labels.astype(str))}
    columns |= {f"number_{n}": each for n, each in enumerate(numbers)}
    columns |= {f"category_{n}": each for n, each in enumerate(words)}
    pd.DataFrame(columns).to_csv(folder / "north.csv", index=False)
    return folder / "north.csv"


def write_images(folder: Path, rows: int) -> Path:
    """Colour JPEGs of 32 pixels a side."""
    rng = np.random.default_rng(0)
    for number in range(rows):
        path = folder / "north" / f"class {number % CLASSES}" / f"{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(100 + 15 * (number % CLASSES), size=(32, 32, 3), dtype=np.uint8)).save(path)
    return folder / "north"


KINDS = {"table": (write_table, 100_000, "mlp"), "images": (write_images, 10_000, "cnn")}


def main(kinds: list[str]) -> None:
    print_header(
        "Data", "Rows", "Processor seconds", "Seconds a row, without start-up, against the smaller", "Peak memory"
    )
    for kind in kinds or KINDS:
        write, small, model = KINDS[kind]
        seconds: dict[int, float] = {}
        for rows in (100, small, 10 * small):  # the first stands for the start-up
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                fedlnl("init", write(folder, rows), "--out", folder / "config.yaml")
                words = "--config", folder / "config.yaml", f"model={model}", *JOB
                run = watch_training(words, folder / "run", os.environ | {"XDG_CACHE_HOME": str(folder / "cache")})
            seconds[rows] = run.seconds
            ratio = rows > 100 and (run.seconds - seconds[100]) / rows / ((seconds[small] - seconds[100]) / small)
            print_row(kind, f"{rows:,}", f"{run.seconds:.0f}", f"{ratio:.2f}" if ratio else "", gigabytes(run.peak))


if __name__ == "__main__":
    main(sys.argv[1:])
