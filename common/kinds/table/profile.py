"""Profiling a table, and drafting the shared columns from the sites' profiles."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from common.data import numbers
from common.data.index import LABEL_NAMES
from common.data.names import fold, fold_column
from common.data.profile import (
    FEWEST_ROWS_SHOWN,
    ColumnProfile,
    Draft,
    Profile,
    add_counts,
    count_labels,
    count_values,
    named_column,
    site_name,
)
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError, short_list
from common.kinds.table.prose import prose_words

MAX_CATEGORIES = 500
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*|record|key|index|row|unnamed: 0|column 1")
_LEFT_OUT = {
    "text": "too many different values for categories, and no prose",
    "identifier": "an identifier",
    "empty": "no values",
}


def profile_table(path: Path, table: Table | None, reading: Reading) -> Profile:
    if not table:
        raise InputError(f"{path} has a header and no rows. Give the file with the data.")
    id_column = named_column(table, reading.id, "--id") or _guess_id(table, reading.label)
    label = named_column(table, reading.label, "--label") or _guess_label(table, id_column)
    features = [str(name) for name in table.cells.columns if name not in (label, id_column)]
    return Profile(
        site=site_name(path),
        kind="table",
        rows=len(table),
        label_column=label,
        id_column=id_column,
        labels=count_labels(table.cells[label], f'{path}: column "{label}"'),
        columns={name: _describe_column(name, table.cells[name]) for name in features},
    )


def _spaced(name: str) -> str:
    return fold_column(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name))


def _words(name: str, cells: pd.Series) -> int:
    return prose_words(_spaced(name), cells[~numbers.is_missing(cells)])


def _guess_id(table: Table, label: str | None) -> str | None:
    """Prefer a column named like an id. One that is nearly unique counts, so that its repeats get reported."""
    unique = [
        str(name)
        for name, cells in table.cells.items()
        if fold_column(str(name)) != fold_column(label or "") and cells.nunique() >= 0.95 * len(cells) - 1
        if not _words(str(name), cells)
    ]
    named = sorted((name for name in unique if _ID_NAME.fullmatch(_spaced(name))), key=lambda name: (len(name), name))
    codes = [
        name
        for name in unique
        if table.cells[name].is_unique and _kind_of(table.cells[name]) != "number" and len(table) >= 20
        if not table.cells[name].str.contains(" ").any()
    ]
    return next(iter(named + sorted(codes)), None)


def _guess_label(table: Table, id_column: str | None) -> str:
    names = [str(name) for name in table.cells.columns if name != id_column]
    usual = [name for wanted in LABEL_NAMES for name in names if fold_column(name) == wanted]
    distinct = {name: table.cells[name].nunique() for name in reversed(names)}
    few = [name for name, values in distinct.items() if 2 <= values <= max(2, min(100, len(table) // 3))]
    few += [name for name, values in distinct.items() if values == 1]  # a site may hold one class
    usual = [name for name in usual if name in few or not _words(name, table.cells[name])]
    few = [name for name in few if not _words(name, table.cells[name])]
    if not usual + few:
        raise InputError(f"No column of {table.source} looks like a label. Name it with --label.")
    return (usual + few)[0]


def _kind_of(cells: pd.Series) -> str:
    present = cells[~numbers.is_missing(cells)]
    if present.empty:
        return "empty"
    if present.str.fullmatch(r"0\d+").any() and present.str.fullmatch(r"\d+").all():
        return "category"  # codes, such as postcodes
    # A few slips do not make a column of numbers into categories: `check` reports them instead.
    sample = present.iloc[:: max(1, len(present) // 5000)]
    wrong = min(numbers.parse_numbers(sample, style)[1].mean() for style in ("point", "comma"))
    return "number" if wrong <= 0.1 else "category"


def _describe_column(name: str, cells: pd.Series) -> ColumnProfile:
    if words := _words(name, cells):
        return ColumnProfile(kind="text", words=words)
    if _ID_NAME.fullmatch(_spaced(name)):
        return ColumnProfile(kind="identifier")
    kind = _kind_of(cells)
    if kind != "category":
        return ColumnProfile(kind="number" if kind == "number" else "empty")
    counts = cells[~numbers.is_missing(cells)].value_counts()
    frequent = count_values(counts.head(4 * MAX_CATEGORIES).to_dict())
    most = sorted(frequent, key=lambda value: -frequent[value])[:MAX_CATEGORIES]
    shown = {value: rows for value, rows in frequent.items() if rows >= FEWEST_ROWS_SHOWN and value in most}
    return (
        ColumnProfile(kind="category", values=shown)
        if 2 * sum(shown.values()) >= counts.sum()
        else ColumnProfile(kind="text")
    )


def draft_columns(sites: Sequence[Profile], draft: Draft) -> dict[str, Any]:
    by_site = [{fold_column(name): column for name, column in site.columns.items()} for site in sites]
    names = {fold_column(name): name for site in reversed(sites) for name in site.columns}
    features: dict[str, Any] = {}
    for key, name in sorted(names.items()):
        if lacking := [site.site for site, columns in zip(sites, by_site, strict=True) if key not in columns]:
            draft.notes.append(
                f'"{name}" is left out, as {short_list(lacking)} lacks it. If it has another name there, add it to '
                "data.columns and map it in data.column_names."
            )
        elif (kind := _merge_column(name, [columns[key] for columns in by_site], draft.notes)) is not None:
            features[name] = kind
    if not features:
        raise InputError(
            "The sites share no column of numbers, categories or text. Check that they name their columns alike."
        )
    return features


def _merge_column(name: str, columns: Sequence[ColumnProfile], notes: list[str]) -> str | list[str] | None:
    kinds = {column.kind for column in columns}
    if "number" in kinds:
        if kinds & {"category", "text"}:
            notes.append(f'"{name}" is taken as numbers, though some sites have other text in it. Run `fedlnl check`.')
        return "number"
    if any(column.words for column in columns):
        return "text"
    if "category" in kinds:
        return sorted(add_counts(column.values for column in columns), key=fold)
    kind = min(kinds - {"empty"}, default="empty")
    hint = " If it ties rows together, as a patient does, name it in data.group." if kind == "identifier" else ""
    notes.append(f'"{name}" is left out, as it holds {_LEFT_OUT[kind]}.{hint}')
    return None
