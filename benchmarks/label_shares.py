"""How well fedlnl_plus tells each site's share of wrong labels, and whether right rare labels crowd its lists.

python benchmarks/label_shares.py SWEEP CASE...

A label is rare if its class is among the smaller half. The top of a list is its first tenth.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import default_runs, print_header, print_row

from common.files import read_json
from fedlnl.config.resolve import resolve_settings
from fedlnl.datasets.scenario import build_scenario


def rare_shares(run: Path) -> tuple[float, float]:
    """Return the share of right rare labels among all rows, and at the top of the lists."""
    truth = build_scenario(resolve_settings({}, run / "config.yaml")).truth
    assert truth, "only a rehearsal knows the true labels"
    sizes = np.bincount(truth.labels)
    rare = (sizes < np.median(sizes))[truth.given] & (truth.given == truth.labels)
    lists = [pd.read_csv(path)["id"].to_numpy() for path in run.glob("sites/*/label_issues.csv")]
    return rare[np.concatenate(lists)].mean(), rare[np.concatenate([ids[: len(ids) // 10] for ids in lists])].mean()


def main(sweep: Path, cases: list[str]) -> None:
    by_site = "Mean error at a site", "Highest clean site", "Lowest noisy site"
    print_header("Case", *by_site, "Right rare labels, of all", "Of the top")
    for case in cases:
        runs = default_runs(sweep, case)
        sites = pd.DataFrame(
            site for run in runs for site in read_json(run / "summary.json")["details"]["sites"].values()
        )
        told, noisy = sites["wrong_share"], sites["noise_rate"] > 0
        figures = (told - sites["noise_rate"]).abs().mean(), told[~noisy].max(), told[noisy].min()
        print_row(case, *(f"{each:.3f}" for each in (*figures, *np.mean([rare_shares(run) for run in runs], 0))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
