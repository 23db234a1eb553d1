"""Table files of every format, read as text: what a cell means is decided later, by the shared config."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from common.data.delimited import SAMPLE_CHARACTERS, delimited_records, find_separator
from common.data.json_lines import json_records
from common.data.names import fold_column
from common.data.records import below_header, with_header
from common.data.table import Table, column_names
from common.data.typed_cells import column_text
from common.errors import InputError
from common.files import open_text, reading

__all__ = ["TABLE_SUFFIXES", "Table", "from_frame", "read_table"]

_PARQUET, _WORKBOOKS, _JSON_LINES = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", *_PARQUET, *_WORKBOOKS, *_JSON_LINES)


def read_table(path: Path, expected: Sequence[str] = (), encoding: str | None = None) -> Table:
    """Read a table. Column names that are `expected` help to find its header below a title, and its sheet."""
    suffix, wanted = path.suffix.lower(), {fold_column(name) for name in expected}
    if suffix in (".xls", ".ods", ".numbers", ".json", ".npz", ".gz", ".zip"):
        raise InputError(
            f"{path} is not a format that fedlnl reads. Save it as CSV, TSV, Parquet, xlsx or JSON Lines (.jsonl)."
        )
    if suffix in _PARQUET:
        return _read_parquet(path)
    if suffix in _WORKBOOKS:
        from common.data.workbooks import workbook_records

        with reading(path), path.open("rb") as book:
            return below_header(str(path), workbook_records(book, path, wanted), wanted, None)
    with open_text(path, encoding) as file:
        if suffix in _JSON_LINES:
            keys, records = json_records(file, path)
            if not keys:
                raise InputError(f"{path} is empty. It needs at least one row.")
            return with_header(str(path), keys, records)
        sample = file.read(SAMPLE_CHARACTERS)
        separator = find_separator(sample, wanted)
        # Between commas, a cell too many in every row may be a decimal comma. R's own quotation marks rule that out.
        may_name_rows = separator != "," or sample.startswith('"')
        return below_header(
            str(path), delimited_records(file, separator, path, sample), wanted, separator, may_name_rows
        )


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Take typed columns. A named index counts as a column."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    names = column_names([str(name) for name in frame.columns], source)
    columns = {name: column_text(frame.iloc[:, place]) for place, name in enumerate(names)}
    cells = pd.DataFrame({name: text for name, (text, _) in columns.items()})
    table = Table(source, cells, np.arange(1, len(cells) + 1))
    return table.with_marks({name: marks for name, (_, marks) in columns.items()})


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with reading(path), path.open("rb") as file:
            column_names(pyarrow.parquet.read_schema(file).names, str(path))
            return from_frame(pyarrow.parquet.read_table(file).to_pandas(types_mapper=pd.ArrowDtype), str(path))
    except pa.ArrowException:
        raise InputError(f"{path} is not a whole Parquet file. Export it again.") from None
