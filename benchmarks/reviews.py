"""What reviews do for accuracy: the targets, the harm of each queue, and the curves beside cleanlab's ranking.

pip install cleanlab
python benchmarks/reviews.py targets|harm|curves OUT FOLDER... [KEY=VALUE...]

Each FOLDER is a case, known by its name, and gets `init` and `train`. The true labels stand in for the reviewer, and
the corrections files name no queue. The same command resumes. The exit code is 1 if a target is missed.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from measuring import print_header, print_row
from reviewing import Case, cases_in
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from common.files import read_json

SEEDS = range(3)
TARGETS = {"photos": (300, 95.5), "scenes": (100, 90), "news": (500, 86), "questions": (240, 79)}
MOST_HARM = 0.5
BUDGETS = (0, 30, 100, 300)
FILES = {"audit": "audit.csv", "next": "next.csv", "suspects": "label_issues.csv"}


def from_queues(case: Case, seed: int, queue: str, reviews: int) -> pd.DataFrame:
    parts, audited = [], case.shares_of(reviews // 2)
    for site, count in case.shares_of(reviews).items():
        if queue in FILES:
            ids = case.queue(seed, FILES[queue], site)
        else:
            ids = pd.concat([case.queue(seed, "audit.csv", site)[: audited[site]], case.queue(seed, "next.csv", site)])
        parts.append(pd.DataFrame({"site": site, "id": ids.drop_duplicates()[:count]}))
    rows = pd.concat(parts).merge(case.truth, on=["site", "id"])
    labels, classes, random = (
        rows["true_label"].to_numpy(copy=True),
        set(case.truth["true_label"]),
        np.random.default_rng(seed),
    )
    for row in random.permutation(reviews)[: reviews // 10 if queue == "careless" else 0]:
        labels[row] = random.choice(sorted(classes - {labels[row]}))
    return rows.assign(corrected_label=labels)


@cache
def by_cleanlab(case: Case, seed: int) -> pd.DataFrame:
    """Rank the pooled rows by five-fold logistic regression on the same inputs, at the penalty with the least loss."""
    from cleanlab.rank import get_label_quality_scores

    (rows, features), folds = case.rows, StratifiedKFold(5, shuffle=True, random_state=seed)
    inputs, given = (features / features.square().sum(1).mean().sqrt()).numpy(), rows["given"].to_numpy()
    models = (LogisticRegression(C=each, max_iter=300) for each in (0.3, 1, 3, 10))
    candidates = (cross_val_predict(model, inputs, given, cv=folds, method="predict_proba") for model in models)
    probs = min(candidates, key=lambda each: log_loss(given, each))
    return rows.iloc[get_label_quality_scores(given, probs).argsort()].assign(
        corrected_label=lambda own: own["true_label"]
    )


def summary(case: Case, seed: int, queue: str, reviews: int) -> dict:
    if not reviews:
        return read_json(case.first_run(seed) / "summary.json")
    if (path := case.out / f"seed-{seed}-{queue}-{reviews}.json").exists():
        return read_json(path)
    if queue == "cleanlab":
        rows = by_cleanlab(case, seed)[:reviews]
        # Without its confirmations a review only replaces labels, which is cleanlab's own way.
        rows = rows[rows["given"] != rows["true"]]
    else:
        rows = from_queues(case, seed, queue, reviews)
    return case.summary_after(seed, f"{queue}-{reviews}", rows)


def accuracies(case: Case, queue: str, reviews: int) -> np.ndarray:
    return 100 * np.array([summary(case, seed, queue, reviews)["accuracy"] for seed in SEEDS])


def targets(cases: list[Case]) -> bool:
    print_header("Set", "Method", "Reviews", "Before, %", "After, %", "Worst seed", "Target", "Met")
    met = []
    for case in cases:
        (reviews, least), method = TARGETS[case.folder.name], summary(case, 0, "", 0)["method"]
        before, after = accuracies(case, "", 0), accuracies(case, "mix", reviews)
        met.append(after.mean() >= least)
        figures = (f"{each:.1f}" for each in (before.mean(), after.mean(), after.min(), least))
        print_row(f"`{case.folder.name}`", f"`{method}`", reviews, *figures, "yes" if met[-1] else "**no**")
    return all(met)


def harm(cases: list[Case]) -> bool:
    """Print each change in points, with its standard error over the seeds."""
    print_header("Set", "Reviews", "Audit", "Next", "Suspects", "Mix, a tenth wrong")
    met = []
    for case in cases:
        for reviews in (30, 300):
            cells = []
            for queue in (*FILES, "careless"):
                changes = accuracies(case, queue, reviews) - accuracies(case, "", 0)
                error = changes.std(ddof=1) / len(changes) ** 0.5
                met.append(changes.mean() >= -MOST_HARM - error)
                cells.append(f"{changes.mean():+.1f} ± {error:.1f}" + " **missed**" * (not met[-1]))
            print_row(f"`{case.folder.name}`", reviews, *cells)
    return all(met)


def curves(cases: list[Case]) -> bool:
    """Also draw OUT/review-curves.svg."""
    print_header("Set", "Reviewed", *BUDGETS)
    figure = Figure((2.5 * len(cases), 2.8), layout="constrained")
    for case, axes in zip(cases, figure.subplots(1, len(cases), squeeze=False)[0], strict=True):
        for queue, name in {"mix": "Audit and next", "cleanlab": "cleanlab's ranking"}.items():
            results = np.array([accuracies(case, queue, each) for each in BUDGETS])
            print_row(f"`{case.folder.name}`", name, *(f"{each:.1f}" for each in results.mean(1)))
            axes.plot(BUDGETS, results.mean(1), marker="o", label=name)
            axes.fill_between(BUDGETS, results.min(1), results.max(1), alpha=0.2)
        axes.set(title=case.folder.name, xlabel="Reviews")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("Test accuracy, %", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(cases[0].out.with_name("review-curves.svg"), metadata={"Date": None})
    return True


if __name__ == "__main__":
    parts = {each.__name__: each for each in (targets, harm, curves)}
    if len(sys.argv) < 4 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    sys.exit(not parts[sys.argv[1]](cases_in(sys.argv[2:])))
