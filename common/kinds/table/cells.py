"""From a table's text to rows of numbers, by the columns that the shared config lists."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.encoding import Column
from common.data.index import ColumnFinder
from common.data.names import NameIndex, fold, fold_column, tidy
from common.data.reading import Reading
from common.errors import InputError, count, short_list
from common.kinds.table.categories import merged
from common.kinds.table.dates import ORDERS, is_no_date, parse_dates
from common.kinds.table.marks import Mark, WrittenNumbers, decimal_marks

MAX_TABLE_FEATURES = 20_000
NOTABLE_SHARE = 0.05
"""More cells with unlisted categories than this are worth a warning whenever the file is read."""


def shared_columns(columns: Mapping[str, str | Sequence[str]]) -> tuple[Column, ...]:
    """Sort `data.columns` by name, so that their order in the config makes no difference. Texts are left out."""
    listed = tuple(
        Column(name=name, categories=None if isinstance(kind, str) else tuple(kind), is_date=kind == "date")
        for name, kind in sorted(columns.items(), key=lambda item: fold_column(item[0]))
        if kind != "text"
    )
    if sum(2 + len(column.categories or ()) for column in listed) > MAX_TABLE_FEATURES:
        raise InputError(
            f"data.columns makes more than {MAX_TABLE_FEATURES:,} features, which is the limit. Drop some."
        )
    for column in listed:
        if column.categories and len(set(map(tidy, column.categories))) < len(column.categories):
            raise InputError(f"data.columns.{column.name} lists a category twice. Keep one.")
    return listed


def encode_table(finder: ColumnFinder, columns: Sequence[Column], reading: Reading, used: np.ndarray) -> np.ndarray:
    """Return (N, columns) float64: numbers and dates with NaN for missing ones, and categories by their place.

    Only cells of the rows that are `used` can be at fault.
    """
    table = finder.table
    rows = np.zeros((len(table), len(columns)))
    own = {each.name: name for each in columns if (name := finder.require_name(each.name)) is not None}
    numeric = [each.name for each in columns if each.categories is None and not each.is_date and each.name in own]
    written = {name: WrittenNumbers(table, own[name], used) for name in numeric}
    marks = decimal_marks(written.values(), table.separator, reading.decimal)
    for place, column in enumerate(columns):
        if (name := own.get(column.name)) is None:
            continue
        plain = written[column.name].plain if column.name in written else None
        if plain and marks[name] == Mark(plain.style or marks[name].style):
            rows[:, place] = plain.values
            continue
        cells = table.cells[name].where(used, "")
        if column.categories is not None:
            rows[:, place] = _encode_categories(finder, column.name, cells, column.categories)
        elif column.is_date:
            rows[:, place] = _encode_dates(finder, column.name, cells, reading.date_order)
        else:
            rows[:, place] = _encode_numbers(finder, column.name, cells, marks[name], reading.decimal)
    return rows


def category_places(texts: Sequence[str], categories: Sequence[str]) -> np.ndarray:
    """After the listed categories come "other" and "missing"."""
    places = map(NameIndex(categories).find, texts)
    unlisted = [len(categories) + (fold(text) in numbers.MISSING) for text in texts]
    return np.array([each if place is None else place for place, each in zip(places, unlisted, strict=True)], int)


def _cell(finder: ColumnFinder, name: str, cells: pd.Series, row: int) -> str:
    return f'{finder.table.where(row)}: "{cells.iloc[row][:60]}" in column "{name}"'


def _refuse(finder: ColumnFinder, name: str, cells: pd.Series, wrong: np.ndarray, kind: str, fault: str) -> None:
    messages = (f"{_cell(finder, name, cells, row)} {fault}" for row in np.flatnonzero(wrong).tolist())
    finder.problems.errors(kind, messages, int(wrong.sum()))


def _encode_numbers(finder: ColumnFinder, name: str, cells: pd.Series, mark: Mark, setting: str) -> np.ndarray:
    if mark.unsettled is not None:
        remedy = (
            "Say which the decimal mark is, with data.decimal=point or data.decimal=comma."
            if setting == "auto"
            else f"Other cells have a decimal {mark.style}, against data.decimal={setting}. Change one or the other."
        )
        finder.problems.error(
            "ambiguous_number",
            f"{_cell(finder, name, cells, mark.unsettled)} may have a decimal mark or a thousands mark. {remedy}",
        )
    values, wrong = numbers.parse_numbers(cells, mark.style)
    if mark.style != "point" and (typed := finder.table.typed_cells(str(cells.name))).any():
        values[typed], wrong[typed] = numbers.parse_numbers(cells[typed], "point")
    fault = (
        "is not a finite number in the style of the others. Correct it, empty the cell, or list the column's "
        f"categories in data.columns.{name}."
    )
    _refuse(finder, name, cells, wrong, "not_a_number", fault)
    if len(signs := numbers.currencies(cells[~wrong])) > 1:
        finder.problems.warn(
            "mixed_currencies",
            f'{finder.table.source}: column "{name}" has amounts in {short_list(signs)}. Only their numbers are read, '
            "so convert them to one currency.",
        )
    return values


def _encode_dates(finder: ColumnFinder, name: str, cells: pd.Series, setting: str) -> np.ndarray:
    dates = parse_dates(cells)
    if (order := dates.order(setting)) is None:
        finder.problems.error(
            "ambiguous_date",
            f"{_cell(finder, name, cells, int(dates.ambiguous().argmax()))} may start with the day or the month. Say "
            "which, with data.date_order=day_first or data.date_order=month_first.",
        )
    elif setting in ORDERS and order != setting and dates.ambiguous().any():
        proof = int((np.isnan(getattr(dates, setting)) & dates.readable()).argmax())
        finder.problems.warn(
            "other_date_order",
            f"{_cell(finder, name, cells, proof)} does not fit data.date_order={setting}, so the whole column is read "
            f"as {order}. If that cell is a slip, correct it.",
        )
    values = dates.month_first if order == "month_first" else dates.day_first
    fault = "is not a date or time in the style of the others. Write it as 2024-01-31 14:30, or empty the cell."
    _refuse(finder, name, cells, np.isnan(values) & ~is_no_date(cells), "not_a_date", fault)
    return values


def _encode_categories(finder: ColumnFinder, name: str, cells: pd.Series, categories: Sequence[str]) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    places = category_places(distinct.tolist(), categories)
    encoded, other = places[codes], len(categories)
    strangers = np.flatnonzero(encoded == other)
    if len(strangers) > NOTABLE_SHARE * len(cells):
        finder.problems.warn(
            "unknown_category",
            f'{finder.table.source}: column "{name}" has {count(len(strangers), "cell")} with a category that the '
            f'config lacks, such as "{cells.iloc[strangers[0]][:60]}". They count as "other"; if they matter, add '
            f"them to data.columns.{name}.",
        )
    listed = pd.Series(distinct[places < other], places[places < other]).map(tidy).drop_duplicates()
    if spellings := merged(texts.tolist() for _, texts in listed[listed.index.duplicated(keep=False)].groupby(level=0)):
        finder.problems.warn(
            "merged_category",
            f'{finder.table.source}: column "{name}" has spellings that count as one category: '
            f"{short_list(spellings)}. To keep them apart, list each in data.columns.{name}.",
        )
    return encoded
