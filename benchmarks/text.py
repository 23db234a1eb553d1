"""Text with only `init` and `train`: the accuracy, and the lists' average precision beside cleanlab's.

pip install cleanlab
python benchmarks/text.py FOLDER... [KEY=VALUE...]

A folder holds a CSV for each site, test.csv, and truth.csv with the columns site, id and true_label. cleanlab gets the
same encoder's features, pooled, and five-fold predictions of the logistic regression with the lowest held-out loss.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from label_review import read_lists
from measuring import print_header, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

import fedlnl
from fedlnl.config.resolve import resolve_settings
from fedlnl.onboarding.init import write_config
from fedlnl.preparation import prepare

SEEDS, STRENGTHS = (1, 2, 3), (3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
SCORES = ("self_confidence", "normalized_margin")


def cleanlab_precisions(run: fedlnl.Run, truth: pd.DataFrame) -> list[float]:
    federation = prepare(resolve_settings({}, run.folder / "config.yaml"))
    sites, true = federation.sites, truth.set_index(["site", "id"])["true_label"]
    features = StandardScaler().fit_transform(np.concatenate([data.rows.inputs for data in sites.values()]))
    given = np.concatenate([data.rows.labels for data in sites.values()])
    wrong = np.array(federation.task.classes)[given] != true[[(s, n) for s in sites for n in sites[s].ids]].to_numpy()
    folds = {"cv": KFold(5, shuffle=True, random_state=0), "method": "predict_proba"}
    fits = (cross_val_predict(LogisticRegression(C=each, max_iter=300), features, given, **folds) for each in STRENGTHS)
    probs = min(fits, key=lambda each: log_loss(given, each))
    return [average_precision_score(wrong, -get_label_quality_scores(given, probs, method=each)) for each in SCORES]


def measure(folder: Path, words: list[str], scratch: Path) -> None:
    truth = pd.read_csv(folder / "truth.csv", dtype=str, keep_default_na=False)
    tables = [path for path in sorted(folder.glob("*.csv")) if path.stem != "truth"]
    write_config(tables, None, None, None, config := scratch / "config.yaml")
    runs = [fedlnl.train(*words, seed=seed, config=config, out=scratch / str(seed), progress=False) for seed in SEEDS]
    lists, accuracies = [read_lists(run, truth) for run in runs], [100 * (run.accuracy or 0) for run in runs]
    own = np.mean([average_precision_score(rows["wrong"], rows["doubt"]) for rows in lists])
    precisions = (f"{each:.3f}" for each in (own, *cleanlab_precisions(runs[0], truth)))
    wrong, accuracy = f"{100 * lists[0]['wrong'].mean():.0f}", f"{np.mean(accuracies):.1f} ({min(accuracies):.1f})"
    print_row(f"`{folder.name}`", wrong, accuracy, *precisions)


if __name__ == "__main__":
    print_header("Set", "Wrong, %", "Accuracy (worst seed), %", "Ours", *(f"cleanlab, `{each}`" for each in SCORES))
    for name in (word for word in sys.argv[1:] if "=" not in word):
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(name), [word for word in sys.argv[1:] if "=" in word], Path(temporary))
