"""Memory of a whole run, all processes together: early against late rounds, and 100 against 1,000 sites.

python benchmarks/memory.py data=arrays data.path=fashion.npz
"""

import sys
import tempfile
from pathlib import Path

from measuring import gigabytes, print_header, print_row, watch_training

JOB = ("model=mlp", "noise=pair", "noise.rate=0.45", "method=fedlnl", "federation.rounds=40")


def main(data: list[str]) -> None:
    print_header("Sites", "Peak", "Against 100 sites", "Rounds 21 to 39 against 2 to 20")
    with tempfile.TemporaryDirectory() as scratch:
        first = None
        for sites in (100, 1000):
            run = watch_training(
                [*(data or ["data=fashion_mnist"]), *JOB, f"partition.sites={sites}"], Path(scratch) / str(sites)
            )
            first = first or run
            early, late = (max(run.peaks.get(n, 0) for n in rounds) for rounds in (range(1, 20), range(20, 39)))
            print_row(f"{sites:,}", gigabytes(run.peak), f"{run.peak / first.peak:.2f}", f"{late / early:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
