"""What a site has before its labels are interpreted: ids, label texts, and the columns or files behind them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from common.data.names import fold_column
from common.data.problems import Problems
from common.data.table_files import Table, read_table
from common.errors import suggest
from common.settings import DataSettings

LABEL_NAMES = ("label", "class", "target", "y", "diagnosis", "outcome", "category", "labels")


class ColumnFinder:
    """Finds shared column names in one table. `renames` maps the site's own names to the shared ones."""

    def __init__(self, table: Table, renames: Mapping[str, str], problems: Problems) -> None:
        self.table, self.problems = table, problems
        folded = {fold_column(own): fold_column(shared) for own, shared in renames.items()}
        own_names = {fold_column(name): str(name) for name in table.cells.columns}
        self._names = {key: name for key, name in own_names.items() if key not in folded}
        self._names |= {folded[key]: name for key, name in own_names.items() if key in folded}

    def get(self, name: str | None) -> pd.Series | None:
        return None if (own := self._own_name(name)) is None else self.table.cells[own]

    def require(self, name: str) -> pd.Series | None:
        return None if (own := self.require_name(name)) is None else self.table.cells[own]

    def require_name(self, name: str) -> str | None:
        """Return the table's own name for a column."""
        if (own := self._own_name(name)) is None:
            hint = suggest(name, self._names.values()).replace("Choose from", "Its header has")
            self.problems.error(
                "missing_column",
                f'{self.table.source} has no column "{name}". {hint} Add it, or map your name in data.column_names.',
            )
        return own

    def _own_name(self, name: str | None) -> str | None:
        if (own := self._names.get(fold_column(name)) if name else None) is not None:
            self.problems.found += [flaw for flaw in self.table.flaws.get(own, ()) if flaw not in self.problems.found]
        return own


def open_columns(path: Path, data: DataSettings, site: str, problems: Problems) -> ColumnFinder:
    renames = data.column_names.get(site, {})
    expected = [*filter(None, (data.label, data.id)), *data.columns, *renames]
    table = read_table(path, expected, data.at_site(site).encoding)
    problems.found += table.problems
    return ColumnFinder(table, renames, problems)


def table_ids(finder: ColumnFinder, id_column: str | None) -> pd.Series:
    """Without an id column, rows are numbered from 1, and titles and empty rows do not count."""
    ids = finder.require(id_column) if id_column else None
    return pd.Series(np.arange(1, len(finder.table) + 1)).astype("str") if ids is None else ids


def label_cells(finder: ColumnFinder, name: str) -> pd.Series:
    labels = finder.require(name)
    return pd.Series([""] * len(finder.table), dtype="str") if labels is None else labels


@dataclass(frozen=True)
class RowIndex:
    ids: pd.Series
    labels: pd.Series
    where: Callable[[int], str]
    """Names a row for a message."""
    finder: ColumnFinder | None = None
    """The table's or the manifest's columns."""
    folder: Path | None = None
    files: list[str] | None = None
    """Each row's image, relative to `folder`."""
    problems: Problems = field(default_factory=Problems)
    """Where to add what shows only once the files are opened."""
