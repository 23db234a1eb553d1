"""The kind `data=table`. Its stored rows are vectors, so it takes what it can from the kind of arrays."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from common.data.encoding import Column, Encoding
from common.data.histograms import wild_values
from common.data.index import ColumnFinder, RowIndex, label_cells, open_columns, table_ids
from common.data.problems import Problems
from common.data.profile import Draft, Profile
from common.data.reading import Reading
from common.data.rows import Rows
from common.data.table_files import Table, from_frame, read_table
from common.errors import InputError, count, short_list
from common.kinds.arrays.kind import ArrayKind, as_cells
from common.kinds.base import FileKind, Inputs, OnnxInputs, Preprocessing, Preview
from common.kinds.table.cells import NOTABLE_SHARE, encode_table, shared_columns
from common.kinds.table.draft import draft_columns
from common.kinds.table.features import RobustFeatures, SplineFeatures, TableFeatures
from common.kinds.table.profile import profile_table
from common.linear.solver import is_quickly_solved
from common.settings import DataSettings

logger = logging.getLogger("fedlnl")

_MOST_ROWS_SOLVED = 50_000
"""With more rows than this, a network has enough to learn its own features from."""
_MOST_CELLS, _LONGEST_CELL = 200, 500


class TableKind(ArrayKind, FileKind):
    name, noun, is_one_file = "table", "table", True
    needed_keys: tuple[str, ...] = ("label", "columns")
    profile = staticmethod(profile_table)

    def describes(self, encoding: Encoding) -> bool:
        return bool(encoding.columns)

    def columns(self, encoding: Encoding, prefix: str = "") -> Sequence[Column]:
        return encoding.columns

    def encoding(self, data: DataSettings) -> Encoding:
        columns = shared_columns(data.columns)
        return Encoding(input_shape=(len(columns),), columns=columns, numbers="robust")

    def index(self, path: Path, data: DataSettings, site: str, problems: Problems) -> RowIndex:
        finder = open_columns(path, data, site, problems)
        ids, labels = table_ids(finder, data.id), label_cells(finder, data.label or "label")
        return RowIndex(ids, labels, finder.table.where, finder)

    def load(self, index: RowIndex, data: DataSettings, labels: np.ndarray) -> tuple[Rows, dict[int, str]]:
        assert index.finder
        return Rows.of(
            encode_table(index.finder, shared_columns(data.columns), Reading.of(data), labels >= 0), labels
        ), {}

    def check(self, rows: Rows, ids: Sequence[str], encoding: Encoding, problems: Problems) -> None:
        unlisted = []
        for place, column in enumerate(encoding.columns):
            values = rows.column(place)
            if column.categories is not None:
                others = np.flatnonzero(values == len(column.categories))
                if 0 < len(others) <= NOTABLE_SHARE * len(values):  # reading has warned of more
                    unlisted.append(f'"{column.name}" ({count(len(others), "cell")}, such as id {ids[others[0]]})')
            elif len(wild := np.flatnonzero(wild_values(values))):
                show = column.as_text if column.is_date else "{:g}".format
                cells = short_list(f"{show(values[row])} (id {ids[row]})" for row in wild.tolist())
                problems.warn(
                    "wild_value",
                    f'Column "{column.name}" has {count(len(wild), "value")} far from all others: {cells}. Training '
                    'limits their weight. If one is a slip or a code for "unknown", correct it or empty the cell.',
                )
        if unlisted:
            problems.warn(
                "rare_category",
                f'A few categories are not in the config, and count as "other": in {short_list(unlisted, 12)}. If one '
                "is a slip, correct it.",
            )

    def claims(self, path: Path, table: Table | None) -> bool:
        return table is not None

    def draft_data(self, sites: Sequence[Profile], draft: Draft) -> None:
        if "id" not in draft.data:
            draft.notes.append(
                "Without an id column at every site, rows are known by their number. Do not reorder them."
            )
        draft.data["columns"] = draft_columns(sites, draft)
        shared_columns(draft.data["columns"])  # which refuses too many

    def draft_model(self, rows: int, data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], bool]:
        (features,) = SplineFeatures(shared_columns(data["columns"])).shape
        is_small = rows <= _MOST_ROWS_SOLVED and is_quickly_solved(features, len(data["classes"]))
        return {"name": "splines" if is_small else "mlp"}, {}, is_small

    def guesses(self, data: Mapping[str, Any]) -> dict[str, str]:
        columns = data["columns"].items()
        listed = {
            "Numbers": [name for name, kind in columns if kind == "number"],
            "Dates": [name for name, kind in columns if kind == "date"],
            "Categories": [f"{name} ({len(kind)})" for name, kind in columns if isinstance(kind, list)],
        }
        return {"Data": "a table"} | {title: short_list(names, 12) for title, names in listed.items()}

    def preprocessing(self, encoding: Encoding) -> Preprocessing:
        return (RobustFeatures if encoding.numbers == "robust" else TableFeatures)(encoding.columns)

    def spline_features(self, encoding: Encoding) -> Preprocessing | None:
        return SplineFeatures(encoding.columns) if encoding.numbers == "robust" else None

    def standardised(self, encoding: Encoding) -> list[bool]:
        return [column.categories is None for column in encoding.columns]

    def previews(
        self, rows: Rows, ids: Sequence[str], encoding: Encoding, source: Path | None, data: DataSettings, site: str
    ) -> list[Preview]:
        """Read the file again: a reviewer needs the cells as written, and the columns that the model leaves out."""
        cells = {
            name: as_cells(row, encoding.columns[:_MOST_CELLS]) for name, row in zip(ids, rows.inputs, strict=True)
        }
        if source and ids:
            with suppress(InputError):  # the file has changed or gone since training began
                index = self.index(source, data, site, Problems())
                assert index.finder
                wanted = index.ids.isin(ids)
                records = index.finder.table.cells[wanted].iloc[:, :_MOST_CELLS].to_dict("records")
                for name, record in zip(index.ids[wanted], records, strict=True):
                    cells[name] = {str(column): text[:_LONGEST_CELL] for column, text in record.items()}
        return [Preview(cells=cells[name]) for name in ids]

    def read_inputs(self, source: Any, encoding: Encoding, reading: Reading) -> Inputs:
        if isinstance(source, pd.DataFrame):
            table = from_frame(source, "The data frame")
        elif isinstance(source, Path) and not source.is_dir():
            table = read_table(source, [*(each.name for each in encoding.columns), *encoding.texts], reading.encoding)
        else:
            raise InputError("This model was trained on a table. Give a data frame, or a table with the same columns.")
        finder = ColumnFinder(table, {}, problems := Problems())
        problems.found += table.problems
        rows = self.rows_of(finder, encoding, reading)
        problems.raise_first()
        for problem in problems.found:
            logger.warning("%s", problem.message)
        if (ids := finder.get(reading.id)) is None:
            ids = table_ids(finder, None) if isinstance(source, Path) else source.index
        return ids.tolist(), rows

    def rows_of(self, finder: ColumnFinder, encoding: Encoding, reading: Reading) -> np.ndarray:
        return encode_table(finder, encoding.columns, reading, np.ones(len(finder.table), bool))

    def onnx_inputs(self, encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
        from common.kinds.table.export import table_inputs

        return table_inputs(encoding, scaling, rows_name)
