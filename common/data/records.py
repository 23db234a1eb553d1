"""From a file's records to a table: titles and repeated headers go, and the columns get their names."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.data.delimited import Record
from common.data.header import SEARCHED_ROWS, find_header, has_row_names, is_record
from common.data.names import fold_column
from common.data.problems import Problem
from common.data.table import Table, check_width, column_names
from common.data.typed_cells import MARKS
from common.errors import InputError, count, short_list

_PADDING = '\ufeff" '
_TOTAL = re.compile(r"((grand )?totale?s?|sum(me)?|gesamt|totaal|合计|合計):?", re.IGNORECASE)
_CHUNK_CELLS, _CHUNKS_JOINED = 2**18, 8
_SEPARATOR_ADVICE = "Put a cell that holds the separator in quotation marks, or name the extra column."
_SPACES_ADVICE = "No separator but spaces was found. Quote cells that hold spaces and fill empty ones, or save as CSV."


def below_header(
    source: str, records: Iterator[Record], wanted: set[str], separator: str | None, may_name_rows: bool = False
) -> Table:
    filled = ((number, cells) for number, cells in records if "".join(cells).strip())
    top = list(islice(filled, SEARCHED_ROWS))
    if not top:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    start = find_header([cells for _, cells in top], wanted)
    (line, header), below, warnings = top[start], top[start + 1 :], []
    if above := [number for number, cells in top[:start] if sum(map(bool, cells)) >= max(2, sum(map(bool, header)))]:
        warnings.append(
            f"{source}: row {line} is taken as the header, so row {short_list(above)} above it is left out. "
            "If that is data, move the header to the top."
        )
    if may_name_rows and has_row_names(header, [cells for _, cells in below]):
        header = ["", *header]
        warnings.append(
            f"{source}: each row has one cell more than the header, so the first is taken as the row's name, as R "
            'writes it, and called "column 1". If it is another column that lacks its name, add that to the header.'
        )
    repeats: list[int] = []
    body = _without_repeats(chain(below, filled), header, source, repeats)
    check_width(header, source)
    table, marks = _gather(source, len(header), body, separator)
    if is_record(header, table.cells, wanted):
        # No cell is quoted, for this row may be a person's record.
        raise InputError(
            f"{source} seems to have no header: row {line} looks like the rows below it. Add a first row that names "
            "the columns. If that row is the header, give its label column with --label or data.label."
        )
    if repeats:
        warnings.append(
            f"{source}: the header comes again in {count(len(repeats), 'row')}, which are left out (row "
            f"{short_list(repeats)}). That is right for files that were joined."
        )
    if len(table) > 1 and _ends_in_totals(table.cells):
        warnings.append(f"{table.where(len(table) - 1)} looks like a row of totals. If it is one, delete it.")
    problems = [*table.problems, *(Problem("warning", "header", message) for message in warnings)]
    return _named(replace(table, problems=problems), marks, header)


def _ends_in_totals(cells: pd.DataFrame) -> bool:
    name, first = next(((name, text) for name, text in cells.iloc[-1].items() if text), ("", ""))
    return bool(_TOTAL.fullmatch(first)) and (cells[name] == first).sum() == 1


def with_header(source: str, header: list[str], records: Iterator[Record]) -> Table:
    """For a format that keeps the names apart from the rows."""
    check_width(header, source)
    return _named(*_gather(source, len(header), records, None), header)


def _named(table: Table, marks: np.ndarray | None, header: list[str]) -> Table:
    names = column_names(header, table.source)
    cells = table.cells.set_axis(names, axis="columns")
    blank = [name for name, given in zip(names, header, strict=True) if not (given.strip() or cells[name].any())]
    table = replace(table, cells=cells.drop(columns=blank) if blank else cells)
    return table if marks is None else table.with_marks(dict(zip(names, marks.T, strict=True)))


def _without_repeats(records: Iterator[Record], header: list[str], source: str, repeats: list[int]) -> Iterator[Record]:
    def keys(cells: list[str]) -> list[str]:
        return [fold_column(text) for cell in cells if (text := cell.strip(_PADDING))]

    names = keys(header)
    known, initials = set(names), {"", *(cell.lstrip(_PADDING)[:1].lower() for cell in header)}
    for number, cells in records:
        # One letter is enough to tell nearly every row from the header.
        if cells[0].lstrip(_PADDING)[:1].lower() in initials and known.issuperset(keys(cells[:2])):
            if (own := keys(cells)) == names:
                repeats.append(number)
                continue
            if sorted(own) == sorted(names) and not any(key[:1].isdigit() for key in own):
                raise InputError(
                    f"{source}, row {number} repeats the header in another order. If files were joined, give their "
                    "columns one order. If the file has no header, add one."
                )
        yield number, cells


def _gather(source: str, width: int, body: Iterator[Record], separator: str | None) -> tuple[Table, np.ndarray | None]:
    """Return a table whose columns have no names yet, and its cells' marks if the format has types."""
    names, chunks, numbers, marks, short = list(map(str, range(width))), [], [], [], []
    while chunk := list(islice(body, max(1, _CHUNK_CELLS // width))):
        for number, cells in chunk:
            if len(cells) == width:
                continue
            if "".join(cells[width:]).strip() or separator == " ":
                raise InputError(
                    f"{source}, row {number} has {len(cells)} cells, but the header has {width}. "
                    + (_SPACES_ADVICE if separator == " " else _SEPARATOR_ADVICE)
                )
            if len(cells) < width and separator:
                short.append(number)
            cells[:] = (cells + [""] * width)[:width]
        numbers.append(np.array([number for number, _ in chunk]))
        if not separator:
            marks.append(np.array([[MARKS.get(type(cell), 0) for cell in cells] for _, cells in chunk], np.int8))
        by_row = pa.array(list(chain.from_iterable(cells for _, cells in chunk)), pa.large_string())
        chunks.append(pc.utf8_trim_whitespace(by_row))
    if not chunks:
        return Table(source, pd.DataFrame(columns=names, dtype="str"), np.zeros(0, int), separator), None
    message = (
        f"{source} has {count(len(short), 'row')} with fewer cells than the header (row {short_list(short)}). "
        "The last cells count as empty; check that none is missing in between."
    )
    problems = [Problem("warning", "short_row", message)] if short else []
    table = Table(source, _as_columns(chunks, names), np.concatenate(numbers), separator, problems)
    return table, np.concatenate(marks) if marks else None


def _as_columns(chunks: list[pa.Array], names: list[str]) -> pd.DataFrame:
    """Take the cells row by row, and empty `chunks`. Few chunks for each column keep a wide table quick."""
    width, parts = len(names), []
    while chunks:
        cells = pa.concat_arrays(chunks[:_CHUNKS_JOINED])
        del chunks[:_CHUNKS_JOINED]
        parts.append(cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel()))
    dtype = pd.StringDtype("pyarrow", np.nan)

    def column(place: int) -> pd.api.extensions.ExtensionArray:
        pieces = [part.slice(place * (rows := len(part) // width), rows) for part in parts]
        return pd.arrays.ArrowStringArray(pa.chunked_array(pieces), dtype=dtype)

    return pd.DataFrame({name: column(place) for place, name in enumerate(names)}, copy=False)
