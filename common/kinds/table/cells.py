"""From a table's text to rows of numbers, by the columns that the shared config lists."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.encoding import Column
from common.data.index import ColumnFinder
from common.data.names import NameIndex, fold, fold_column
from common.data.reading import Reading
from common.errors import InputError, count

MAX_TABLE_FEATURES = 20_000
_NOTABLE_SHARE = 0.05


def shared_columns(columns: Mapping[str, str | Sequence[str]]) -> tuple[Column, ...]:
    """Sort `data.columns` by name, so that their order in the config makes no difference. Texts are left out."""
    listed = tuple(
        Column(name=name, categories=None if isinstance(kind, str) else tuple(kind))
        for name, kind in sorted(columns.items(), key=lambda item: fold_column(item[0]))
        if kind != "text"
    )
    if sum(2 + len(column.categories or ()) for column in listed) > MAX_TABLE_FEATURES:
        raise InputError(
            f"data.columns makes more than {MAX_TABLE_FEATURES:,} features, which is the limit. Drop some."
        )
    for column in listed:
        if column.categories and len(set(map(fold, column.categories))) < len(column.categories):
            raise InputError(f"data.columns.{column.name} lists a category twice, letter case apart. Keep one.")
    return listed


def encode_table(finder: ColumnFinder, columns: Sequence[Column], reading: Reading, used: np.ndarray) -> np.ndarray:
    """Return (N, columns) float64: numbers with NaN for missing ones, and categories by their place.

    Only cells of the rows that are `used` can be at fault.
    """
    rows = np.zeros((len(finder.table), len(columns)))
    found = {column.name: cells for column in columns if (cells := finder.require(column.name)) is not None}
    numeric = [column.name for column in columns if column.categories is None and column.name in found]
    shown = {name: numbers.styles_shown(found[name][used]) for name in numeric}
    for place, column in enumerate(columns):
        if column.name not in found:
            continue
        cells = found[column.name].where(used, "")
        if column.categories is None:
            others = shown.values() if finder.table.separator else ()
            style = numbers.choose_style(shown[column.name], others) if reading.decimal == "auto" else reading.decimal
            rows[:, place] = _encode_numbers(finder, column.name, cells, style)
        else:
            rows[:, place] = _encode_categories(finder, column.name, cells, column.categories)
    return rows


def _encode_numbers(finder: ColumnFinder, name: str, cells: pd.Series, style: str | None) -> np.ndarray:
    table = finder.table
    if style is None and (row := numbers.first_ambiguous(cells, table.separator)) is not None:
        finder.problems.error(
            "ambiguous_number",
            f'{table.where(row)}: "{cells.iloc[row]}" in column "{name}" may have a decimal mark or a thousands '
            "mark. Say which the decimal mark is, with data.decimal=point or data.decimal=comma.",
        )
    values, wrong = numbers.parse_numbers(cells, style or ("comma" if table.separator == ";" else "point"))
    messages = (
        f'{table.where(row)}: "{cells.iloc[row][:60]}" in column "{name}" is not a finite number in the style of the '
        "others. Correct it, or empty the cell."
        for row in np.flatnonzero(wrong).tolist()
    )
    finder.problems.errors("not_a_number", messages, int(wrong.sum()))
    return values


def _encode_categories(finder: ColumnFinder, name: str, cells: pd.Series, categories: Sequence[str]) -> np.ndarray:
    other, missing, index = len(categories), len(categories) + 1, NameIndex(categories)
    codes, distinct = pd.factorize(cells)
    places = [index.find(text) for text in distinct]
    fallback = [missing if fold(text) in numbers.MISSING else other for text in distinct]
    encoded = np.array([each if place is None else place for place, each in zip(places, fallback, strict=True)])[codes]
    strangers = np.flatnonzero(encoded == other)
    if len(strangers) > _NOTABLE_SHARE * len(cells):
        finder.problems.warn(
            "unknown_category",
            f'{finder.table.source}: column "{name}" has {count(len(strangers), "cell")} with a category that the '
            f'config lacks, such as "{cells.iloc[strangers[0]][:60]}". They count as "other"; if they matter, add '
            f"them to data.columns.{name}.",
        )
    return encoded
