"""The geometry of the chart of accuracy by round. Positions are percentages of the plot, so it fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from fedlnl.reports.report.run_files import Record

Point = tuple[int, float]

_SERIES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "validation_accuracy": "Accuracy on the server’s validation rows",
}
_MAX_POINTS = 1_000
_MAX_DOTS = 30


@dataclass(frozen=True)
class Curve:
    key: str
    name: str
    points: list[tuple[float, float]]
    dotted: bool
    """A short curve marks its points, since one point makes no line."""


@dataclass(frozen=True)
class Chart:
    curves: list[Curve]
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, int]]


def accuracy_chart(history: Sequence[Record]) -> Chart | None:
    series = {key: points for key in _SERIES if (points := _points(history, key))}
    if not series:
        return None
    first, last = history[0]["round"], history[-1]["round"]
    percents = [100 * value for points in series.values() for _, value in points]
    # At least ten points of accuracy, so that noise does not look like progress.
    y_step = _step(max(max(percents) - min(percents), 10))
    top = min(100, y_step * (math.floor(max(percents) / y_step) + 1))
    bottom = max(0, min(top - 10, y_step * math.floor(min(percents) / y_step)))
    top = max(top, bottom + 10)

    def x(number: int) -> float:
        return round(100 * (number - first) / (last - first), 2) if last > first else 50

    def y(percent: float) -> float:
        return round(100 * (top - percent) / (top - bottom), 2)

    x_step = _step(last - first)
    rounds = [first, *(number for number in range(0, last + 1, x_step) if number > first + x_step / 2)]
    return Chart(
        [
            Curve(key, _SERIES[key], [(x(at), y(100 * value)) for at, value in _thin(points)], len(points) <= _MAX_DOTS)
            for key, points in series.items()
        ],
        x_ticks=[(x(number), number) for number in rounds],
        y_ticks=[(y(percent), percent) for percent in range(bottom, top + 1, y_step)],
    )


def best_round(history: Sequence[Record]) -> int | None:
    points = _points(history, "accuracy")
    return max(points, key=_value)[0] if points else None


def _points(history: Sequence[Record], key: str) -> list[Point]:
    return [(line["round"], line[key]) for line in history if line.get(key) is not None and math.isfinite(line[key])]


def _value(point: Point) -> float:
    return point[1]


def _step(span: float) -> int:
    """Return the smallest round number that cuts `span` into six parts at most."""
    return next(step for power in count() for digit in (1, 2, 5) if 6 * (step := digit * 10**power) >= span)


def _thin(points: list[Point]) -> list[Point]:
    """Keep the lowest and highest point of each stretch, so that no peak or collapse is lost."""
    size = math.ceil(2 * len(points) / _MAX_POINTS)
    stretches = [points[start : start + size] for start in range(0, len(points), size)]
    return sorted({points[0], points[-1], *(pick(part, key=_value) for part in stretches for pick in (min, max))})
