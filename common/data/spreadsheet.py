"""Delimited text as it is safe to hand to a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from common.files import replacing

EXCLUDE = "(exclude)"
"""In a corrections file, takes the place of a label to leave a row out."""

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]\d+)?")


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(
    path: Path, rows: Iterable[Sequence[object]], byte_order_mark: bool = False, private: bool = True
) -> None:
    """Excel needs the mark to read text beyond ASCII, and some scripts trip over it."""
    encoding = "utf-8-sig" if byte_order_mark else "utf-8"
    # These files can be written again from the checkpoint, and a run may have thousands.
    with (
        replacing(path, durable=False, private=private, may_be_open=True) as scratch,
        scratch.open("w", newline="", encoding=encoding) as file,
    ):
        print_csv(file, rows)


def print_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([protect(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
