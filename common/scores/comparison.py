"""How much better one model is than another, on the same rows."""

import numpy as np

from common.scores.card import Card, accuracies, as_figures, ranked_classes
from common.scores.intervals import Estimate, difference
from common.scores.ranking import auc, exact_histograms


def compare(labels: np.ndarray, shared: np.ndarray, alone: np.ndarray, positive: int | None) -> dict[str, Card]:
    """Take two models' probabilities (N, K). Return `shared`, `alone` and `gain` for each score that has a meaning."""
    first, second = (_with_influences(labels, probs, positive) for probs in (shared, alone))
    table = {}
    for name in first:
        (one, influence), (other, other_influence) = first[name], second[name]
        # Hard rows are hard for both models, which makes the difference surer than either score. One row's worth of
        # doubt keeps a few rows that happen to agree from looking certain.
        spread = np.linalg.norm(influence) * np.linalg.norm(other_influence)
        correlation = influence @ other_influence / spread * (1 - 1 / len(labels)) if spread > 1e-12 else 0.0
        table[name] = as_figures({"shared": one, "alone": other, "gain": difference(one, other, correlation)})
    return table


def _with_influences(
    labels: np.ndarray, probs: np.ndarray, positive: int | None
) -> dict[str, tuple[Estimate, np.ndarray]]:
    """Return each score with how far each row pulls it up or down."""
    right = probs.argmax(1) == labels
    labelled, hits = (np.bincount(each, minlength=probs.shape[1]) for each in (labels, labels[right]))
    estimates = accuracies(labelled, hits)
    influences = {
        "accuracy": right - right.mean(),
        "balanced_accuracy": (right - hits[labels] / labelled[labels]) / labelled[labels],
    }
    if len(classes := ranked_classes(labelled, positive)):
        own = probs[np.arange(len(labels)), labels]
        estimates["auc"] = auc(exact_histograms(labels, own, [(labels, probs)], classes))
        influences["auc"] = sum(_placements(probs[:, each], labels == each) for each in classes)
    return {name: (estimate, influences[name]) for name, estimate in estimates.items()}


def _placements(probs: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """DeLong's components: the share of the other side that each row is rightly ranked against, about its mean."""
    influences = np.zeros(len(probs))
    for side, sign in ((in_class, 1), (~in_class, -1)):
        others = np.sort(probs[~side])
        below = (others.searchsorted(probs[side], "left") + others.searchsorted(probs[side], "right")) / 2 / len(others)
        influences[side] = sign * (below - below.mean()) / len(below)
    return influences
