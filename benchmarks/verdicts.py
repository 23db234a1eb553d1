"""Whether the models and the verdicts on real and awkward data meet their targets, with only `init` and `train`.

python benchmarks/verdicts.py OUT FOLDER... [KEY=VALUE...]

Each FOLDER is a case, known by its name. It holds a table (.csv or .csv.gz) or a folder of pictures for each site, and
may hold `test`, and truth.csv with the columns site, id and true_label. The runs go into OUT, and the same command
resumes. The exit code is 1 if a target is missed.
"""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import print_header, print_row
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedlnl
from fedlnl.onboarding.init import write_config

SEEDS = range(5)
MOST_CALIBRATION_ERROR = {"stroke": 0.035, "heart": 0.08, "support": 0.035, "rare-class": 0.035}
"""The cases with right labels and an outcome that is partly chance."""
LEAST_ACCURACY = {"census": 0.855, "photos": 0.94, "scenes": 0.85, "one-outlier": 0.98, "large-numbers": 0.98}
STATED_SHARE = {"wide-table": 0.24}
"""Without truth.csv or an entry here, a case's labels are right."""

Figure = tuple[str, float, str, float]
"""A name, a value, whether the target is the least or the most, and the target."""


def draft(case: Path, out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    for packed in case.glob("*.csv.gz"):
        (out / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    tables = [path for path in (*case.glob("*.csv"), *out.glob("*.csv")) if path.stem != "truth"]
    write_config(sorted(tables or filter(Path.is_dir, case.iterdir())), None, None, None, out / "config.yaml")
    return out / "config.yaml"


def pooled_auc(case: Path) -> float:
    """The better of logistic regression and gradient boosting on all rows in one place."""
    tables = {path.stem: pd.read_csv(path).drop(columns="id") for path in case.glob("*.csv") if path.stem != "truth"}
    rows = pd.concat(tables)
    labels, is_test = rows.pop(rows.columns[-1]) == "yes", rows.index.get_level_values(0) == "test"
    inputs = pd.get_dummies(rows).to_numpy(float)
    linear = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), LogisticRegression())
    boosted = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=3, max_iter=200, random_state=0)
    models = (model.fit(inputs[~is_test], labels[~is_test]) for model in (linear, boosted))
    return max(roc_auc_score(labels[is_test], model.predict_proba(inputs[is_test])[:, 1]) for model in models)


def listed_rows(run: fedlnl.Run, case: Path) -> pd.DataFrame:
    paths = run.folder.glob("sites/*/label_issues.csv")
    rows = pd.concat(pd.read_csv(path, dtype={"id": str}).assign(site=path.parent.name) for path in paths)
    if not (case / "truth.csv").exists():
        return rows.assign(wrong=STATED_SHARE.get(case.name, 0))
    rows = rows.merge(pd.read_csv(case / "truth.csv", dtype=str), on=["site", "id"], validate="one_to_one")
    return rows.assign(wrong=rows["given_label"] != rows["true_label"])


def figures(run: fedlnl.Run, case: Path, rival: float) -> Iterator[Figure]:
    summary, rows, name = run.summary, listed_rows(run, case), case.name
    share, true, by_site = summary["wrong_share"], rows["wrong"].mean(), rows.groupby("site")
    estimates = pd.DataFrame(summary["details"]["sites"]).loc["wrong_share"].astype(float)
    if name in MOST_CALIBRATION_ERROR:
        yield "AUC", summary["auc"], "least", rival - 0.01
        yield "Calibration error", summary["calibration_error"], "most", MOST_CALIBRATION_ERROR[name]
        yield "Most flagged of a class", rows.groupby("given_label")["is_label_issue"].mean().max(), "most", 0.1
    if name in LEAST_ACCURACY:
        yield "Accuracy", summary["accuracy"], "least", LEAST_ACCURACY[name]
    if name == "support_noisy":
        yield "Share at `icu`", estimates["icu"], "most", 0.03
        yield "Flagged at `icu`", by_site["is_label_issue"].mean()["icu"], "most", 0.02
    if least := {"census": true - 0.015, "wide-table": 0.15}.get(name):
        yield f"Share, where {true:.3f} is true", share, "least", least
    yield f"Share, where {true:.3f} is true", share, "most", true + (0.015 if name == "census" else 0.02)
    excess = (estimates - by_site["wrong"].mean())[by_site.size() >= 500]
    if len(excess):
        yield "Excess at a site of 500 rows or more", excess.max(), "most", 0.03


def main(out: Path, cases: list[Path], words: list[str]) -> bool:
    print_header("Case", "Figure", f"Worst of {len(SEEDS)} seeds", "Target", "Met")
    all_met = True
    for case in cases:
        config, rival = draft(case, out / case.name), pooled_auc(case) if case.name in MOST_CALIBRATION_ERROR else 0
        runs = (
            fedlnl.train(*words, seed=seed, config=config, out=out / case.name / str(seed), progress=False)
            for seed in SEEDS
        )
        for by_seed in zip(*(list(figures(run, case, rival)) for run in runs), strict=True):
            (name, _, bound, target), values = by_seed[0], np.array([figure[1] for figure in by_seed])
            worst = values.min() if bound == "least" else values.max()
            all_met &= (met := worst >= target if bound == "least" else worst <= target)
            print_row(f"`{case.name}`", name, f"{worst:.3f}", f"at {bound} {target:.3f}", "yes" if met else "**no**")
    return all_met


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    folders, settings = ([word for word in sys.argv[2:] if ("=" in word) == wanted] for wanted in (False, True))
    sys.exit(not main(Path(sys.argv[1]), [Path(folder).absolute() for folder in folders], settings))
