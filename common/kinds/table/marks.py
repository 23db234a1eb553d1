"""Which decimal mark each of a table's columns has."""

from collections.abc import Mapping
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


def written_cells(table: Table, cells: pd.Series) -> pd.Series:
    """Empty the cells that the file stores as numbers: they have no mark to settle, and say nothing of the others'."""
    typed = table.typed_cells(str(cells.name))
    return cells.mask(typed, "") if typed.any() else cells


def decimal_marks(written: Mapping[str, pd.Series], separator: str | None, setting: Decimal) -> dict[str, Mark]:
    """Go by the setting, a column's own cells, the rest of a delimited file, and the habits of its separator."""
    shown = {name: numbers.styles_shown(cells) for name, cells in written.items()}
    in_file = set().union(*shown.values()) if separator else set()
    marks = {}
    for name, cells in written.items():
        proved = shown[name] or in_file
        if setting != "auto" and proved in ({setting}, set(), {"point", "comma"}):
            marks[name] = Mark(setting)
        elif setting != "auto":  # the file is of another country than the setting: read it only where that is safe
            marks[name] = Mark(proved.copy().pop(), _first(numbers.are_ambiguous(cells)))
        elif len(proved) == 1:
            marks[name] = Mark(proved.copy().pop())
        else:
            marks[name] = Mark("comma" if separator == ";" else "point", _first(numbers.are_doubtful(cells, separator)))
    return marks


def _first(marked: np.ndarray) -> int | None:
    return int(marked.argmax()) if marked.any() else None
