"""Finding the people who have several rows each, so that they are counted once and never named."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.profile import FEWEST_ROWS_SHOWN
from common.data.table_files import Table
from common.kinds.table.dates import are_dates, parse_dates
from common.kinds.table.identifiers import (
    CODE_NAME,
    FULL_NAME,
    ID_NAME,
    MEASURE_NAME,
    PERSON_NAME,
    RATER_NAME,
    are_many,
    look_personal,
    spaced,
    whole_numbers,
)
from common.kinds.table.prose import are_addresses, prose_words

_MOST_ROWS_EACH = 50
"""With more, a value is rather a shop or a ward, unless the column's name says that it is a person."""
_MOST_TRAITS_TRIED = 50
_BIRTH_NAME = re.compile(r"birth|\bdob\b|\bborn\b|geb(urt|oorte|\b)|naissance|nacimiento|nasci|生年月日|出生")
_RANGE = r"\W*[\d,.]+\w? ?(-|–|to) ?\W*[\d,.]+\w?"


class Sign(IntEnum):
    """Why a column seems to hold people. The column with the highest sign makes the best group."""

    BIRTHDAYS = 1
    TRAITS = 2
    FORM = 3
    ID_NAME = 4
    PERSON_NAME = 5


def find_people(table: Table, names: Sequence[str], measured: Collection[str] = ()) -> list[str]:
    """Return the columns whose values repeat because a person has several rows, the likeliest first.

    The `measured` ones show no people by themselves.
    """
    repeating = _repeating(table, [name for name in names if name not in measured])
    others = cache(lambda: {name: pd.factorize(table.cells[name])[0] for name in names[:_MOST_TRAITS_TRIED]})
    signs = {name: sign for name, present in repeating.items() if (sign := _sign(name, present, others))}
    if not signs:
        return []
    repeating |= _repeating(table, [name for name in names if name in measured and table.plain[name].is_whole])
    known = repeating[max(signs, key=signs.__getitem__)]
    signs |= {name: Sign.FORM for name in repeating.keys() - signs.keys() if _numbers_them(repeating[name], known)}
    ranked = sorted(signs, key=lambda name: (-signs[name], -repeating[name].nunique(), name))
    # Once the people are known, traits prove nothing more: they go with a height too.
    return [name for name in ranked if signs[name] != Sign.TRAITS or name == ranked[0]]


def _repeating(table: Table, names: Sequence[str]) -> dict[str, pd.Series]:
    filled = ((name, table.cells[name][~numbers.is_missing(table.cells[name])]) for name in names)
    return {name: present for name, present in filled if FEWEST_ROWS_SHOWN <= present.nunique() < len(present)}


def people_of(cells: pd.Series) -> np.ndarray:
    """Number each row's person. A row without one stands alone."""
    return np.where(numbers.is_missing(cells), -1 - np.arange(len(cells)), pd.factorize(cells.str.lower())[0])


def once_for_each(people: Sequence[np.ndarray], cells: pd.Series) -> pd.Series:
    """Keep one row for each person who has a value, so that counts are of people."""
    for each in people:
        cells = cells[~pd.DataFrame({"person": each[cells.index], "value": cells.str.lower()}).duplicated()]
    return cells


def is_personal(cells: pd.Series, people: np.ndarray) -> bool:
    """Whether a value stays the same over each person's rows, as a birth date does."""
    present = cells[~numbers.is_missing(cells)]
    holders = len(np.unique(people[present.index]))
    return len(present) >= 1.5 * holders and len(once_for_each([people], present)) <= 1.1 * holders


def _sign(name: str, present: pd.Series, others: Callable[[], dict[str, np.ndarray]]) -> Sign | None:
    """`others` gives the columns that may hold traits, with each value as a number."""
    words, (codes, values) = spaced(name), pd.factorize(present)
    distinct, rows_each = pd.Series(values), np.bincount(codes)
    if not are_many(present):
        return _sign_of_a_few(words, distinct) if 2 <= rows_each.mean() <= _MOST_ROWS_EACH else None
    if PERSON_NAME.fullmatch(words):  # but a subject may be a message's, which is longer than a name
        return Sign.PERSON_NAME if prose_words(words, present) < 3 else None
    if rows_each.mean() > _MOST_ROWS_EACH or RATER_NAME.fullmatch(words):
        return None
    if ID_NAME.fullmatch(words):
        return Sign.ID_NAME
    if (rows_each == 1).sum() > len(present) / 3 or CODE_NAME.search(words) or MEASURE_NAME.search(words):
        return None
    if are_dates(distinct):
        return Sign.BIRTHDAYS if _BIRTH_NAME.search(words) or _are_birthdays(distinct) else None
    is_together = bool((np.diff(codes) >= 0).all())
    if (whole := whole_numbers(distinct)) is not None:
        if _are_serial_numbers(whole, rows_each, is_together):
            return Sign.FORM
        if not (is_together or _is_dense(whole) or whole.min() >= 1000):  # a car's power settles its doors too
            return None
    elif numbers.are_numbers(distinct).mean() > 0.5 or prose_words(words, present):
        return None
    elif _are_serial_codes(distinct) or are_addresses(words, distinct):
        return Sign.FORM
    places, rows = (
        np.argsort(np.argsort(values.to_numpy() if whole is None else whole))[codes],
        present.index.to_numpy(),
    )
    traits = sum(_is_trait(places, each[rows]) for other, each in others().items() if other != name)
    # A town settles its region and its size too, so plain words need more than numbers, codes and full names do.
    is_plain = not distinct.str.contains(rf"\d|{FULL_NAME}").all()
    return Sign.TRAITS if (traits and is_together) or (traits > 1 and not is_plain) else None


def _sign_of_a_few(words: str, distinct: pd.Series) -> Sign | None:
    """A small site's people are as few as categories, and one may have most rows. Only plain signs count then."""
    if PERSON_NAME.fullmatch(words) and look_personal(words, distinct):
        return Sign.PERSON_NAME
    if _BIRTH_NAME.search(words) and are_dates(distinct):
        return Sign.BIRTHDAYS
    # FY2024 is a year.
    is_serial = distinct.str.fullmatch(r"[A-Za-z]{1,4}[-_]?(?!(?:19|20)\d\d$)\d{4,}").all() and _are_serial_codes(
        distinct
    )
    return Sign.FORM if is_serial and not CODE_NAME.search(words) and not MEASURE_NAME.search(words) else None


def _are_birthdays(distinct: pd.Series) -> bool:
    """Days of business that many rows share lie close together, or at regular steps. Birthdays are scattered."""
    dates = parse_dates(distinct)
    seconds = np.fmin(dates.day_first, dates.month_first)[dates.readable()]
    days = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    return days.year.max() - days.year.min() > max(10, len(days) / 30) and days.day.nunique() > 4


def _is_dense(whole: np.ndarray) -> bool:
    return bool(np.ptp(whole) < 2 * len(whole))


def _are_serial_numbers(whole: np.ndarray, rows_each: np.ndarray, is_together: bool) -> bool:
    """Whether they are long, alike in length and not round, or count even blocks of rows from a round start."""
    low, high = np.quantile(np.repeat(whole, rows_each), [0.25, 0.75])
    if np.ptp(whole) < 5 * len(whole) and high - low < np.ptp(whole) / 3:  # measurements crowd in a part of their range
        return False
    is_long = len(str(whole.max())) == len(str(whole.min())) >= (5 if _is_dense(whole) or is_together else 6)
    are_blocks = is_together and rows_each.max() <= 2 * np.median(rows_each)
    return bool(
        (is_long and (whole % 10 == 0).mean() < 0.5) or (are_blocks and _is_dense(whole) and whole.min() % 100 <= 1)
    )


def _are_serial_codes(distinct: pd.Series) -> bool:
    """Whether they are a prefix with a running number, such as MRN-0042, or hashes, phone numbers or e-mails."""
    if distinct.str.count(" ").mean() >= 3 or distinct.str.fullmatch(_RANGE).mean() > 0.5:
        return False
    has_prefix = distinct.str.contains(r"\d{3}").all() and distinct.str.replace(r"\d+", "", regex=True).nunique() <= 2
    return bool(has_prefix or distinct.str.contains(r"(?:\d\D*){5}|^[0-9a-fA-F-]{8,}$|@").mean() > 0.9)


def _numbers_them(present: pd.Series, known: pd.Series) -> bool:
    """Whether a column gives each of the known people a running number."""
    pairs = pd.concat([present, known], axis=1).dropna().drop_duplicates()
    whole = whole_numbers(pairs.iloc[:, 0])
    return whole is not None and len(pairs) == present.nunique() == known.nunique() and _is_dense(whole)


def _is_trait(places: np.ndarray, codes: np.ndarray) -> bool:
    """Whether each person has one value, as with a sex or an age, and it is no mere band or respelling of their key."""
    own = np.zeros(places.max() + 1, int)
    own[places] = codes
    if np.count_nonzero(own[places] != codes) > 0.02 * len(codes) or np.bincount(codes).max() > 0.8 * len(codes):
        return False
    return bool(np.count_nonzero(np.diff(own)) > codes.max())
