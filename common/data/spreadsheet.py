"""Delimited text as people and spreadsheets save it, and as it is safe to hand to a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from common.errors import InputError
from common.files import replacing

EXCLUDE = "(exclude)"
"""In a corrections file, takes the place of a label to leave a row out."""

_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]\d+)?")


def find_separator(text: str) -> str:
    """Return the separator that splits the most lines into the same number of cells.

    The comma comes last and so loses a tie: beside another separator it is a decimal comma, or part of a name.
    """
    if declared := re.match(r'"?sep=(.)"?\s*\n', text):
        return declared[1]

    def agreeing_lines(separator: str) -> int:
        try:
            records = list(
                islice(
                    csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), _SAMPLE_LINES
                )
            )
        except csv.Error:
            return 0
        return max(Counter(len(cells) for cells in records if len(cells) > 1).values(), default=0)

    best = max(_SEPARATORS, key=agreeing_lines)
    return best if agreeing_lines(best) else ","


def split_lines(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """Return the cells of each line that has any, with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=find_separator(text), skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Save the file again as CSV.") from None
    return [(number, cells) for number, cells in lines if any(cells)]


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, rows: Iterable[Sequence[object]], byte_order_mark: bool = False) -> None:
    """Excel needs the mark to read text beyond ASCII, and some scripts trip over it."""
    encoding = "utf-8-sig" if byte_order_mark else "utf-8"
    # These files can be written again from the checkpoint, and a run may have thousands.
    with replacing(path, durable=False) as scratch, scratch.open("w", newline="", encoding=encoding) as file:
        print_csv(file, rows)


def print_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([protect(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
