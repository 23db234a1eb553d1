"""Numbers as they are written in different countries, as amounts of money, and as a laboratory's limits."""

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = ("", "?", "-", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n")
LIMIT = "(?:[<>]=?|[≤≥]) ?"

_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_CURRENCY = "(?:US|[ACR])?[$€£¥￥₹₩₽₺₪฿円元]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|CZK|BRL|kr\\.?|zł|Kč"
_SPACE = "[ \u00a0\u202f]"


def is_missing(cells: pd.Series) -> np.ndarray:
    return np.asarray(cells.str.lower().isin(MISSING))


def is_no_number(cells: pd.Series) -> np.ndarray:
    """Among numbers "none" means missing too. Elsewhere it is a category."""
    return np.asarray(cells.str.lower().isin((*MISSING, "none")))


def _tidy(cells: pd.Series) -> pd.Series:
    """Leave the sign, digits and marks. A limit, such as <0.5, counts as its number, and (5) or 5.0- as -5."""
    if not cells.str.contains(r"[^\d.,+-]|\d-$").any():
        return cells
    cells = cells.str.replace("−", "-").str.replace(f"^{LIMIT}(.)", r"\1", regex=True)
    cells = cells.str.replace(f"^([(+-]?)(?:{_CURRENCY}){_SPACE}*([(+-]?[.,]?\\d)", r"\1\2", regex=True)
    cells = cells.str.replace(f"(\\d){_SPACE}*(?:{_CURRENCY})(\\)?)$", r"\1\2", regex=True)
    cells = cells.str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True).str.replace(f"{_SPACE}%", "%", regex=True)
    cells = cells.str.replace(r"^(\d[\d.,]*[.,]\d+)-$", r"-\1", regex=True)  # not 5-, which may be a grade
    grouped = cells.str.fullmatch("[+-]?\\d{1,3}([ '’\u00a0\u202f]\\d{3})+([.,]\\d+)?")
    return cells.mask(grouped, cells.str.replace("[ '’\u00a0\u202f]", "", regex=True)) if grouped.any() else cells


def _pattern(style: str) -> str:
    decimal, thousands = _MARKS[style]
    in_lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if style == "point" else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}(\{thousands}\d{{3}})+{in_lakhs})"
    return rf"[+-]?({whole}(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?%?"


def currencies(cells: pd.Series) -> list[str]:
    amounts = cells[cells.str.contains(_CURRENCY)]
    return sorted(amounts.str.replace(f"^.*?({_CURRENCY}).*$", r"\1", regex=True).unique())


def styles_shown(cells: pd.Series) -> set[str]:
    """Return which of "point" and "comma" some cell proves to be the decimal mark."""
    marked = _tidy(cells[cells.str.contains("[.,]")])
    if marked.empty:
        return set()
    point, comma = (marked.str.fullmatch(_pattern(style)) for style in _MARKS)
    return {style for style, proof in (("point", point & ~comma), ("comma", comma & ~point)) if proof.any()}


def are_ambiguous(cells: pd.Series) -> np.ndarray:
    """Mark the cells, such as 1,234, that are a number with either decimal mark, but not the same one."""
    return np.asarray(_tidy(cells).str.fullmatch(_AMBIGUOUS))


def usual_style(separator: str | None) -> str:
    """Decimal commas are why files use semicolons."""
    return "comma" if separator == ";" else "point"


def are_doubtful(cells: pd.Series, separator: str | None) -> np.ndarray:
    """Mark the ambiguous cells that the habits of their kind of file do not settle."""
    if not (ambiguous := are_ambiguous(cells)).any():
        return ambiguous
    unusual = cells.str.contains(_MARKS[usual_style(separator)][1], regex=False)
    is_money = cells.str.contains(_CURRENCY)  # which seldom has three decimals, so the habit would mislead
    return ambiguous & np.asarray(unusual | is_money)


def parse_numbers(cells: pd.Series, style: str) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 values with NaN where a cell is missing or wrong, and which cells are wrong."""
    missing = is_no_number(cells)
    scale: np.ndarray | float = 1.0
    if style == "point" and (np.asarray(cells.str.fullmatch(_PLAIN)) | missing).all():
        readable = ~missing
    else:
        cells, (decimal, thousands) = _tidy(cells), _MARKS[style]
        readable = np.asarray(cells.str.fullmatch(_pattern(style)))
        scale = np.where(cells.str.endswith("%"), 100.0, 1.0)
        cells = cells.str.replace(thousands, "").str.replace(decimal, ".").str.removesuffix("%")
    plain = cells.where(readable, "nan").str.removeprefix("+")
    try:
        exact = pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:  # digits of another script, or of full width
        exact = np.array([float(cell) for cell in plain])
    finite = np.abs(values := exact / scale) <= np.finfo(np.float32).max
    return np.where(finite, values, np.nan), ~finite & ~missing


def are_numbers(cells: pd.Series) -> np.ndarray:
    """Mark the cells that are numbers, with the decimal mark that fits most of them."""
    by_point = np.isfinite(parse_numbers(cells, "point")[0])
    return by_point if by_point.all() else max(by_point, np.isfinite(parse_numbers(cells, "comma")[0]), key=np.sum)
