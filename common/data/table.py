"""A table as text, whatever file it came from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from common.data.header import MAX_COLUMNS
from common.data.names import fold_column
from common.data.plain_numbers import PlainColumn, plain_columns
from common.data.problems import Problem
from common.data.typed_cells import column_flaws, is_typed
from common.errors import InputError


@dataclass(frozen=True)
class Table:
    source: str
    """The file, for messages."""
    cells: pd.DataFrame
    """Text without surrounding spaces; empty where a value is missing."""
    row_numbers: np.ndarray
    """As a spreadsheet shows them."""
    separator: str | None = None
    """None for the formats that store numbers as numbers."""
    problems: Sequence[Problem] = ()
    """Warnings of rows that were left out, or read in one of several possible ways."""
    typed: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By column, which cells the file stores as numbers or dates. Their text has a decimal point, or is ISO 8601."""
    flaws: Mapping[str, Sequence[Problem]] = field(default_factory=dict)
    """By column, what matters only if the column is used."""

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def plain(self) -> dict[str, PlainColumn]:
        return plain_columns(self.cells, self.typed)

    def typed_cells(self, column: str) -> np.ndarray:
        return self.typed.get(column, np.zeros(len(self), bool))

    def where(self, row: int) -> str:
        return f"{self.source}, row {self.row_numbers[row]}"

    def with_marks(self, marks: Mapping[str, np.ndarray]) -> "Table":
        """Take each column's `MARKS`, which say how the file stores its cells."""
        flaws = {name: column_flaws(name, each, self.where) for name, each in marks.items()}
        return replace(self, typed={name: is_typed(each) for name, each in marks.items()}, flaws=flaws)


def check_width(header: Sequence[str], source: str) -> None:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")


def column_names(header: Sequence[str], source: str) -> list[str]:
    check_width(header, source)
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, 1)]
    counts = Counter(map(fold_column, names))
    if twice := [name for name in names if counts[fold_column(name)] > 1]:
        raise InputError(f'{source} has the column "{twice[0]}" twice. Rename one, or add the header if it is missing.')
    return names
