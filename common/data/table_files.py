"""CSV, TSV, Parquet and xlsx files, read as text: what a cell means is decided later, by the shared config."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.data.names import fold_column
from common.data.spreadsheet import find_separator
from common.data.typed_cells import Typed, column_text, value_text
from common.errors import InputError
from common.files import reading

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".parquet", ".pq", ".xlsx", ".xlsm")
MAX_COLUMNS = 5_000
_HEADER_SEARCH_ROWS = 100
_SAMPLE_CHARACTERS = 2**19
_CHUNK_CELLS = 2**18

Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    source: str
    """The file, for messages."""
    cells: pd.DataFrame
    """Text without surrounding spaces; empty where a value is missing."""
    row_numbers: np.ndarray
    """As a spreadsheet shows them."""
    separator: str | None = None
    """None for the formats that store numbers as numbers."""
    short_rows: Sequence[int] = ()
    typed: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By column, which cells the file stores as numbers or dates. Their text has a decimal point, or is ISO 8601."""

    def __len__(self) -> int:
        return len(self.cells)

    def typed_cells(self, column: str) -> np.ndarray:
        return self.typed.get(column, np.zeros(len(self), bool))

    def where(self, row: int) -> str:
        return f"{self.source}, row {self.row_numbers[row]}"


def read_table(path: Path, expected: Sequence[str] = (), encoding: str | None = None) -> Table:
    """Read a table. Column names that are `expected` help to find its header below a title, and its sheet."""
    suffix, wanted = path.suffix.lower(), {fold_column(name) for name in expected}
    if suffix in (".xls", ".ods", ".numbers", ".json", ".npz", ".gz", ".zip"):
        raise InputError(f"{path} is not a format that fedlnl reads. Save it as CSV, TSV, Parquet or xlsx.")
    with reading(path):
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, wanted)
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            separator = find_separator(file.read(_SAMPLE_CHARACTERS))
            file.seek(0)
            return _assemble(str(path), _csv_records(file, separator, path), wanted, separator)


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Take typed columns. A named index counts as a column."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    names = _column_names([str(name) for name in frame.columns], source)
    columns = {name: column_text(frame.iloc[:, place]) for place, name in enumerate(names)}
    cells = pd.DataFrame({name: text for name, (text, _) in columns.items()})
    return Table(source, cells, np.arange(1, len(cells) + 1), typed={name: each[1] for name, each in columns.items()})


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            _column_names(pyarrow.parquet.read_schema(file).names, str(path))
            return from_frame(pyarrow.parquet.read_table(file).to_pandas(types_mapper=pd.ArrowDtype), str(path))
    except pa.ArrowException:
        raise InputError(f"{path} is not a whole Parquet file. Export it again.") from None


def _read_workbook(path: Path, wanted: set[str]) -> Table:
    import openpyxl

    def records(sheet: Any) -> Iterator[Record]:
        sheet.reset_dimensions()  # some programs write a wrong size
        return ((number, [_cell_text(cell) for cell in row]) for number, row in enumerate(sheet.iter_rows(), 1))

    def fit(sheet: Any) -> tuple[int, int]:
        rows = [cells for _, cells in islice(records(sheet), _HEADER_SEARCH_ROWS)]
        named = max((len(wanted & set(map(fold_column, cells))) for cells in rows), default=0)
        return named, sum(sum(map(bool, cells)) > 1 for cells in rows)

    try:
        with path.open("rb") as file:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            fits = [fit(sheet) for sheet in sheets]
            best = fits.index(max(fits))
            alike = [sheet.title for sheet, each in zip(sheets, fits, strict=True) if each[0] == fits[best][0] > 0]
            if len(alike) > 1:
                raise InputError(f"{path} has the table's columns on several sheets: {', '.join(alike)}. Keep one.")
            return _assemble(str(path), records(sheets[best]), wanted, None)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):
        raise InputError(f"{path} is not a whole xlsx file, or has a password. Save it again as xlsx.") from None


def _cell_text(cell: Any) -> str:
    value = cell.value
    text = value_text(value)
    if isinstance(text, Typed) and text.isdigit() and re.fullmatch("00+", cell.number_format or ""):
        return Typed(text.zfill(len(cell.number_format)))  # an id that is shown with leading zeros
    return text


def _csv_records(file: Any, separator: str, path: Path) -> Iterator[Record]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}. Look for a stray quotation mark there.") from None


def _assemble(source: str, records: Iterator[Record], wanted: set[str], separator: str | None) -> Table:
    filled = ((number, cells) for number, cells in records if "".join(cells).strip())
    top = list(islice(filled, _HEADER_SEARCH_ROWS))
    if not top:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    start = _find_header([cells for _, cells in top], wanted)
    header = top[start][1]
    names, width = _column_names(header, source), len(header)
    chunks, numbers, short, marks = [], [], [], []
    body = ((number, cells) for number, cells in chain(top[start + 1 :], filled) if cells != header)
    while chunk := list(islice(body, max(1, _CHUNK_CELLS // width))):
        for number, cells in chunk:
            if len(cells) == width:
                continue
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{source}, row {number} has {len(cells)} cells, but the header has {width}. "
                    "Put a cell that holds the separator in quotation marks, or name the extra column."
                )
            if len(cells) < width and separator:
                short.append(number)
            cells[:] = (cells + [""] * width)[:width]
        numbers.append(np.array([number for number, _ in chunk]))
        if not separator:
            marks.append(np.array([[isinstance(cell, Typed) for cell in cells] for _, cells in chunk]))
        columns = zip(*(cells for _, cells in chunk), strict=True)
        chunks.append(pa.table([pc.utf8_trim_whitespace(pa.array(each, pa.large_string())) for each in columns], names))
    if not chunks:
        return Table(source, pd.DataFrame(columns=names, dtype="str"), np.zeros(0, int), separator)
    cells_by_name = pa.concat_tables(chunks).to_pandas()
    blank = [
        name for name, given in zip(names, header, strict=True) if not (given.strip() or cells_by_name[name].any())
    ]
    typed = dict(zip(names, np.concatenate(marks).T, strict=True)) if marks else {}
    return Table(source, cells_by_name.drop(columns=blank), np.concatenate(numbers), separator, short, typed)


def _find_header(rows: list[list[str]], wanted: set[str]) -> int:
    """Take the row with most of the expected names; without any, the first that is as full as the table is wide."""
    named = [len(wanted & set(map(fold_column, cells[:MAX_COLUMNS]))) for cells in rows]
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    if max(named):
        return max(range(len(rows)), key=lambda row: (named[row], filled[row] > 1, -row))
    # A header may leave one cell empty, above a column of row numbers.
    return next(row for row, count in enumerate(filled) if count >= max(max(filled) - 1, min(2, max(filled))))


def _column_names(header: Sequence[str], source: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, 1)]
    counts = Counter(map(fold_column, names))
    if twice := [name for name in names if counts[fold_column(name)] > 1]:
        raise InputError(f'{source} has the column "{twice[0]}" twice. Rename one, or add the header if it is missing.')
    return names
