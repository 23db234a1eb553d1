"""Which row of a table names its columns, and whether any does."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.names import fold_column

MAX_COLUMNS = 5_000
SEARCHED_ROWS = 100

_ID_NAME = re.compile("(.* )?id|record|key|index")
_USUAL_NAMES = frozenset(
    (
        "label",
        "labels",
        "class",
        "target",
        "y",
        "id",
        "text",
        "sentence",
        "message",
        "file",
        "filename",
        "path",
        "image",
    )
)
_COMPARED_ROWS, _COMPARED_COLUMNS, _FEW_ROWS = 2_000, 60, 5
_WORDS_OF_PROSE, _LONG_SERIES = 4, 6


def names_in(cells: Sequence[str], names: frozenset[str] | set[str]) -> int:
    """A row is folded as one text, as it may have thousands of cells."""
    if not names:
        return 0
    return len(names.intersection(map(str.strip, fold_column("\0".join(cells[:MAX_COLUMNS])).split("\0"))))


def find_header(rows: list[list[str]], wanted: set[str]) -> int:
    """Take the row with most of the expected names; without any, the first that is as full as the table is wide."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells in rows]
    if max(named := [names_in(cells, wanted) for cells in rows]):
        return max(range(len(rows)), key=lambda row: (named[row], filled[row] > 1, -row))
    # A header may leave one cell empty, above a column of row numbers.
    first = next(row for row, count in enumerate(filled) if count >= max(max(filled) - 1, min(2, max(filled))))
    # Above a narrow table, a title with a comma in it is full too.
    usual = [names_in(cells, _USUAL_NAMES - {"y"}) for cells in rows]
    return first if usual[first] or max(usual) < 2 else usual.index(max(usual))


def is_record(header: Sequence[str], body: pd.DataFrame, wanted: set[str]) -> bool:
    """Whether the row that was taken for the header is like the rows below it. Each column has a vote."""
    places = list(range(len(header)))
    if len(places) > _COMPARED_COLUMNS:  # a label stands at either end
        places = places[: _COMPARED_COLUMNS // 2] + places[-_COMPARED_COLUMNS // 2 :]
    pairs = [(header[place].strip(), body.iloc[:, place]) for place in places]
    pairs = [(cell, cells) for cell, cells in pairs if cell.lower() not in numbers.MISSING]
    values = _as_numbers(pd.Series([cell for cell, _ in pairs], dtype="str"))
    recurs, is_word = np.array([(cells == cell).any() for cell, cells in pairs], bool), np.isnan(values)
    keys = [fold_column(cell) for cell, _ in pairs]
    expected = np.array([key in wanted for key in keys], bool)
    if ((expected | np.array([key in _USUAL_NAMES for key in keys], bool)) & is_word & ~recurs).any():
        return False
    votes = np.array([_vote(cell, value, cells) for (cell, cells), value in zip(pairs, values, strict=True)])
    if _are_a_series(values[~is_word]):
        # Columns may be named by their places, by years or by wavelengths, so such numbers have one vote at most.
        is_usual = (votes[~is_word] == 1).all() and recurs.any() and -1 not in votes
        votes = np.append(votes[is_word], int(is_usual))
    return bool(1 in votes and votes.sum() >= int(expected.any()))


def _are_a_series(values: np.ndarray) -> bool:
    """Whether they go in even steps, or in one direction for too long to be chance."""
    steps = np.diff(values)
    is_even = steps.tolist() == [1] or (steps.size > 1 and np.allclose(steps, steps[0]))
    return bool((is_even or steps.size >= _LONG_SERIES) and abs(np.sign(steps).sum()) == steps.size)


def _vote(cell: str, value: float, column: pd.Series) -> int:
    """Return 1 if the cell could be one of the column's, -1 if it could only be its name, and otherwise 0."""
    if (column == cell).any():
        return 1
    cells = column.head(_COMPARED_ROWS)
    if (cells := cells[~numbers.is_missing(cells)]).empty:
        return 0
    values = _as_numbers(cells)
    if np.isfinite(values).mean() > 0.5:
        if np.isnan(value):
            return -1
        low, high = np.nanmin(values), np.nanmax(values)
        return int(len(cells) < _FEW_ROWS or 2 * low - high <= value <= 2 * high - low)
    if (cells.str.count(" ") + 1).median() >= _WORDS_OF_PROSE:
        return 1 if len(cell.split()) >= _WORDS_OF_PROSE else 0 if cells.str.len().min() <= 2 * len(cell) else -1
    if 2 * cells.nunique() <= len(cells):
        return -1
    # Dates, codes, file names and addresses share a pattern.
    pattern = _pattern(cell)
    return int(bool(re.search("[9.@/]", pattern)) and pattern in set(map(_pattern, cells)))


def _pattern(text: str) -> str:
    """Keep a code's prefix and a file's extension, so that V2 is not like w12, nor File.Name like cat.jpg."""
    stem, dot, ending = re.sub(r"\d+", "9", text).rpartition(".")
    return re.sub(r"[^\W\d]+", "a", stem) + dot + ending


def _as_numbers(cells: pd.Series) -> np.ndarray:
    return pd.to_numeric(cells.str.replace(",", ".").astype(object), errors="coerce").to_numpy(float)


def has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether each row starts with a name that the header leaves out, as R's write.table has it."""
    if not rows or any(len(cells) != len(header) + 1 for cells in rows):
        return False
    first, second = (len({cells[place] for cells in rows}) == len(rows) for place in (0, 1))
    # If the header starts with an id, it may as well be the last column that lacks its name.
    is_shifted = not _ID_NAME.fullmatch(fold_column(header[0])) or (
        second and not any(re.search(r"\d[.,]\d", cells[1]) for cells in rows)
    )
    return first and is_shifted and 2 * sum(bool(cells[-1].strip()) for cells in rows) > len(rows)
