"""xlsx files: the sheet that holds the table, and the cells that do not hold what they seem to."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl

from common.data.delimited import Record
from common.data.header import SEARCHED_ROWS, names_in
from common.data.typed_cells import ErrorValue, Rounded, Typed, Uncomputed, value_text
from common.errors import InputError

_DIGITS_KEPT = 15  # by Excel, which turns all further digits into 0
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


def workbook_records(file: BinaryIO, path: Path, wanted: set[str]) -> Iterator[Record]:
    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        sheet = _choose_sheet([each for each in sheets if each.sheet_state == "visible"], path, wanted)
        uncomputed = _uncomputed_cells(file, sheet)
        for number, cells in _records(sheet):
            for place in uncomputed.get(number, ()):
                cells[place] = Uncomputed()
            yield number, cells
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise InputError(f"{path} is not a whole xlsx file, or has a password. Save it again as xlsx.") from None


def _choose_sheet(sheets: list[Any], path: Path, wanted: set[str]) -> Any:
    def fit(sheet: Any) -> tuple[int, int]:
        rows = [cells for _, cells in islice(_records(sheet), SEARCHED_ROWS)]
        named = max((names_in(cells, wanted) for cells in rows), default=0)
        return named, sum(sum(map(bool, cells)) > 1 for cells in rows)

    fits = [fit(sheet) for sheet in sheets]
    best = fits.index(max(fits))
    alike = [sheet.title for sheet, each in zip(sheets, fits, strict=True) if each[0] == fits[best][0] > 0]
    if len(alike) > 1:
        raise InputError(f"{path} has the table's columns on several sheets: {', '.join(alike)}. Keep one.")
    return sheets[best]


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs write a wrong size
    return iter(sheet.iter_rows())


def _records(sheet: Any) -> Iterator[Record]:
    return ((number, [_cell_text(cell) for cell in row]) for number, row in enumerate(_rows(sheet), 1))


def _cell_text(cell: Any) -> str:
    text = value_text(cell.value)
    if cell.data_type == "e":
        return ErrorValue(text)
    if isinstance(text, Typed) and text.isdigit() and len(text) > _DIGITS_KEPT and text.endswith("0"):
        return Rounded(text)
    if isinstance(text, Typed) and text.isdigit() and re.fullmatch("00+", cell.number_format or ""):
        return Typed(text.zfill(len(cell.number_format)))  # an id that is shown with leading zeros
    return text


def _uncomputed_cells(file: BinaryIO, sheet: Any) -> dict[int, list[int]]:
    """Return, by row, the places of formulas that no spreadsheet has worked out. Scripts write such files."""
    archive = zipfile.ZipFile(file)
    if not any(_FORMULA.search(archive.read(name)) for name in archive.namelist() if "worksheets/" in name):
        return {}  # which saves reading the sheet twice more
    formulas = openpyxl.load_workbook(file, read_only=True)[sheet.title]
    results: dict[int, dict[int, Any]] = defaultdict(dict)
    for number, (row, stored) in enumerate(zip(_rows(formulas), _rows(sheet), strict=True), 1):
        for place, (cell, result) in enumerate(zip(row, stored, strict=True)):
            if cell.data_type == "f":
                results[place][number] = "" if result.data_type == "str" else result.value
    # XlsxWriter stores 0 for every formula, and asks that they be worked out on opening.
    is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in archive.namelist() if "workbook.xml" in name)
    places = defaultdict(list)
    for place, values in results.items():
        are_placeholders = is_stale and set(values.values()) == {0}
        for number, value in values.items():
            if value is None or are_placeholders:
                places[number].append(place)
    return places
