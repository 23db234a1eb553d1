"""FLRD's scores of right and wrong rows, and what removing the lowest or the highest does to FedAvg.

python benchmarks/flrd_removal.py PICTURE data.path=adult.csv data.label=income

The scenario is experiment=flrd_scores. Each site excludes a share of its rows, and FedAvg trains afresh on the rest.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from label_review import read_lists
from matplotlib.figure import Figure
from measuring import fedlnl as command
from measuring import print_header, print_row
from sklearn.metrics import roc_auc_score

import fedlnl
from common.data.spreadsheet import EXCLUDE

PERCENTAGES = (0, 10, 30, 50)


def without(rows: pd.DataFrame, percentage: int, end: str, folder: Path) -> list[str]:
    """Return the settings that exclude one end of each site's list."""
    words = []
    for site, own in rows.groupby("site"):
        path, size = folder / f"{site}-{end}-{percentage}.csv", len(own) * percentage // 100
        removed = own.head(size) if end == "lowest" else own.tail(size)
        removed[["id"]].assign(corrected_label=EXCLUDE).to_csv(path, index=False)
        words += [f"data.corrections.{site}={path}"] * bool(size)
    return words


def draw(rows: pd.DataFrame, curves: dict[str, list[float]]) -> Figure:
    figure = Figure((8, 3), layout="constrained")
    scores, removal = figure.subplots(1, 2)
    for name, wrong in (("Right label", False), ("Wrong label", True)):
        scores.hist(-rows["doubt"][rows["wrong"] == wrong], 25, range=(0, 1), alpha=0.6, label=name)
    scores.set(xlabel="Relevance score", ylabel="Rows")
    for end, accuracies in curves.items():
        removal.plot(PERCENTAGES, accuracies, "o-", label=f"The {end} scores")
    removal.set(xlabel="Rows removed at each site, %", ylabel="FedAvg's test accuracy, %")
    for axes in (scores, removal):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(picture: str, words: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command("split", "experiment=flrd_scores", *words, "--out", folder / "sites")

        def train(*more: str) -> fedlnl.Run:
            out, config = tempfile.mkdtemp(dir=scratch), folder / "sites" / "config.yaml"
            return fedlnl.train(*more, config=config, out=out, progress=False)

        def fedavg(percentage: int, end: str) -> float:
            run = train("method=fedavg", "federation.rounds=10", *without(rows, percentage, end, folder))
            return 100 * (run.accuracy or 0)

        rows = read_lists(train(), pd.read_csv(folder / "sites" / "truth.csv", dtype=str, keep_default_na=False))
        whole = fedavg(0, "lowest")
        curves = {end: [whole, *(fedavg(each, end) for each in PERCENTAGES[1:])] for end in ("lowest", "highest")}
    print(f"AUROC of the scores: {roc_auc_score(rows['wrong'], rows['doubt']):.3f}\n")
    print_header("Removed", *(f"{each}%" for each in PERCENTAGES))
    for end, accuracies in curves.items():
        print_row(f"The {end} scores", *(f"{each:.1f}" for each in accuracies))
    draw(rows, curves).savefig(picture)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
