"""Numbers as they are written in different countries."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = ("", "?", "-", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n")

_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def is_missing(cells: pd.Series) -> np.ndarray:
    return np.asarray(cells.str.lower().isin(MISSING))


def _tidy(cells: pd.Series) -> pd.Series:
    """Drop the spaces and apostrophes that group thousands, and unify the minus sign."""
    grouped = cells.str.fullmatch("[+−-]?\\d{1,3}([ '’\u00a0\u202f]\\d{3})+([.,]\\d+)?")
    if grouped.any():
        cells = cells.mask(grouped, cells.str.replace("[ '’\u00a0\u202f]", "", regex=True))
    return cells.str.replace("−", "-").str.replace(" %", "%")


def _pattern(style: str) -> str:
    decimal, thousands = _MARKS[style]
    whole = rf"(\d+|[1-9]\d{{0,2}}(\{thousands}\d{{3}})+)"
    return rf"[+-]?({whole}(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?%?"


def styles_shown(cells: pd.Series) -> set[str]:
    """Return which of "point" and "comma" some cell proves to be the decimal mark."""
    marked = _tidy(cells[cells.str.contains("[.,]")])
    point, comma = (marked.str.fullmatch(_pattern(style)) for style in _MARKS)
    return {style for style, proof in (("point", point & ~comma), ("comma", comma & ~point)) if proof.any()}


def first_ambiguous(cells: pd.Series, separator: str | None) -> int | None:
    """Find a cell such as 1,234 that nothing in its file settles."""
    # Decimal commas are why files use semicolons, so there the doubtful mark is the point.
    doubtful = cells.str.contains("." if separator == ";" else ",", regex=False) & cells.str.fullmatch(_AMBIGUOUS)
    return int(doubtful.to_numpy().argmax()) if doubtful.any() else None


def choose_style(own: set[str], others: Iterable[set[str]]) -> str | None:
    """Go by the column's own cells, and failing that by the rest of the file."""
    shown = own or set().union(*others)
    return next(iter(shown)) if len(shown) == 1 else None


def parse_numbers(cells: pd.Series, style: str) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 values with NaN where a cell is missing or wrong, and which cells are wrong."""
    missing = is_missing(cells) | np.asarray(cells.str.lower() == "none")
    scale: np.ndarray | float = 1.0
    if style == "point" and (np.asarray(cells.str.fullmatch(_PLAIN)) | missing).all():
        readable = ~missing
    else:
        cells, (decimal, thousands) = _tidy(cells), _MARKS[style]
        readable = np.asarray(cells.str.fullmatch(_pattern(style)))
        scale = np.where(cells.str.endswith("%"), 100.0, 1.0)
        cells = cells.str.replace(thousands, "").str.replace(decimal, ".").str.removesuffix("%")
    exact = (
        pa.array(cells.where(readable, "nan").str.removeprefix("+")).cast(pa.float64()).to_numpy(zero_copy_only=False)
    )
    finite = np.abs(values := exact / scale) <= np.finfo(np.float32).max
    return np.where(finite, values, np.nan), ~finite & ~missing
