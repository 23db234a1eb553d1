"""Columns of nothing but plain numbers, read many at a time.

A table may have thousands, and each of pandas' operations on one short column costs more to start than to run.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.data.numbers import MISSING

_PLAIN = r"^-?(0|[1-9][0-9]*)([.,][0-9]+)?([eE][+-]?[0-9]+)?$"
_LIKE_THOUSANDS = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}($|[eE])"
_CELLS_AT_ONCE, _FIRST_ROWS = 2**20, 20


class PlainColumn(NamedTuple):
    values: np.ndarray
    """With the column's mark read as the decimal one, and NaN where a cell is missing."""
    style: str | None
    """That mark, "point" or "comma"; None if no cell has one."""
    proving: np.ndarray
    """The cells in which it can only be the decimal mark."""
    ambiguous: np.ndarray
    """Those such as 1,234. Neither kind includes cells that the file stores as numbers."""

    @property
    def is_whole(self) -> bool:
        return not (self.values % 1 > 0).any()

    def within(self, rows: np.ndarray) -> "PlainColumn":
        """Return the column with its other cells emptied."""
        return PlainColumn(np.where(rows, self.values, np.nan), self.style, self.proving & rows, self.ambiguous & rows)


def plain_columns(cells: pd.DataFrame, typed: Mapping[str, np.ndarray]) -> dict[str, PlainColumn]:
    if cells.empty:
        return {}
    columns = {str(name): each.array.__arrow_array__() for name, each in cells.items()}
    if len(cells) > _CELLS_AT_ONCE // 100:  # long columns of words are not worth reading to the end
        columns = {name: each for name, each in columns.items() if np.logical_or(*_forms(each[:_FIRST_ROWS])).all()}
    names, step = list(columns), max(1, _CELLS_AT_ONCE // len(cells))
    parts = ({name: columns[name] for name in names[start : start + step]} for start in range(0, len(names), step))
    return {
        name: column._replace(proving=column.proving & ~typed[name], ambiguous=column.ambiguous & ~typed[name])
        if name in typed
        else column
        for part in parts
        for name, column in _read(part)
    }


def _forms(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Mark the plain numbers, and the missing ones."""
    is_plain, is_missing = np.asarray(pc.match_substring_regex(cells, _PLAIN)), np.zeros(len(cells), bool)
    is_missing[~is_plain] = pc.is_in(pc.utf8_lower(cells.filter(~is_plain)), pa.array(MISSING, cells.type))
    return is_plain, is_missing


def _read(columns: Mapping[str, pa.ChunkedArray]) -> Iterator[tuple[str, PlainColumn]]:
    cells, shape = pa.concat_arrays([chunk for each in columns.values() for chunk in each.chunks]), (len(columns), -1)
    is_plain, is_missing = _forms(cells)
    cells = pc.if_else(is_plain, cells, "nan")
    point, comma = (np.asarray(pc.find_substring(cells, mark)).reshape(shape) >= 0 for mark in ".,")
    values = np.asarray((pc.replace_substring(cells, ",", ".") if comma.any() else cells).cast(pa.float64()))
    doubted = np.asarray(pc.match_substring_regex(cells, _LIKE_THOUSANDS))
    ambiguous = doubted & (np.asarray(pc.find_substring(pc.ascii_lower(cells), "e")) < 0)
    fits = (is_missing | (np.abs(values) <= np.finfo(np.float32).max)).reshape(shape).all(1)
    fits &= is_plain.reshape(shape).any(1) & ~(point.any(1) & comma.any(1))
    styles = np.where(point.any(1), "point", np.where(comma.any(1), "comma", "")).tolist()
    proving = (point | comma) & ~doubted.reshape(shape)
    read = zip(columns, fits, values.reshape(shape), styles, proving, ambiguous.reshape(shape), strict=True)
    return ((name, PlainColumn(own, style or None, *masks)) for name, fit, own, style, *masks in read if fit)
