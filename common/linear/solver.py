"""The course of one solution, which is the same at the server and for a site that trains alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from common.linear.search import Geometry, Search
from common.linear.sums import Sums

ROUNDS = 15
"""The held-out likelihoods have settled by then."""
PLAIN_ROUNDS = 6
MOST_FEATURES, MOST_WEIGHTS = 4_000, 100_000
_MOST_WEIGHTS_DRAFTED = 40_000
"""Here a message reaches 35 MB."""
_CONSTANT_DEVIATION = 1000.0
_PRIORS = ((1, 0, 0), (1, 0.4, 0), (1, 1, 0.5))
"""Scales of a table's plain features, ramps and hinges: a straight model, a gently bent one, one with interactions."""
_PRIORS_WITH_TEXT = ((1, 0, 0, 1), (1, 0.4, 0, 0.15), (1, 0.4, 0, 0.02), (1, 1, 0.5, 0.02))
"""The same, and last the scale of an encoder's hundreds of features, which could drown a few telling columns."""
_PRIORS_BY_SORTS = {1: ((1,),), 2: ((1, 1), (1, 0.15), (1, 0.02)), 3: _PRIORS, 4: _PRIORS_WITH_TEXT}


def is_solvable(features: int, classes: int) -> bool:
    return features <= MOST_FEATURES and features * classes <= MOST_WEIGHTS


def is_quickly_solved(features: int, classes: int) -> bool:
    return features <= MOST_FEATURES and features * classes <= _MOST_WEIGHTS_DRAFTED


def prior_deviations(widths: Sequence[int]) -> Tensor:
    """Return each prior's scale by feature, given the width of each kind of feature. The intercept is nearly free."""
    scales = torch.tensor(_PRIORS_BY_SORTS[len(widths)], dtype=torch.float64)
    return torch.nn.functional.pad(scales.repeat_interleave(torch.tensor(widths), 1), (0, 1), value=_CONSTANT_DEVIATION)


def advance(search: Search, sums: Sums, geometry: Geometry, step: int) -> Search:
    """The first steps take the labels as right. The rest also train candidates through a matrix."""
    search = search.after(sums, geometry)
    return search.with_corrections() if step == PLAIN_ROUNDS else search
