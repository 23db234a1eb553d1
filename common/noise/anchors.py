"""Anchors: the rows that a model is surest of, whatever their labels say.

Where model and label disagree on such a row, the label is the likelier to be wrong. So anchors show which classes get
confused. They cannot show that any label is wrong, since an outcome that is partly chance looks the same to them.
This is NumPy on the host, whose results do not depend on the number of threads.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

# A weight of rank^n counts about 1/(n + 1) of the rows: the surest quarter to fill a K×K table, and the surest
# thirteenth, with fewer of the model's own mistakes, for a single share.
_BROAD_POWER, _TIGHT_POWER = 3, 12
_MOST_MARGIN = 100.0
MOST_OF_A_ROW = {
    "pairs": 1 / (_BROAD_POWER + 1),
    **dict.fromkeys(("tight", "tight_agreeing"), 1 / (_TIGHT_POWER + 1)),
    **dict.fromkeys(("predicted", "mass", "labelled"), 1.0),
    "margins": _MOST_MARGIN,
}
"""What each part of a true tally adds up to at most, for each of its rows."""


class AnchorTally(NamedTuple):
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


def usual_margins(totals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each class's mean margin. One made-up row at the overall mean serves a class that is never predicted."""
    return (totals + totals.sum() / max(1, rows.sum()) + 1e-6) / (rows + 1)


def confidence_ranks(margins: np.ndarray, predicted: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Rank rows from 0 to 1, each against the usual margin of its class, so that hard classes get anchors too."""
    order = np.argsort(margins / usual[predicted], kind="stable")
    return ((np.argsort(order) + 0.5) / len(order)).astype(np.float32)


def broad_weights(ranks: np.ndarray) -> np.ndarray:
    return ranks**_BROAD_POWER


def pair_table(predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Return the (K, K) weight of the rows by predicted class and given label."""
    table = np.zeros(classes**2, np.float32)
    filled, places = np.unique(predicted * classes + labels, return_inverse=True)  # few, among many classes
    table[filled] = np.bincount(places, weights)
    return table.reshape(classes, classes)


def tally_rows(
    predicted: np.ndarray, ranks: np.ndarray, labels: np.ndarray, margins: np.ndarray, mass: np.ndarray
) -> AnchorTally:
    classes, tight = len(mass), ranks**_TIGHT_POWER

    def totals(keys: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(keys, weights, classes).astype(np.float32)

    return AnchorTally(
        pairs=pair_table(predicted, labels, broad_weights(ranks), classes),
        tight=totals(predicted, tight),
        tight_agreeing=totals(predicted, tight * (predicted == labels)),
        predicted=totals(predicted),
        margins=totals(predicted, margins.clip(max=_MOST_MARGIN)),
        mass=mass.astype(np.float32),
        labelled=totals(labels),
    )


def row_shares(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(-1, keepdims=True)


def pair_shares(pairs: np.ndarray) -> np.ndarray:
    """One made-up right label a class keeps a class without anchors at the identity."""
    return row_shares(pairs + np.eye(pairs.shape[-1], dtype=pairs.dtype))
