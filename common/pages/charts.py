"""What a chart shows, and its axes. charts.html draws it."""

import math
from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

_MAX_POINTS = 2_000


class Point(NamedTuple):
    value: float
    spread: float = 0
    round: int = 0


class Series(NamedTuple):
    """A curve of percentages by round, or a bar, which has one point."""

    name: str
    points: list[Point]
    colour: int
    """One of the style sheet's ten."""
    dash: int
    """One of its four; 0 is solid."""


class Axis(NamedTuple):
    start: int
    end: int
    ticks: Sequence[int]

    def at(self, value: float) -> float:
        """Return a percentage of the plot, so that a chart fits any width."""
        share = (value - self.start) / (self.end - self.start) if self.end != self.start else 0.5
        return round(100 * min(1, max(0, share)), 2)


def round_axis(series: Sequence[Series]) -> Axis:
    rounds = [point.round for each in series for point in each.points]
    first, last = min(rounds), max(rounds)
    step = _step(last - first)
    return Axis(first, last, [first, *(number for number in range(0, last + 1, step) if number > first + step / 2)])


def percent_axis(series: Sequence[Series]) -> Axis:
    ends = [point.value + sign * point.spread for each in series for point in each.points for sign in (-1, 1)]
    # At least ten points of accuracy, so that noise does not look like progress.
    step = _step(max(max(ends) - min(ends), 10))
    top = min(100, step * (math.floor(max(ends) / step) + 1))
    bottom = max(0, min(top - 10, step * math.floor(min(ends) / step)))
    top = max(top, bottom + 10)
    return Axis(top, bottom, range(bottom, top + 1, step))


def thin(points: list[Point], curves: int) -> list[Point]:
    """Keep the lowest and highest point of each stretch, so that no peak or collapse is lost."""
    size = math.ceil(2 * len(points) * curves / _MAX_POINTS)
    extremes = (pick(points[start : start + size]) for start in range(0, len(points), size) for pick in (min, max))
    return sorted({points[0], points[-1], *extremes}, key=attrgetter("round"))


def _step(span: float) -> int:
    """Return the smallest of 1, 2, 5, 10, 20… that cuts `span` into six parts at most."""
    return next(step for power in count() for digit in (1, 2, 5) if 6 * (step := digit * 10**power) >= span)
