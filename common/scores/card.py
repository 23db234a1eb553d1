"""All the scores of one model on one set of rows, as summary.json and the pages hold them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from common.scores.intervals import BINS, Estimate, calibration_error, mean_of, wilson
from common.scores.ranking import Batch, auc, average_precision, exact_histograms
from common.scores.tally import EDGES, ScoreTally, bins_of

Card = dict[str, Any]

SCORES = ("accuracy", "balanced_accuracy", "auc", "average_precision", "calibration_error")
FIGURES = (*(key for name in SCORES for key in (name, f"{name}_range")), "majority_accuracy", "imbalanced")
"""A card's single figures. It also has `rows`, `reliability` and `thresholds`."""

_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
_MIDDLES = (EDGES[:-1] + EDGES[1:]) / 2
_TENTHS = (_MIDDLES * BINS).astype(int)


def probabilities(logits: Tensor) -> np.ndarray:
    """A model that has diverged gives NaN, which ranks last."""
    return logits.float().softmax(1).nan_to_num(0).numpy()


def positive_class(labelled: np.ndarray) -> int | None:
    """Of two classes, return the rarer, or the second if neither is."""
    return int(labelled[1] <= labelled[0]) if len(labelled) == 2 else None


def class_balance(labelled: np.ndarray) -> Card:
    """Say what always naming the commonest class would score, and whether accuracy therefore misleads."""
    if not labelled.any():
        return {"majority_accuracy": None, "imbalanced": None}
    shares = labelled[labelled > 0] / labelled.sum()
    # Either guessing beats chance by 15 points, or a class has under a quarter of an even share.
    imbalanced = shares.max() - 1 / len(labelled) > 0.15 or shares.min() < 0.25 / len(shares)
    return {"majority_accuracy": float(shares.max()), "imbalanced": bool(imbalanced)}


def accuracies(labelled: np.ndarray, hits: np.ndarray) -> dict[str, Estimate]:
    """Balanced accuracy is the mean recall of the classes that have rows."""
    present = labelled > 0
    recalls = wilson(hits[present] / labelled[present], labelled[present])
    return {"accuracy": wilson(hits.sum() / labelled.sum(), labelled.sum()), "balanced_accuracy": mean_of(recalls)}


def ranked_classes(labelled: np.ndarray, positive: int | None) -> np.ndarray:
    """Return the classes that are set against the rest: those with rows on both sides, and of two only the positive."""
    classes = np.flatnonzero((labelled > 0) & (labelled < labelled.sum()))
    return classes if positive is None else classes[classes == positive]


def as_figures(estimates: dict[str, Estimate]) -> Card:
    figures: Card = {}
    for name, (value, low, high) in estimates.items():
        figures |= {name: float(value), f"{name}_range": [float(low), float(high)]}
    return figures


def score_rows(
    batches: Callable[[], Iterable[Batch]], class_count: int, positive: int | None
) -> tuple[Card, ScoreTally]:
    """Score exactly, in two passes over the batches."""
    tally, expected, own = ScoreTally.empty(class_count), np.zeros(BINS), []
    for labels, probs in batches():
        tally.add_rows(labels, probs)
        stated = probs.max(1) if positive is None else probs[:, positive]
        expected += np.bincount(_TENTHS[bins_of(stated)], stated, BINS)
        own.append((labels, probs[np.arange(len(labels)), labels]))
    labels, own_probs = map(np.concatenate, zip(*own, strict=True))
    classes = ranked_classes(tally.labelled, positive)
    histograms = exact_histograms(labels, own_probs, batches(), classes) if len(classes) else []
    return _card(tally, positive, histograms, expected), tally


def score_tally(tally: ScoreTally, positive: int | None) -> Card:
    """Score from counts alone, as if each probability lay in the middle of its bin."""
    if not tally.rows:
        return dict.fromkeys(FIGURES) | {"rows": 0, "reliability": [], "thresholds": []}
    histograms = list(tally.by_class[ranked_classes(tally.labelled, positive)])
    return _card(tally, positive, histograms, np.bincount(_TENTHS, _stated(tally, positive).sum(0) * _MIDDLES))


def _stated(tally: ScoreTally, positive: int | None) -> np.ndarray:
    """Return the histogram of the probability whose calibration is measured."""
    return tally.by_confidence if positive is None else tally.by_class[positive]


def _card(tally: ScoreTally, positive: int | None, histograms: Sequence[np.ndarray], expected: np.ndarray) -> Card:
    labelled = tally.labelled
    misses, hits = (np.bincount(_TENTHS, counts) for counts in _stated(tally, positive))
    estimates = accuracies(labelled, tally.hits)
    estimates["calibration_error"] = calibration_error(misses + hits, hits, expected)
    if histograms:
        estimates |= {"auc": auc(histograms), "average_precision": average_precision(histograms)}
    else:  # all rows have one label
        del estimates["balanced_accuracy"]
    tables = {
        "rows": tally.rows,
        "reliability": _reliability(misses + hits, hits, expected),
        "thresholds": _thresholds(tally.by_class[ranked_classes(labelled, positive)]) if histograms else [],
    }
    return dict.fromkeys(FIGURES) | as_figures(estimates) | class_balance(labelled) | tables


def _reliability(rows: np.ndarray, hits: np.ndarray, expected: np.ndarray) -> list[Card]:
    filled = np.flatnonzero(rows)
    observed = wilson(hits[filled] / rows[filled], rows[filled])
    return [
        {"bin": place, "rows": int(rows[place]), "probability": float(expected[place] / rows[place])}
        | as_figures({"observed": Estimate(*frequency)})
        for place, *frequency in zip(filled.tolist(), *observed, strict=True)
    ]


def _thresholds(histograms: np.ndarray) -> list[Card]:
    """A row counts as of a class if its probability reaches the threshold. They start lower for a rare class."""
    rows = histograms.sum(2, keepdims=True)
    thresholds = _THRESHOLDS[min(0.1, rows[:, 1].mean() / rows[0].sum() / 5) <= _THRESHOLDS]
    below = histograms.cumsum(2)[..., bins_of(thresholds) - 1] / rows
    sensitivity, specificity = mean_of(wilson(1 - below[:, 1], rows[:, 1])), mean_of(wilson(below[:, 0], rows[:, 0]))
    return [
        {"threshold": threshold} | as_figures({"sensitivity": Estimate(*found), "specificity": Estimate(*cleared)})
        for threshold, found, cleared in zip(
            thresholds.tolist(), np.transpose(sensitivity), np.transpose(specificity), strict=True
        )
    ]
