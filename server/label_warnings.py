"""Where the verdict on the labels cannot be trusted, in plain words."""

from collections.abc import Sequence

import numpy as np

from common.errors import short_list
from common.noise.evidence import familiarity
from server.verdict import Verdict

_FEWEST_ROWS = 30
_NEAR_THE_DIAGONAL = 0.6


def label_warnings(verdict: Verdict, classes: Sequence[str], rows: int, has_matrix: bool) -> list[str]:
    """`rows` counts all sites' rows, of which the verdict may rest on a sample."""
    shares, matrix = verdict.counts.sum(0) / verdict.counts.sum(), verdict.transition().numpy()
    enough = (shares * rows).round() >= _FEWEST_ROWS
    rival = (matrix - np.diag(matrix.diagonal())).max(1)
    unpredicted = familiarity(verdict.pairs) < 1
    by_class = {
        "None of the sites that were asked has the label {}, so the model may not have learned it.": shares == 0,
        f"Too few rows to judge the labels of {{}}: under {_FEWEST_ROWS} in all.": (shares > 0) & ~enough,
        "The model is hardly ever sure of {}, so it cannot tell which of those labels are wrong. To predict that "
        "class, use its probability with a lower threshold.": enough & unpredicted,
        "For {}, one wrong label is nearly as common as the right one. If it is in fact commoner, the model has "
        "swapped the two and the matrix cannot be trusted. Check a few of those rows by eye.": enough
        & (rival > _NEAR_THE_DIAGONAL * matrix.diagonal()),
    }
    warnings = [
        text.format(short_list([f'"{classes[number]}"' for number in np.flatnonzero(marked).tolist()]))
        for text, marked in by_class.items()
        if marked.any()
    ]
    if verdict.pairs.trace() < verdict.pairs.sum() / 2:
        warnings.append(
            "Even where the model is surest, it disagrees with half of the labels or more. Either they are wrong or "
            "the model is too weak for this data, so the estimates cannot be trusted without a look at some rows."
        )
    if verdict.has_evidence and not has_matrix:
        warnings.append(
            "This method learns no matrix, so its model absorbs many wrong labels, and its estimate is low. "
            "method=fedlnl_plus finds more of them."
        )
    return warnings
