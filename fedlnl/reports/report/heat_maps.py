"""The geometry of the transition matrices' heat maps."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

LEVELS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
"""The share at which each colour starts. The steps grow, so that 1% shows beside 90%."""

_MAX_SIDE_BY_SIDE = 20
_MAX_WHOLE = 120
_MAX_NUMBERED = 12
_MAX_HINTS = 600
_NAME_WIDTH = 20
_PIXELS_PER_LETTER = 7


@dataclass(frozen=True)
class Cell:
    row: int
    column: int
    share: float
    level: int


@dataclass(frozen=True)
class HeatMap:
    title: str
    classes: list[str]
    labels: list[str]
    """The class names, cut to fit the margin."""
    cell: int
    margin: int
    paths: dict[int, str]
    """One SVG path for each colour, in units of a cell: an element for each cell would take megabytes."""
    hints: list[Cell]
    """The cells that tell their share when pointed at."""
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
    size = len(classes)
    # Reading scales each row to a sum of 1, which can leave an exact 10% just below its level.
    levels = np.searchsorted(LEVELS, matrix.round(7), side="right")
    numbered = size <= _MAX_NUMBERED
    rows, columns = np.unravel_index(np.argsort(-matrix, axis=None, kind="stable")[:_MAX_HINTS], matrix.shape)
    hints = [
        Cell(row, column, float(matrix[row, column]), int(levels[row, column]))
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if numbered or levels[row, column]
    ]
    labels = [_shorten(name) for name in classes]
    cell = min(80, 384 // size) if size <= _MAX_SIDE_BY_SIDE else max(11, min(20, 900 // size))
    margin = 14 + _PIXELS_PER_LETTER * max(map(_width, labels))
    return HeatMap(title, classes, labels, cell, margin, _paths(levels), hints, numbered)


def _paths(levels: np.ndarray) -> dict[int, str]:
    pieces: dict[int, list[str]] = {}
    for row, line in enumerate(levels.tolist()):
        column = 0
        for level, run in groupby(line):
            length = len(list(run))
            if level:
                pieces.setdefault(level, []).append(f"M{column} {row}h{length}v1h-{length}z")
            column += length
    return {level: "".join(parts) for level, parts in sorted(pieces.items())}


def _width(text: str) -> int:
    """Return roughly how many small Latin letters take the same room."""
    return round(sum(2 if unicodedata.east_asian_width(c) in "WF" else 1.25 if c.isupper() else 1 for c in text))


def _shorten(name: str) -> str:
    """Cut the middle out, because long names often differ only at the end."""
    if _width(name) <= _NAME_WIDTH:
        return name
    cuts = (f"{name[:keep].rstrip()}…{name[-keep:].lstrip()}" for keep in range(_NAME_WIDTH // 2, 0, -1))
    return next(cut for cut in cuts if _width(cut) <= _NAME_WIDTH)
