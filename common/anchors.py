"""Estimating label noise from anchors: the rows that a model is surest of, whatever their labels say.

Where model and label disagree on such a row, the label is the likelier to be wrong. docs/fedlnl-plus.md has the method.
This is NumPy on the host, whose results do not depend on the number of threads.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

_BROAD_POWER, _TIGHT_POWER = 3, 12
_CLEAR_SHARE = 0.1
_MOST_OF_DIAGONAL = 0.8
_ROWS_OF_POOLED_GAP = 100


class Tally(NamedTuple):
    """What a site tells the server of its labels. All of it adds up over sites."""

    pairs: np.ndarray
    """(K, K): the broad anchors' weight by predicted class and given label. The other fields are K-vectors."""
    tight: np.ndarray
    """The tight anchors' weight by predicted class."""
    tight_agreeing: np.ndarray
    predicted: np.ndarray
    margins: np.ndarray
    mass: np.ndarray
    """The sum of the model's probabilities."""
    labelled: np.ndarray

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(*(tensors[name].numpy() for name in cls._fields))

    def tensors(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(values) for name, values in self._asdict().items()}


def top_margins(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the predicted class k and -log(1 - p_k), which still tells rows apart where p_k rounds to 1."""
    top, predicted = logits.max(1)
    others = logits.scatter(1, predicted[:, None], -torch.inf).logsumexp(1)
    return predicted, torch.nn.functional.softplus(top - others)


def confidence_ranks(margins: np.ndarray, predicted: np.ndarray, usual_margins: np.ndarray) -> np.ndarray:
    """Rank rows from 0 to 1, each against the usual margin of its class, so that hard classes get anchors too."""
    order = np.argsort(margins / usual_margins[predicted], kind="stable")
    return ((np.argsort(order) + 0.5) / len(order)).astype(np.float32)


def tally_rows(
    predicted: np.ndarray, ranks: np.ndarray, labels: np.ndarray, margins: np.ndarray, mass: np.ndarray
) -> Tally:
    classes, tight = len(mass), ranks**_TIGHT_POWER

    def totals(keys: np.ndarray, weights: np.ndarray | None = None, length: int = classes) -> np.ndarray:
        return np.bincount(keys, weights, length).astype(np.float32)

    return Tally(
        pairs=totals(predicted * classes + labels, ranks**_BROAD_POWER, classes**2).reshape(classes, classes),
        tight=totals(predicted, tight),
        tight_agreeing=totals(predicted, tight * (predicted == labels)),
        predicted=totals(predicted),
        margins=totals(predicted, margins),
        mass=mass.astype(np.float32),
        labelled=totals(labels),
    )


def usual_confidence(tally: Tally) -> float:
    """Return the probability that the model gives its prediction at the rows' mean margin."""
    return float(-np.expm1(-tally.margins.sum() / max(1, tally.predicted.sum())))


def row_shares(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(1, keepdims=True)


def pair_shares(tally: Tally) -> np.ndarray:
    """One made-up right label a class keeps a class without anchors at the identity."""
    return row_shares(tally.pairs + np.eye(len(tally.pairs), dtype=np.float32))


def agreement_gap(tally: Tally) -> np.ndarray:
    """For each class, how much more often tight anchors agree with their labels than broad ones do.

    Label noise hits both alike, so the gap measures the model's own mistakes. A small class takes the pooled gap.
    """
    broad = pair_shares(tally).diagonal()
    gains = tally.tight_agreeing - tally.tight * broad
    pooled = gains.sum() / (tally.tight.sum() + 1e-6)
    return np.maximum((gains + _ROWS_OF_POOLED_GAP * pooled) / (tally.tight + _ROWS_OF_POOLED_GAP), 0)


def clear_cells(shares: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Mark the diagonal, and confusions too large to be the model's. Those go both ways, and show in the gap."""
    return (shares > _CLEAR_SHARE + np.minimum(shares.T, 2 * gap[:, None])) | np.eye(len(shares), dtype=bool)


def scale_confusions(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply the cells off the diagonal."""
    scaled = matrix * factors
    np.fill_diagonal(scaled, matrix.diagonal())
    return scaled


def below_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Keep a class's own label its commonest, without which two classes could swap or merge."""
    return scale_confusions(matrix, np.minimum(1, _MOST_OF_DIAGONAL * matrix.diagonal()[:, None] / (matrix + 1e-12)))


def revival(mass: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """A factor for each label's confusions: near 0 where the model has given up a class that the labels still name."""
    return np.minimum(1, (mass + 1) / (labelled + 1)) ** 3


def scattered_share(tally: Tally, clear: np.ndarray, prior: float = 0, prior_weight: float = 1e-6) -> float:
    """Return the share of the tight anchors whose labels neither agree nor follow from the `clear` matrix."""
    expected = float((tally.tight * clear.diagonal()).sum()) + prior_weight
    return max(0.0, 1 - (float(tally.tight_agreeing.sum()) + prior_weight * (1 - prior)) / expected)


def without_model_errors(shares: np.ndarray, gap: np.ndarray, reach: float) -> np.ndarray:
    """Estimate the true matrix: raise each diagonal cell by `reach` gaps, towards that of a faultless model.

    The gain comes out of the faint cells first, and out of the clear ones only when those are used up.
    """
    cells, diagonal = clear_cells(shares, gap), shares.diagonal()
    target, kept = np.minimum(1, diagonal + reach * gap), (shares * cells).sum(1)
    confused = np.minimum((kept - diagonal) * target / diagonal, 1 - target)
    clear_factor, faint_factor = confused / (kept - diagonal + 1e-9), (1 - target - confused) / (1 - kept + 1e-6)
    estimate = shares * np.where(cells, clear_factor[:, None], faint_factor[:, None]).clip(0)
    np.fill_diagonal(estimate, target)
    return row_shares(estimate)


def wrong_share(tally: Tally, precision: np.ndarray) -> float:
    """An anchor agrees with its label if both are right, and `precision` says how often the model is."""
    return float(np.clip(1 - (tally.pairs.diagonal() / precision).sum() / tally.pairs.sum(), 0, 1))
