"""What one column holds, judged by its name and its cells."""

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.profile import FEWEST_ROWS_SHOWN, ColumnProfile
from common.errors import short_list
from common.kinds.table.categories import MAX_CATEGORIES, filled_cells, merged, shown_values, spellings
from common.kinds.table.dates import are_dates, is_no_date
from common.kinds.table.identifiers import CODE_NAME, spaced
from common.kinds.table.prose import prose_words

_SAMPLE_CELLS = 5000
_MOST_SLIPS = 0.1
"""A few slips do not make numbers into categories: `check` reports them instead."""
_FEW_VALUES = 12
_SURELY_MISSING = ("", "?", "n/a", "#n/a", "<na>", "nan", "null", "\\n")


def describe_column(name: str, cells: pd.Series, counted: pd.Series, notes: list[str]) -> ColumnProfile:
    """`counted` has the cells once for each person. `notes` may quote cells."""
    present = cells[~is_no_date(cells)]
    if present.empty:  # "none" alone is a category or a missing number, as the other sites' cells will tell
        return ColumnProfile(kind="empty", values=shown_values(filled_cells(counted).value_counts().to_dict()))
    if are_dates(present):
        return ColumnProfile(kind="date")
    sample = present.iloc[:: max(1, len(present) // _SAMPLE_CELLS)]
    is_number = numbers.are_numbers(sample)
    are_codes = is_number.mean() > 0.5 and _are_codes(spaced(name), sample, is_number)
    if is_number.mean() >= 1 - _MOST_SLIPS and not are_codes and not _are_grades(sample, is_number):
        if len(limits := present[present.str.match(numbers.LIMIT)]):
            notes.append(f'"{name}" has limits, such as "{limits.iloc[0][:30]}". Each counts as its number.')
        if not is_number.all():
            notes.append(
                f'"{name}" is taken as numbers, but also holds {_quoted(sample[~is_number])}. Correct or empty those '
                "cells, or list the column's categories in data.columns."
            )
        return ColumnProfile(kind="number")
    if words := prose_words(spaced(name), filled_cells(counted)):
        return ColumnProfile(kind="text", words=words)
    if not are_codes and _are_mostly_measures(sample, is_number):
        notes.append(
            f'"{name}" is not read as numbers, because of cells such as {_quoted(sample[~is_number])}. If it should '
            "be, correct or empty those, and make it `number` in data.columns."
        )
    return _describe_categories(name, cells, counted, are_codes, notes)


def _quoted(cells: pd.Series) -> str:
    return short_list((f'"{text[:30]}"' for text in cells.value_counts().index[:3]), 3)


def _repeat(cells: pd.Series) -> bool:
    counts = cells.value_counts()
    return bool(2 * counts[counts >= FEWEST_ROWS_SHOWN].sum() >= len(cells))


def _are_codes(words: str, sample: pd.Series, is_number: np.ndarray) -> bool:
    """Whether digits stand for kinds of things, as in 038.9, V45.1 or a postcode."""
    is_named = CODE_NAME.search(words) and not sample.str.match(r"-\d*\.|.*\.\d{4}").any()  # dx may be a distance
    if is_named or sample[~is_number].str.fullmatch(r"[A-Z]\d{2,}(\.\d+)?").sum() > 1:
        return True
    if not sample.str.match(r"0\d").any():
        return False
    # Leading zeros also pad measurements. Those fill their range, or seldom repeat.
    values = np.unique(numbers.parse_numbers(sample[is_number], "point")[0])
    if len(values) > _FEW_VALUES and np.ptp(values) < 2 * len(values):
        return False
    return _repeat(sample) or bool(sample.str.fullmatch(r"\d{5,}").all())


def _are_grades(sample: pd.Series, is_number: np.ndarray) -> bool:
    """Whether a few numbers stand beside a word or a limit that is as much a value: 0, 1, 2 and "3+" or ">2"."""
    others = sample[~is_number | np.asarray(sample.str.match(numbers.LIMIT))]
    return (
        not others.empty and sample.nunique() <= _FEW_VALUES and _repeat(others) and _repeat(sample.drop(others.index))
    )


def _are_mostly_measures(sample: pd.Series, is_number: np.ndarray) -> bool:
    """Whether many different values are numbers, with or without a unit, and some cells are none."""
    distinct = pd.Series(sample.unique())
    measures = distinct.str.fullmatch(r"\W{0,2}\d[\d.,]* ?\D{0,8}").sum()
    return not is_number.all() and measures > max(_FEW_VALUES / 2, len(distinct) / 2)


def _describe_categories(
    name: str, cells: pd.Series, counted: pd.Series, are_codes: bool, notes: list[str]
) -> ColumnProfile:
    filled = filled_cells(counted)
    counts = filled.value_counts().head(4 * MAX_CATEGORIES).to_dict()
    shown = shown_values(counts)
    if 2 * sum(shown.values()) < len(filled):
        return ColumnProfile(kind="text", are_codes=are_codes)
    if alike := merged(spellings(filled_cells(cells).value_counts().head(4 * MAX_CATEGORIES).to_dict())):
        notes.append(
            f'"{name}" has spellings that are merged into one category: {short_list(alike)}. To keep them apart, list '
            "each in data.columns."
        )
    blanks = counted.drop(filled.index)
    if len(blanks := blanks[~blanks.str.lower().isin(_SURELY_MISSING)]):
        notes.append(f'In "{name}", {_quoted(blanks)} counts as missing. If it is a category, list it in data.columns.')
    hidden = len(filled) - sum(shown.values())
    return ColumnProfile(kind="category", values=shown, rows_with_hidden_values=hidden, are_codes=are_codes)
