"""Splitting delimited text into cells: its separator, and what its quotation marks mean."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import TextIO

from common.data.header import names_in
from common.errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
SAMPLE_CHARACTERS = 2**19
_SEPARATORS = "\t;|,"
_SAMPLE_RECORDS = 200
_ESCAPED_QUOTE = '\\"'

Record = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))


def find_separator(text: str, wanted: set[str] | None = None, spaces: bool = True) -> str:
    """Return the separator that finds the `wanted` column names, and splits the most records into equally many cells.

    The comma comes late and so loses a tie: beside another separator it is a decimal comma, or part of a name.
    """
    if declared := re.match(r'"?sep=(.)"?\s*\n', text):
        return declared[1]
    names, text = wanted or set(), text[:SAMPLE_CHARACTERS]
    tried = {each: _sample(text, each) for each in _SEPARATORS + " " * (spaces and _may_be_spaced(text))}

    def fit(separator: str) -> tuple[int, float]:
        split = [cells for cells in tried[separator] if len(cells) > 1]
        agreeing = max(Counter(map(len, split)).values(), default=0)
        # A wrong separator breaks up quoted cells of several lines, so it is the share of records that counts.
        share = agreeing / max(1, len(tried[separator]))
        if separator == " " and (share < 0.5 or len(tried[separator][0]) == 1):
            return 0, 0
        return max((names_in(cells, names) for cells in split), default=0), share

    fits = {separator: fit(separator) for separator in tried}
    best = max(fits, key=lambda separator: fits[separator])
    named, share = fits[best]
    if not named and any(len(cells) == 1 and names_in(cells, names) for cells in tried[","][:1]):
        return "\t" if max(map(len, tried[","])) > 1 else ","  # one column, whatever its texts hold
    return best if share else ","


def _sample(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text.replace(_ESCAPED_QUOTE, '""') if text.startswith('"') else text, newline="")
    records = csv.reader(_trimmed(lines, separator), delimiter=separator, skipinitialspace=True)
    return [cells for cells in islice(records, _SAMPLE_RECORDS) if "".join(cells).strip()]


def _may_be_spaced(text: str) -> bool:
    """Spaces are everywhere, so they separate only where nothing else could."""
    bare = re.sub(r'"[^"]*"|(?<=\d),(?=\d)', "x", text.replace(_ESCAPED_QUOTE, ""))
    lines = bare.strip().splitlines()[:_SAMPLE_RECORDS]
    return 2 * sum(any(each in line for each in _SEPARATORS) for line in lines) < len(lines)


def _trimmed(lines: Iterable[str], separator: str) -> Iterable[str]:
    return (line.rstrip() + "\n" for line in lines) if separator == " " else lines


def split_lines(text: str, path: Path) -> list[Record]:
    """Return the cells of each line that has any, with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=find_separator(text, spaces=False), skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save the file again as CSV.") from None
    return [(number, cells) for number, cells in lines if any(cells)]


def delimited_records(file: TextIO, separator: str, path: Path, sample: str) -> Iterator[Record]:
    def lines() -> Iterable[str]:
        file.seek(0)
        return _trimmed(file, separator)

    def escaped() -> Iterable[str]:
        return (line.replace(_ESCAPED_QUOTE, '""') for line in lines())

    if _ESCAPED_QUOTE in sample and not _is_well_quoted(lines(), separator) and _is_well_quoted(escaped(), separator):
        reader = _reader(escaped(), separator)  # as R and MySQL write a quotation mark
    elif separator == "\t" and _has_bare_quotes(lines()):
        reader = csv.reader(lines(), delimiter=separator, quoting=csv.QUOTE_NONE)
    else:
        reader = _reader(lines(), separator)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}. Look for a stray quotation mark there.") from None


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _is_well_quoted(lines: Iterable[str], separator: str) -> bool:
    with suppress(csv.Error):
        for _ in _reader(lines, separator):
            pass
        return True
    return False


def _has_bare_quotes(lines: Iterable[str]) -> bool:
    """Plain TSV quotes nothing: each line is a whole row, even if it opens a quotation that a later line closes."""
    tabs, is_broken = [], False
    for line in lines:
        if line.strip():
            tabs.append(line.count("\t"))
            is_broken = is_broken or ('"' in line and not _is_well_quoted([line], "\t"))
    below_titles = set(dropwhile(lambda count: not count, tabs))
    return is_broken and len(below_titles) == 1
