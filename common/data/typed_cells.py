"""Values that a file stores as numbers, dates or lists, as the text that a CSV file would hold."""

import datetime
import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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
            return Typed(int(value))  # it may be an id, which must not get an exponent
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
    """Return what `value_text` gives for each cell, and which cells are typed."""
    try:
        values = pa.array(column, from_pandas=True)
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        text, sort = _cast(values).to_pandas(), values.type
        is_number = pa.types.is_integer(sort) or pa.types.is_floating(sort) or pa.types.is_decimal(sort)
        typed = np.full(len(column), is_number or pa.types.is_temporal(sort))
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):  # mixed or nested values
        cells = ["" if gone else value_text(value) for value, gone in zip(column, column.isna(), strict=True)]
        text, typed = pd.Series(cells), np.array([isinstance(cell, Typed) for cell in cells], bool)
    return text.astype("str").fillna("").str.strip(), typed


def _cast(values: pa.Array) -> pa.Array:
    text = values.cast(pa.large_string())
    if pa.types.is_float64(values.type) or pa.types.is_float32(values.type):
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), _LARGEST_WHOLE))
        return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.large_string()), text)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        for pattern, replacement in _ISO_8601:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text
