"""Profiling a table: which columns are its id, label and people, and what the others hold."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.index import LABEL_NAMES
from common.data.names import fold_column, same_label
from common.data.profile import FEWEST_ROWS_SHOWN, ColumnProfile, Profile, count_labels, named_column, site_name
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError, short_list
from common.kinds.table.column_kinds import describe_column
from common.kinds.table.dates import are_dates, parse_dates
from common.kinds.table.identifiers import ID_NAME, PERSON_NAME, is_identifier, spaced
from common.kinds.table.marks import WrittenNumbers, decimal_marks
from common.kinds.table.measurements import measurements
from common.kinds.table.people import find_people, is_personal, once_for_each, people_of
from common.kinds.table.prose import prose_words
from common.kinds.table.raters import other_labels

_TOO_MANY_FOR_CHANCE = 50
"""In fewer rows, a count or a measurement may happen to rise as row numbers do."""
_NUMBER = ColumnProfile(kind="number")


def profile_table(path: Path, table: Table | None, reading: Reading) -> Profile:
    if not table:
        raise InputError(f"{path} has a header and no rows. Give the file with the data.")
    label, group = named_column(table, reading.label, "--label"), named_column(table, reading.group, "--group")
    id_column = named_column(table, reading.id, "--id") or _guess_id(table, _others(table, label, group))
    label = label or _guess_label(table, _others(table, id_column, group))
    features = _others(table, label, id_column)
    measured = measurements(table)
    personal = find_people(table, features, measured)
    keys = list(dict.fromkeys(filter(None, [group, *personal[:1]])))
    people = [people_of(table.cells[key]) for key in keys]
    raters, doubted = other_labels(table, label, [name for name in features if name not in (*keys, *personal)])
    columns: dict[str, ColumnProfile] = {}
    notes: list[str] = []
    for name in features:
        if name in measured and name not in (*raters, *keys, *personal):
            columns[name] = _NUMBER
            continue
        cells = table.cells[name]
        may_count_rows = len(features) > 1 and (name == table.cells.columns[0] or len(table) >= _TOO_MANY_FOR_CHANCE)
        if name in raters:
            columns[name] = ColumnProfile(kind="labels")
        elif name in (*keys, *personal) or (is_identifier(name, cells, may_count_rows) and not _is_prose(name, cells)):
            columns[name] = ColumnProfile(kind="identifier")
        else:
            columns[name] = describe_column(name, cells, once_for_each(people, cells), notes)
            if columns[name].kind == "date" and people and is_personal(cells, people[-1]):
                columns[name] = ColumnProfile(kind="identifier")
    if doubted:
        notes.append(
            f"The label mostly equals {short_list(doubted)}. If that is another rater's, take it out of data.columns."
        )
    return Profile(
        site=site_name(path),
        kind="table",
        rows=len(table),
        label_column=label,
        id_column=id_column,
        group_column=next(iter(keys), None),
        labels=count_labels(table.cells[label], f'{path}: column "{label}"'),
        rare_labels=_rare_labels(table.cells[label], people),
        columns=_with_reading(table, columns, reading),
        notes=[f"{path.name}: {note}" for note in notes],
    )


def _others(table: Table, *taken: str | None) -> list[str]:
    return [str(name) for name in table.cells.columns if name not in taken]


def _is_prose(name: str, cells: pd.Series) -> bool:
    return bool(prose_words(spaced(name), cells[~numbers.is_missing(cells)]))


def _rare_labels(cells: pd.Series, people: list[np.ndarray]) -> list[str]:
    if not people:
        return []
    values = cells.map({text: str(same_label(text)) for text in cells.unique()})
    holders = once_for_each(people, values).value_counts()
    return cells[values.map(holders).fillna(0) < FEWEST_ROWS_SHOWN].unique().tolist()


def _guess_id(table: Table, names: list[str]) -> str | None:
    """Prefer a column named like an id. One with a few gaps counts, so that they get reported."""
    names = [name for name in names if name not in table.plain or ID_NAME.fullmatch(spaced(name))]
    filled = {name: cells[cells != ""] for name in names if len(cells := table.cells[name])}
    unique = [name for name, cells in filled.items() if len(cells) >= 0.95 * len(table) - 1 and cells.is_unique]
    named = sorted((name for name in unique if ID_NAME.fullmatch(spaced(name))), key=lambda name: (len(name), name))
    codes = (
        name
        for name in sorted(unique)
        if len(cells := filled[name]) == len(table) >= 20 and not cells.str.contains(" ").any()
        if not are_dates(cells) and (numbers.are_numbers(cells).mean() < 0.5 or _are_padded(cells))
    )
    return next((name for each in (named, codes) for name in each if not _is_prose(name, filled[name])), None)


def _are_padded(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\d+").all() and cells.str.match(r"0\d").any())


def _guess_label(table: Table, names: list[str]) -> str:
    usual = [name for wanted in LABEL_NAMES for name in names if fold_column(name) == wanted]
    distinct = {name: table.cells[name].nunique() for name in reversed(names)}
    few = [name for name, values in distinct.items() if 2 <= values <= max(2, min(100, len(table) // 3))]
    few += [name for name, values in distinct.items() if values == 1]  # a site may hold one class
    for name in usual:
        if name in few or not _is_prose(name, table.cells[name]):
            return name
    for name in few:
        cells = table.cells[name]
        if _is_prose(name, cells) or are_dates(cells):
            continue
        is_named = PERSON_NAME.fullmatch(spaced(name)) or ID_NAME.fullmatch(spaced(name))
        # Numbered classes in a sorted file look just like numbered people.
        if not find_people(table, [name]) or (not is_named and cells.str.len().max() <= 2):
            return name
        if not (is_named and cells.str.contains(r"\d").any()):
            raise InputError(
                f'{table.source}: "{name}" may hold the labels, or people with several rows each. Name the label\'s '
                "column with --label."
            )
    raise InputError(f"No column of {table.source} looks like a label. Name it with --label.")


def _with_reading(table: Table, columns: dict[str, ColumnProfile], reading: Reading) -> dict[str, ColumnProfile]:
    """Add how this file's numbers and dates are read, where there are two ways to read them."""
    everywhere = np.ones(len(table), bool)
    written = {name: WrittenNumbers(table, name, everywhere) for name, each in columns.items() if each.kind == "number"}
    found: dict[str, dict[str, Any]] = {}
    for name, mark in decimal_marks(written.values(), table.separator, reading.decimal).items():
        if written[name].ambiguous().any():
            found[name] = {
                "decimal": mark.style if mark.unsettled is None else "open",
                "needs_decimal": bool(written[name].doubtful().any()),
            }
    for name in [name for name, column in columns.items() if column.kind == "date"]:
        dates = parse_dates(table.cells[name])
        if dates.proved_order() or dates.ambiguous().any():
            found[name] = {"date_order": dates.order(reading.date_order) or "open"}
    return {name: column.model_copy(update=found.get(name)) for name, column in columns.items()}
