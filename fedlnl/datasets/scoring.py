"""Compare what a finished run wrote with the truth that only the scenario knows."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.data.spreadsheet import protect
from common.noise.transition import transition_error
from common.scores.ranking import auc, average_precision
from fedlnl.datasets.noise import realised_matrix
from fedlnl.datasets.scenario import Truth
from fedlnl.reports.run_files import unfinished_sites
from server.matrix_file import read_matrix, write_matrix


def with_true_scores(summary: dict[str, Any], out: Path, truth: Truth) -> dict[str, Any]:
    unfinished, details = set(unfinished_sites(summary)), summary.pop("details")  # it stays the last key
    finished = [name for name in details["sites"] if name not in unfinished]
    for name, rows in truth.site_rows.items():
        details["sites"][name]["noise_rate"] = float((truth.labels[rows] != truth.given[rows]).mean())
    return summary | _score_run(out, truth, list(details["classes"]), finished) | {"details": details}


def _score_run(out: Path, truth: Truth, classes: Sequence[str], finished: Sequence[str]) -> dict[str, float | None]:
    """A score is None where it has no meaning: without a matrix, or without both right and wrong labels."""
    rows = np.concatenate(list(truth.site_rows.values()))
    wrong = truth.labels != truth.given
    scores: dict[str, float | None] = dict.fromkeys(["transition_error", "label_auroc", "label_average_precision"])
    realised = realised_matrix(truth.labels[rows], truth.given[rows], len(classes))
    write_matrix(out / "true_transition.csv", realised, classes)
    if (out / "transition.csv").exists():
        learned = read_matrix(out / "transition.csv", classes)
        present = np.intersect1d(truth.labels[rows], range(len(classes)))
        scores["transition_error"] = transition_error(torch.tensor(learned[present]), torch.tensor(realised[present]))
    ids, label_scores = _read_label_scores(out, finished, truth.ids)
    still_wrong = wrong if truth.reviewed is None else truth.labels != truth.reviewed
    if len(set((bad := (still_wrong | truth.damaged)[ids]).tolist())) == 2:
        scores["label_auroc"], scores["label_average_precision"] = ranking_quality(bad, label_scores)
    if truth.damaged.any():
        scores["damaged_share"] = float(truth.damaged[rows].mean())
    return {"noise_rate": float(wrong[rows].mean()), **scores}


def ranking_quality(wrong: np.ndarray, label_scores: np.ndarray) -> tuple[float, float]:
    """Return the AUROC and the average precision of ranking the wrong labels first."""
    _, levels = np.unique(-label_scores, return_inverse=True)
    histogram = np.stack([np.bincount(levels, ~wrong), np.bincount(levels, wrong)])
    return float(auc([histogram]).value), float(average_precision([histogram]).value)


def _read_label_scores(out: Path, sites: Sequence[str], all_ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    numbers = {protect(name): number for number, name in enumerate(all_ids)}
    ids, scores = [], []
    # A node on another machine keeps its list there.
    for path in filter(Path.exists, (out / "sites" / site / "label_issues.csv" for site in sites)):
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in csv.DictReader(file):
                ids.append(numbers[line["id"]])
                scores.append(float(line["label_score"]))
    return np.array(ids, np.int64), np.array(scores)
