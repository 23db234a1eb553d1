"""All that a site sums for a noisy release. Whatever the server sends, a row of weight w adds a length of w at most.

Each function takes N rows' inputs, labels and weights, and the server's arrays. The weights of one unit add up to 1.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import softmax

Asked = Mapping[str, np.ndarray]
Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray, Asked], np.ndarray]

LENGTHS = 2.0 ** np.arange(-30, 50.5, 0.5)
SLOPES = 2.0 ** np.arange(-1, 5, 0.5)
_PLACES = ("places", "ends")
CONSTANT = 0.25
"""Stands beside a row of length 1 in the class sums, to count the rows. A count needs less care than a direction."""


def is_well_formed(asked: Asked, width: int, classes: int) -> bool:
    """An array of another shape could repeat a row by broadcasting, or fail only if some row is there."""
    shapes = {
        "centre": (width,),
        "weights": (width, classes),
        "matrix": (classes, classes),
        **dict.fromkeys(("radius", "slope"), ()),
        **dict.fromkeys(("bias", "log_priors", "usual_scores"), (classes,)),
    }
    return all(
        each.shape == shapes.get(name, (each.size,)) and each.dtype == ("int64" if name in _PLACES else "float64")
        for name, each in asked.items()
    )


def clipped(vectors: np.ndarray) -> np.ndarray:
    """Shorten each row to length 1 at most. One that is not finite becomes zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(np.isfinite(lengths), vectors / np.maximum(lengths, 1), 0)


def column_counts(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    """For each of some columns' edges, the rows from there to the next, over the root of the number of columns."""
    edges = np.split(asked["edges"], asked["ends"][:-1])
    counts = [_binned(inputs[:, place], weights, own) for place, own in zip(asked["places"], edges, strict=True)]
    return np.concatenate(counts) / np.sqrt(len(counts))


def length_counts(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    return _binned(np.linalg.norm(inputs - asked["centre"], axis=1), weights, LENGTHS)


def row_sum(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    return weights @ clipped(_centred(inputs, asked))


def gram(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    rows = clipped(_centred(inputs, asked))
    return (rows.T * weights) @ rows


def class_sums(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    """(D + 1, K): the rows by their labels or, given a model, by the chances of their true classes."""
    rows, targets = _centred(inputs, asked), asked["matrix"].T[labels]
    if "weights" in asked:
        targets = targets * _probabilities(_scores(rows, asked), asked["slope"], asked)
        targets /= np.maximum(targets.sum(1, keepdims=True), 1e-300)
    extended = np.pad(clipped(rows), ((0, 0), (0, 1)), constant_values=CONSTANT) / np.hypot(1, CONSTANT)
    return (extended.T * weights) @ clipped(targets)


def slope_losses(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    """For each slope, the Brier score of the labels, less its mean over the slopes."""
    scores, given = _scores(_centred(inputs, asked), asked), np.eye(len(asked["matrix"]))[labels]
    errors = (_probabilities(scores, slope, asked) @ asked["matrix"] - given for slope in SLOPES)
    losses = np.stack([np.square(each).sum(1) for each in errors], 1)
    return weights @ clipped(losses - losses.mean(1, keepdims=True))


def anchor_pairs(inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, asked: Asked) -> np.ndarray:
    """(K, K) by predicted class and label: the rows that score higher than the mean row of their predicted class."""
    scores, classes = _scores(_centred(inputs, asked), asked), len(asked["matrix"])
    predicted = _probabilities(scores, asked["slope"], asked).argmax(1)
    is_anchor = scores[np.arange(len(scores)), predicted] > asked["usual_scores"][predicted]
    return np.bincount(predicted * classes + labels, weights * is_anchor, classes**2).reshape(classes, classes)


def _binned(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Missing values sort last, so they are in no bin. The last edge has none either."""
    return np.r_[np.bincount(np.sort(edges).searchsorted(values, "right"), weights, len(edges) + 1)[1:-1], 0]


def _centred(inputs: np.ndarray, asked: Asked) -> np.ndarray:
    return (inputs - asked["centre"]) / asked["radius"]


def _scores(rows: np.ndarray, asked: Asked) -> np.ndarray:
    return rows @ asked["weights"] + asked["bias"]


def _probabilities(scores: np.ndarray, slope: float | np.ndarray, asked: Asked) -> np.ndarray:
    return softmax(slope * scores + asked["log_priors"], 1)


_ALL = column_counts, length_counts, row_sum, gram, class_sums, slope_losses, anchor_pairs
STATISTICS: dict[str, Statistic] = {each.__name__: each for each in _ALL}
