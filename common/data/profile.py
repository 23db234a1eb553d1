"""A profile of a site's data: enough to draft the shared config, and nothing about single rows."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from common.data import numbers
from common.data.names import MAX_CLASSES, fold, fold_column, same_label
from common.data.table_files import Table
from common.errors import InputError, suggest
from common.sections import Section
from common.settings import DateOrder, Decimal

FEWEST_ROWS_SHOWN = 5
"""A value that fewer people have could point to a person, so a profile only counts such rows."""
_GENERIC_STEMS = ("labels", "manifest", "data", "train", "images")


class ColumnProfile(Section):
    kind: Literal["number", "date", "category", "text", "identifier", "labels", "empty"]
    values: dict[str, int] = {}
    words: int = 0
    """How long prose typically is. Without it, "text" is whatever fits no other kind, and is left out."""
    rows_with_hidden_values: int = 0
    are_codes: bool = False
    """Whether the categories are mostly digits, which another site may have taken for numbers."""
    decimal: Literal["point", "comma", "open"] | None = None
    """How cells such as 1,234 are read, if there are any."""
    needs_decimal: bool = False
    """Whether one of them, alone in a file, would be refused."""
    date_order: Literal["day_first", "month_first", "open"] | None = None
    """How dates such as 01/02/2024 are read, if there are any."""


class Profile(Section):
    site: str
    kind: str
    rows: int
    label_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    labels: dict[str, int]
    blank_labels: dict[str, int] = {}
    """The spellings that usually mean no label, such as n/a."""
    rows_with_hidden_labels: int = 0
    encoding: str | None = None
    decimal: Decimal = "auto"
    date_order: DateOrder = "auto"
    image_size: int | None = None
    """The longer side of a typical image."""
    pixel_ranges: list[tuple[float, float]] = []
    """The rounded range of the values in each sort of image that has more than 8 bits."""
    columns: dict[str, ColumnProfile] = {}
    rare_labels: list[str] = Field([], exclude=True)
    """The labels that too few people have, however many rows they have."""
    notes: list[str] = Field([], exclude=True)
    """What a person at the site should look at. They may quote cells, so a profile's file never holds them."""


@dataclass
class Draft:
    data: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What a person should look at."""
    warnings: list[str] = field(default_factory=list)
    """Where the draft does not explain the data."""


def site_name(path: Path, generic: bool = False) -> str:
    """Name a site after its folder or file. With `generic`, a name such as labels.csv gives way to its folder's."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow a link to another name)
    name = path.name if path.is_dir() else path.stem
    if generic and name.lower() in _GENERIC_STEMS:
        name = path.parent.name
    return re.sub(r"[^\w-]+", "_", name).strip("-")[:64] or "site"


def named_column(table: Table, name: str | None, option: str) -> str | None:
    if name is None:
        return None
    present = {fold_column(each): str(each) for each in table.cells.columns}
    if fold_column(name) not in present:
        raise InputError(f'{table.source} has no column "{name}" ({option}). {suggest(name, present.values())}')
    return present[fold_column(name)]


def count_labels(cells: pd.Series, where: str) -> dict[str, int]:
    """Count each spelling. Which are one class, and which mean no label, is settled by `finish_profile`."""
    counts = {str(text): int(rows) for text, rows in cells[cells != ""].value_counts().head(4 * MAX_CLASSES).items()}
    if len({same_label(text) for text in counts if fold(text) not in numbers.MISSING}) > MAX_CLASSES:
        raise InputError(f"{where} has {cells.nunique():,} labels, and the limit is {MAX_CLASSES:,}. Check --label.")
    return counts
