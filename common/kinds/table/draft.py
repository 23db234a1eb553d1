"""Drafting the shared columns from the sites' profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

from common.data.names import fold, fold_column
from common.data.profile import FEWEST_ROWS_SHOWN, ColumnProfile, Draft, Profile
from common.errors import InputError, short_list
from common.kinds.table.categories import merged, shared_spellings

_LEFT_OUT = {
    "labels": "class names, as other raters' labels do. If new rows will have it too, add it to data.columns",
    "identifier": "an identifier or row numbers. If it ties rows together, as a patient does, name it in data.group. "
    "If it is a feature, add it to data.columns",
    "text": f"neither prose nor categories that {FEWEST_ROWS_SHOWN} people share, as with names or rare codes. "
    "If it is text, add it to data.columns as `text`",
    "empty": "no values",
}


def draft_columns(sites: Sequence[Profile], draft: Draft) -> dict[str, Any]:
    """Return `data.columns`, and add to the draft how numbers and dates are to be read."""
    by_site = {site.site: {fold_column(name): column for name, column in site.columns.items()} for site in sites}
    names = {fold_column(name): name for site in reversed(sites) for name in site.columns}
    groups = {fold_column(site.group_column): site.group_column for site in sites if site.group_column}
    for name in groups.values():
        draft.notes.append(f'"{name}" ties rows together, as a patient does. So it is left out of the features.')
    features: dict[str, Any] = {}
    kept: list[tuple[str, ColumnProfile]] = []
    only_text = _only_text(list(by_site.values()))
    for key, name in sorted(names.items()):
        columns = {site: own[key] for site, own in by_site.items() if key in own}
        if key in groups:
            continue
        if lacking := [site for site in by_site if site not in columns]:
            draft.notes.append(
                f'"{name}" is left out, as {short_list(lacking)} lacks it. If it has another name there, add it to '
                "data.columns and map it in data.column_names."
            )
        elif key == only_text:
            features[name] = "text"
            draft.notes.append(
                f'"{name}" does not look like prose, but is taken as text, as nothing else is a feature.'
            )
        elif (kind := _merge_column(name, columns, draft.notes)) is not None:
            features[name] = kind
            kept += [(name, column) for column in columns.values()]
    if not features:
        reasons = "".join(f" {note}" for note in draft.notes[-3:] if "left out" in note)
        raise InputError(
            "The sites share no column of numbers, dates, categories or text. Check that they name their columns "
            f"alike. If the table lists files, give their folder.{reasons}"
        )
    if rare := dict.fromkeys(name for name, each in kept if each.rows_with_hidden_values and features[name] != "text"):
        draft.notes.append(
            f"In {short_list(rare, 12)}, a category is listed only if {FEWEST_ROWS_SHOWN} people at one site have it. "
            'Rarer ones count as "other".'
        )
    _draft_reading([column for _, column in kept], draft)
    return features


def _only_text(sites: Sequence[Mapping[str, ColumnProfile]]) -> str | None:
    """Return the one column that there is to learn from, if it fits no kind. Titles and keywords look like names."""
    left = [
        (key, each) for own in sites for key, each in own.items() if each.kind in ("number", "date", "category", "text")
    ]
    fit_no_kind = all(each.kind == "text" and not (each.words or each.are_codes) for _, each in left)
    return left[0][0] if fit_no_kind and len(dict(left)) == 1 and len(left) == len(sites) else None


def _merge_column(name: str, by_site: Mapping[str, ColumnProfile], notes: list[str]) -> str | list[str] | None:
    columns = by_site.values()
    kinds = {column.kind for column in columns}
    are_codes = any(column.are_codes for column in columns)
    if not kinds & {"labels", "identifier"}:
        for kind in ("date", "number"):
            if kind in kinds and not are_codes:
                if kinds - {kind, "empty"}:
                    notes.append(
                        f'"{name}" is taken as {kind}s, though some sites have other text in it. Run `fedlnl check`.'
                    )
                return kind
        if any(column.words for column in columns):
            return "text"
        if "category" in kinds:
            return _merge_categories(name, by_site, notes)
    notes.append(f'"{name}" is left out, as it holds {next(_LEFT_OUT[kind] for kind in _LEFT_OUT if kind in kinds)}.')
    return None


def _merge_categories(name: str, by_site: Mapping[str, ColumnProfile], notes: list[str]) -> list[str]:
    groups = shared_spellings([column.values for column in by_site.values()])
    if alike := merged(groups):
        notes.append(f'The sites spell categories of "{name}" differently, and they are merged: {short_list(alike)}.')
    if silent := [site for site, column in by_site.items() if column.kind not in ("category", "empty")]:
        notes.append(
            f'"{name}" is taken as categories, and {short_list(silent)} listed none. `fedlnl check` there tells how '
            'many count as "other".'
        )
    return sorted((group[0] for group in groups), key=lambda text: (fold(text), text))


def _draft_reading(columns: Sequence[ColumnProfile], draft: Draft) -> None:
    """Write down what all sites' files prove. The model keeps it, for files too short to prove anything."""
    marks = {column.decimal for column in columns} - {None}
    orders = {column.date_order for column in columns} - {None}
    if len(marks) == 1 and "open" not in marks and any(column.needs_decimal for column in columns):
        draft.data.setdefault("decimal", marks.pop())
    elif "open" in marks:
        draft.notes.append("A file leaves open what numbers such as 1,234 mean. Set data.decimal to point or comma.")
    if len(orders) == 1 and "open" not in orders:
        draft.data.setdefault("date_order", orders.pop())
    elif "open" in orders:
        draft.notes.append(
            "A file leaves open what dates such as 01/02/2024 mean. Set data.date_order to day_first or month_first."
        )
