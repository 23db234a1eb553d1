"""How well a run's lists find the wrong labels, and what correcting a tenth of them gains.

python benchmarks/label_review.py CONFIG TRUTH [--correct] [KEY=VALUE...]

TRUTH is a CSV with the columns site, id and true_label. It scores the lists, and with --correct it stands in for a
reviewer who is always right.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from measuring import print_header, print_row, spread
from sklearn.metrics import average_precision_score, roc_auc_score

import fedlnl

RANDOM_DRAWS = 3


def read_lists(run: fedlnl.Run, truth: pd.DataFrame) -> pd.DataFrame:
    lists = [
        pd.read_csv(path, dtype=str, keep_default_na=False).assign(site=path.parent.name)
        for path in sorted(run.folder.glob("sites/*/label_issues.csv"))
    ]
    rows = pd.concat(lists).merge(truth, on=["site", "id"], validate="one_to_one")
    return rows.assign(wrong=rows["given_label"] != rows["true_label"], doubt=-rows["label_score"].astype(float))


def review_tenth(rows: pd.DataFrame, folder: Path, draw: int | None) -> tuple[list[str], float]:
    """Return the settings that apply the corrections, and the share of the reviewed labels that were wrong."""
    words, reviewed = [], []
    for site, own in rows.groupby("site"):
        reviewed.append(own.head(len(own) // 10) if draw is None else own.sample(len(own) // 10, random_state=draw))
        path = folder / f"corrections-{site}-{draw}.csv"
        reviewed[-1].rename(columns={"true_label": "corrected_label"})[["id", "corrected_label"]].to_csv(
            path, index=False
        )
        words.append(f"data.corrections.{site}={path}")
    return words, pd.concat(reviewed)["wrong"].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("truth")
    parser.add_argument("--correct", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_intermixed_args()
    truth = pd.read_csv(options.truth, dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as scratch:

        def train(*words: str) -> fedlnl.Run:
            out = tempfile.mkdtemp(dir=scratch)
            words = "federation.train_alone=false", *options.words, *words
            return fedlnl.train(*words, config=options.config, out=out, progress=False)

        print_header("Method", "Accuracy", "Lowest recall", "AUROC", "Average precision", "Largest confusion")
        for method in ("fedavg", "fedlnl", "fedlnl_plus", "fedlnl_linear"):
            run = train(f"method={method}")
            rows = read_lists(run, truth)
            recall, name = min((each["recall"], name) for name, each in run.summary["details"]["classes"].items())
            ranking = (
                f"{score(rows['wrong'], rows['doubt']):.3f}" for score in (roc_auc_score, average_precision_score)
            )
            largest = [
                f"{pair['share']:.3f} of `{pair['class']}`" for pair in run.summary["details"]["label_confusions"]
            ]
            print_row(f"`{method}`", f"{run.accuracy:.3f}", f"{recall:.3f} (`{name}`)", *ranking, "".join(largest[:1]))
        if options.correct:
            print()
            print_header("Reviewed", "Of those, wrong", "Accuracy after training again")
            for name, draws in (("The top tenth", [None]), ("A random tenth", range(RANDOM_DRAWS))):
                reviews = [review_tenth(rows, Path(scratch), draw) for draw in draws]
                accuracies = (train(*words).accuracy or 0 for words, _ in reviews)
                print_row(name, spread(wrong for _, wrong in reviews), spread(accuracies, 3))


if __name__ == "__main__":
    main()
