"""Which classes the transition matrices' heat maps show, and in which colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEVELS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
"""The share at which each colour starts. The steps grow, so that 1% shows beside 90%."""

_MAX_SIDE_BY_SIDE = 20
_MAX_WHOLE = 120
_MAX_NUMBERED = 12
_MAX_HINTS = 600


@dataclass(frozen=True)
class HeatMap:
    title: str
    classes: list[str]
    labels: list[str]
    """The class names, cut to fit the margin."""
    rows: list[list[tuple[float, int, bool]]]
    """Each cell's share, its level, and whether it tells its share when pointed at."""
    numbered: bool


@dataclass(frozen=True)
class HeatMaps:
    side_by_side: list[HeatMap]
    """All classes if they are few, or else the most confused ones."""
    whole: list[HeatMap]
    """All classes, where they are too many for `side_by_side` and few enough to name."""


def heat_maps(matrices: Mapping[str, np.ndarray], classes: Sequence[str]) -> HeatMaps | None:
    if not matrices:
        return None

    def draw(chosen: list[int]) -> list[HeatMap]:
        names = [classes[index] for index in chosen]
        return [_heat_map(title, matrix[np.ix_(chosen, chosen)], names) for title, matrix in matrices.items()]

    every = list(range(len(classes)))
    if len(classes) <= _MAX_SIDE_BY_SIDE:
        return HeatMaps(draw(every), [])
    confused = _most_confused(np.maximum.reduce(list(matrices.values())))
    return HeatMaps(draw(confused), draw(every) if len(classes) <= _MAX_WHOLE else [])


def _most_confused(matrix: np.ndarray) -> list[int]:
    """Take classes in pairs: one without the class that it is mistaken for would show an empty row."""
    off_diagonal = np.where(np.eye(len(matrix), dtype=bool), -1, matrix)
    chosen: set[int] = set()
    for row in np.argsort(-off_diagonal.max(1), kind="stable").tolist():
        more = chosen | {row, int(off_diagonal[row].argmax())}
        if len(more) > _MAX_SIDE_BY_SIDE:
            break
        chosen = more
    return sorted(chosen)


def _heat_map(title: str, matrix: np.ndarray, classes: list[str]) -> HeatMap:
    # Rounded, because scaling a row to a sum of 1 can leave an exact 10% just below its level.
    levels = np.searchsorted(LEVELS, matrix.round(7), side="right")
    numbered = len(classes) <= _MAX_NUMBERED
    ranks = np.argsort(-matrix, axis=None, kind="stable").argsort().reshape(matrix.shape)
    hinted = numbered | ((ranks < _MAX_HINTS) & (levels > 0))
    rows = [list(zip(*row, strict=True)) for row in zip(matrix.tolist(), levels.tolist(), hinted.tolist(), strict=True)]
    # The middle goes, because long names often differ only at the end.
    labels = [name if len(name) <= 20 else f"{name[:9].rstrip()}…{name[-10:].lstrip()}" for name in classes]
    return HeatMap(title, classes, labels, rows, numbered)
