"""Where an estimate of label noise cannot be trusted, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from common.errors import listing

_FEWEST_ROWS = 30
_NEAR_HALF = 0.45
_NEAR_THE_DIAGONAL = 0.6
_HARDLY_ANY, _UNEXPLAINED = 0.05, 0.1
_RARELY_PREDICTED = 0.2


@dataclass(frozen=True)
class Evidence:
    classes: Sequence[str]
    transition: np.ndarray
    labelled: np.ndarray
    """About how many rows carry each label."""
    predicted_shares: np.ndarray
    wrong_share: float
    disagreement: float
    """The share of all rows on which the model and the label differ."""
    trained: bool


def label_warnings(evidence: Evidence) -> list[str]:
    rows, matrix = evidence.labelled, evidence.transition
    enough = rows >= _FEWEST_ROWS
    rival = (matrix - np.diag(matrix.diagonal())).max(1)
    unpredicted = enough & (evidence.predicted_shares < _RARELY_PREDICTED * rows / max(1, rows.sum()))
    by_class = {
        "No site that trained has the label {}, so the model cannot learn or judge it.": rows == 0,
        f"Too few rows to judge the labels of {{}}: under {_FEWEST_ROWS} in all.": (rows > 0) & ~enough,
        "The model hardly ever predicts {}, so the matrix cannot be trusted there.": unpredicted,
        "For {}, one wrong label is nearly as common as the right one. If it is in fact commoner, the model has "
        "swapped the two and the matrix cannot be trusted. Check a few of those rows by eye.": enough
        & (rival > _NEAR_THE_DIAGONAL * matrix.diagonal()),
    }
    warnings = [
        text.format(listing([f'"{evidence.classes[number]}"' for number in np.flatnonzero(marked).tolist()]))
        for text, marked in by_class.items()
        if marked.any()
    ]
    if not evidence.trained:
        warnings.append(
            "Training was too short: the estimates of wrong labels cannot be trusted. Raise federation.rounds or "
            "train.lr, or lower train.weight_decay."
        )
    elif evidence.wrong_share > _NEAR_HALF:
        warnings.append(
            "About half of the labels or more look wrong, or the model is too weak for this data. The matrix cannot "
            "be trusted without a look at some rows."
        )
    elif _HARDLY_ANY < evidence.wrong_share < evidence.disagreement - _UNEXPLAINED:
        warnings.append(
            f"The model disagrees with {evidence.disagreement:.0%} of the labels, but the estimate rests on the rows "
            "that it is sure of. If the hard rows are mislabelled more often, as people tend to, the true share lies "
            "between the two."
        )
    return warnings
