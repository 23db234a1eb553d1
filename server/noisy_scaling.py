"""The features' scaling under ε: each number column's from noisy histograms, and one scale for all other features."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from common.data.encoding import Encoding
from common.data.histograms import PIECES, Histogram, Summary
from common.errors import short_list
from common.privacy.statistics import column_counts
from common.protocol.messages import Tensors
from server.noisy_sums import NoisySums

_SHARE_OF_COLUMNS, _SHARE_OF_FEATURES = 0.16, 0.1
_POWERS = 4.0 ** np.arange(-10, 22)
_COARSE_EDGES = np.r_[-_POWERS[::-1], 0, np.nextafter(0, 1), _POWERS]
_UNSCALED = Summary(0.0, 1.0, np.zeros(PIECES + 1), 0.0)


class NoisyScaling(NamedTuple):
    scaling: Tensors
    share: float
    """Of the budget, which it has spent."""
    warnings: list[str]


def find_noisy_scaling(
    encoding: Encoding, bounds: Mapping[str, Sequence[float]], rows: int, sums: NoisySums
) -> NoisyScaling:
    columns, share, warnings = encoding.columns, 0.0, []
    summaries = [_between(*bounds[each.name]) if each.name in bounds else _UNSCALED for each in columns]
    if places := [at for at, each in enumerate(columns) if each.categories is None and each.name not in bounds]:
        found, share = dict(zip(places, _survey(places, sums), strict=True)), _SHARE_OF_COLUMNS
        summaries = [found[at].summary() if at in found else each for at, each in enumerate(summaries)]
        if unseen := [f'"{columns[at].name}"' for at, each in found.items() if not each.counts.any()]:
            warnings.append(
                f"At this ε, too few rows show how large the numbers of {short_list(unseen)} are, so the model can "
                "hardly use them. Declare their ranges as privacy.bounds.NAME=[low,high]."
            )
    scaling = {
        name: np.array([each[at] for each in summaries]) for at, name in enumerate(("mean", "std", "knots", "offset"))
    }
    if width := math.prod(encoding.row_shape) - len(columns):
        location, share = sums.locate(width, rows, _SHARE_OF_FEATURES), share + _SHARE_OF_FEATURES
        means = location.centre.reshape(-1, encoding.row_shape[-1] - len(columns)).mean(0)  # of pixels, by channel
        scaling["mean"] = np.r_[scaling["mean"], means]
        scaling["std"] = np.r_[scaling["std"], np.full(len(means), location.radius / math.sqrt(width))]
        warnings += [TOO_FEW_ROWS] * (not location.is_clear)
    names = scaling if encoding.numbers == "robust" else ("mean", "std")
    return NoisyScaling({name: torch.from_numpy(scaling[name]) for name in names}, share, warnings)


TOO_FEW_ROWS = (
    "At this ε, the rows do not stand out from the noise, and the model is close to chance. It needs more rows."
)


def _between(low: float, high: float) -> Summary:
    return Summary((low + high) / 2, (high - low) / 4, np.linspace(low, high, PIECES + 1), 0.0)


def _survey(places: list[int], sums: NoisySums) -> list[Histogram]:
    """First find the powers of four that hold rows, and then split those."""
    share, root = _SHARE_OF_COLUMNS / 2, math.sqrt(len(places))

    def counted(edges: list[np.ndarray]) -> list[np.ndarray]:
        ends = np.cumsum([len(each) for each in edges])
        asked = {"places": np.array(places), "edges": np.concatenate(edges), "ends": ends}
        return [each[:-1] for each in np.split(sums.ask(column_counts, share, (int(ends[-1]),), **asked), ends[:-1])]

    coarse = [
        Histogram(_COARSE_EDGES, root * sums.filled_bins(each, share))
        for each in counted([_COARSE_EDGES] * len(places))
    ]
    edges, histograms = [each.finer_edges() for each in coarse], []
    for rough, own, counts in zip(coarse, edges, counted(edges), strict=True):
        is_within = rough.counts[rough.edges.searchsorted(own[:-1], "right") - 1] > 0
        kept = root * counts * (is_within & (counts > sums.noise(share)))
        histograms.append(Histogram(own, kept) if kept.any() else rough)
    return histograms
