"""Which decimal mark each of a table's columns has."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.table_files import Table
from common.settings import Decimal


class Mark(NamedTuple):
    style: str
    unsettled: int | None = None
    """The first row whose number depends on a mark that nothing settles."""


class WrittenNumbers:
    """A column's numbers in the rows that are `used`, as far as they were written as text.

    Cells that the file stores as numbers have no mark to settle, and say nothing of the others'.
    """

    def __init__(self, table: Table, name: str, used: np.ndarray) -> None:
        self.name, self._table, self._used = name, table, used
        self.plain = table.plain[name].within(used) if name in table.plain else None

    def styles_shown(self) -> set[str]:
        if plain := self.plain:
            return {plain.style} if plain.style and plain.proving.any() else set()
        return numbers.styles_shown(self._cells())

    def ambiguous(self) -> np.ndarray:
        return self.plain.ambiguous if self.plain else numbers.are_ambiguous(self._cells())

    def doubtful(self) -> np.ndarray:
        if plain := self.plain:
            return plain.ambiguous & (plain.style != numbers.usual_style(self._table.separator))
        return numbers.are_doubtful(self._cells(), self._table.separator)

    def _cells(self) -> pd.Series:
        return self._table.cells[self.name].where(self._used & ~self._table.typed_cells(self.name), "")


def decimal_marks(columns: Iterable[WrittenNumbers], separator: str | None, setting: Decimal) -> dict[str, Mark]:
    """Go by the setting, a column's own cells, the rest of a delimited file, and the habits of its separator."""
    shown = {column: column.styles_shown() for column in columns}
    in_file = set().union(*shown.values()) if separator else set()
    marks = {}
    for column, own in shown.items():
        name, proved = column.name, own or in_file
        if setting != "auto" and proved in ({setting}, set(), {"point", "comma"}):
            marks[name] = Mark(setting)
        elif setting != "auto":  # the file is of another country than the setting: read it only where that is safe
            marks[name] = Mark(proved.copy().pop(), _first(column.ambiguous()))
        elif len(proved) == 1:
            marks[name] = Mark(proved.copy().pop())
        else:
            marks[name] = Mark(numbers.usual_style(separator), _first(column.doubtful()))
    return marks


def _first(marked: np.ndarray) -> int | None:
    return int(marked.argmax()) if marked.any() else None
