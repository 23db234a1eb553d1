"""A column's centre, scale and knots from counts alone, so that no single value can ruin them.

The server names edges, the sites count their values between them, and crowded bins are split until none is left.
Counts add up, so the result does not depend on how the rows are spread over the sites.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_LEVELS = np.array([0.005, 0.02, 0.06, *np.arange(1, 8) / 8, 0.94, 0.98, 0.995])
"""The knots' quantiles: every eighth, and more in the tails, where a measurement often matters most."""
PIECES = len(_LEVELS) - 1
_MOST_OF_ONE_VALUE = 1 / 8
_PROBES = 32
"""New edges in one pass. Bins of about a thirtieth of the rows are fine enough, and say little of single rows."""
_FEWEST_ROWS_SPLIT = 10
_WILD = 10
_TINY = 1e-30
_MAD_TO_DEVIATION = 1.48
MOST_DEVIATIONS = 6.0


class Summary(NamedTuple):
    centre: float
    scale: float
    knots: np.ndarray
    """(PIECES + 1,) quantiles. In a column of few values, some are equal."""
    offset: float
    """The mean of the squashed values."""


class Histogram(NamedTuple):
    edges: np.ndarray
    counts: np.ndarray
    """counts[i] rows lie in [edges[i], edges[i + 1])."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Histogram":
        """For whoever holds the values: a bin for each."""
        edges = _around(values[~np.isnan(values)])
        return cls(edges, count_between(values, edges))

    @property
    def weights(self) -> np.ndarray:
        """Return the counts, where one value, such as 0 or a code for "unknown", weighs about an eighth at most."""
        weights, is_value = self.counts.astype(float), self._is_one_value
        while (capped := is_value & (weights > 1.1 * (cap := max(1, _MOST_OF_ONE_VALUE * weights.sum())))).any():
            weights[capped] = cap
        return weights

    @property
    def _is_one_value(self) -> np.ndarray:
        return self.edges[1:] <= np.nextafter(self.edges[:-1], np.inf)

    def finer_edges(self) -> np.ndarray:
        """Split the bins that hold over half a piece. The edges stay as they are if there is none."""
        below = np.r_[0, (weights := self.weights).cumsum()] / max(1, weights.sum())
        pieces = np.diff(np.interp(below, _LEVELS, np.arange(PIECES + 1)))
        crowded = np.flatnonzero((pieces > 0.5) & (self.counts >= _FEWEST_ROWS_SPLIT) & ~self._is_one_value)
        probes = []
        for place in crowded.tolist():
            parts = math.ceil(min(self.counts[place] / 2, _PROBES * pieces[place] / pieces[crowded].sum()))
            # Even in the logarithm, as the bin beside a wild value spans many powers of ten.
            low, high = self.edges[place : place + 2]
            cuts = _TINY * np.sinh(np.linspace(math.asinh(low / _TINY), math.asinh(high / _TINY), parts + 1))
            probes += [_roundest(*each) for each in pairwise(cuts.clip(low, high))]
        return np.union1d(self.edges, _around(np.array(probes)))

    def summary(self) -> Summary:
        """The median, and the median distance from it of the other values. A constant column is only centred."""
        held = self.counts > 0
        if not held.any():
            return Summary(0.0, 1.0, np.zeros(PIECES + 1), 0.0)
        # A bin's end nearer to zero stands for it: the other may be the largest number there is.
        values, weights = np.clip(0, self.edges[:-1], self.edges[1:]), self.weights[held]
        values = np.where(self._is_one_value, self.edges[:-1], values)[held]
        centre = float(_quantiles(values, weights, 0.5))
        away = values != centre
        distances = _MAD_TO_DEVIATION * abs(values - centre)[away]
        scale = float(_quantiles(distances, weights[away], 0.5)) if away.any() else 1.0
        knots = _quantiles(values, weights, _LEVELS)
        squashed = (2 * np.arcsinh((values - centre) / scale / 2)).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return Summary(centre, scale, knots, float(np.average(squashed, weights=self.counts[held])))


def wild_values(values: np.ndarray) -> np.ndarray:
    """Mark the values beyond a gap: ten times as far from the centre as any nearer value, and as the scale."""
    centre, scale, _, _ = Histogram.of(values).summary()
    distances = np.abs(values - centre)
    levels = np.unique(distances[distances > 0])
    beyond = levels[1:][levels[1:] > _WILD * np.maximum(levels[:-1], scale)]
    return distances >= beyond.min(initial=np.inf)


def first_edges(mean: float, deviation: float) -> np.ndarray:
    """Start around the mean, however wrong a wild value has made it. The outer edges enclose every number."""
    cuts = mean + deviation * np.sinh(np.linspace(-3, 3, _PROBES + 1)) / 2
    widest = float(np.finfo(np.float32).max) * 2
    return np.union1d([-widest, widest], _around(np.array([0, *(_roundest(*each) for each in pairwise(cuts))])))


def count_between(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Missing values sort last, so they are in no bin."""
    return np.diff(np.searchsorted(np.sort(values), edges))


def _around(probes: np.ndarray) -> np.ndarray:
    """Give each probe a bin that holds exactly that value."""
    return np.union1d(probes, np.nextafter(probes, np.inf))


def _roundest(low: float, high: float) -> float:
    """Return the number in between that has the fewest digits. A value that many rows share is nearly always round."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    return next((each for digits in range(16) if low <= (each := float(f"{middle:.{digits}e}")) <= high), middle)


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: float | np.ndarray) -> np.ndarray:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")
