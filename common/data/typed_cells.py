"""Values that a file stores as numbers, dates or lists, as the text that a CSV file would hold."""

import datetime
import json
import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.data.problems import Problem
from common.errors import count

_LARGEST_WHOLE = 2.0**63
_ISO_8601 = (
    (" ", "T"),
    (r"(\.\d*[1-9])0+($|[Z+-])", r"\1\2"),
    (r"\.0+($|[Z+-])", r"\1"),
    (r"(:\d\d(?:\.\d+)?[+-]\d\d)(\d\d)$", r"\1:\2"),
    ("T00:00:00$", ""),
)


class Typed(str):
    """The text of a number, with a decimal point, or of a date or time, in ISO 8601."""


class Rounded(Typed):
    """A whole number that is too long for the floating point in which it is stored."""


class ErrorValue(str):
    """What a spreadsheet shows for a formula that failed, such as #N/A."""


class Uncomputed(str):
    """Stands for a formula whose value the file does not store."""


MARKS: dict[type, int] = {Typed: 1, Rounded: 2, ErrorValue: 3, Uncomputed: 4}
"""How a cell is stored, as a small number. Plain text has 0."""


def is_typed(marks: np.ndarray) -> np.ndarray:
    return np.isin(marks, (MARKS[Typed], MARKS[Rounded]))


def column_flaws(name: str, marks: np.ndarray, where: Callable[[int], str]) -> list[Problem]:
    def said(sort: type, what: str) -> list[str]:
        rows = np.flatnonzero(marks == MARKS[sort]).tolist()
        return [f'{where(row)}: column "{name}" has {count(len(rows), "cell")} {what}' for row in rows[:1]]

    uncomputed = "with a formula whose value is not stored. Open the file in a spreadsheet, and save it again."
    failed = "with an error value. #N/A counts as missing, and any other as text. Mend or empty them."
    rounded = "with more digits than floating point keeps. If they are ids, export them again as text."
    return [
        *(Problem("error", "uncomputed_formula", each) for each in said(Uncomputed, uncomputed)),
        *(Problem("warning", "error_value", each) for each in said(ErrorValue, failed)),
        *(Problem("warning", "rounded_number", each) for each in said(Rounded, rounded)),
    ]


def value_text(value: object) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    match value:
        case str():
            return value if value.isascii() else value.encode(errors="replace").decode()  # half an emoji
        case None | []:
            return ""
        case bool():
            return str(value)
        case float() if value.is_integer() and abs(value) < _LARGEST_WHOLE:
            # It may be an id, which must not get an exponent.
            return (Typed if abs(value) < 2**53 else Rounded)(int(value))
        case int() | float() | Decimal():
            return Typed(value)
        case datetime.date() | datetime.time():
            text = value.isoformat()
            for pattern, replacement in _ISO_8601:
                text = re.sub(pattern, replacement, text)
            return Typed(text)
        case [only]:  # labelling tools write even a single label as a list
            return value_text(only)
        case list() | tuple():
            return value_text(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def column_text(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return what `value_text` gives for each cell, and the cells' `MARKS`."""
    try:
        values = pa.array(column, from_pandas=True)
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        text, sort = _cast(values).to_pandas(), values.type
        is_number = pa.types.is_integer(sort) or pa.types.is_floating(sort) or pa.types.is_decimal(sort)
        marks = np.full(len(column), MARKS[Typed] * (is_number or pa.types.is_temporal(sort)), np.int8)
        if pa.types.is_float64(sort):
            sizes = np.abs(values.to_numpy(zero_copy_only=False))
            marks[(sizes >= 2**53) & (sizes < _LARGEST_WHOLE)] = MARKS[Rounded]
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):  # mixed or nested values
        cells = ["" if gone else value_text(value) for value, gone in zip(column, column.isna(), strict=True)]
        text, marks = pd.Series(cells), np.array([MARKS.get(type(cell), 0) for cell in cells], np.int8)
    return text.astype("str").fillna("").str.strip(), marks


def _cast(values: pa.Array) -> pa.Array:
    text = values.cast(pa.large_string())
    if pa.types.is_float64(values.type) or pa.types.is_float32(values.type):
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), _LARGEST_WHOLE))
        return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.large_string()), text)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        for pattern, replacement in _ISO_8601:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text
