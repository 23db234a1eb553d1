"""The kind `data=text`. It leaves the columns beside the texts to the kind of tables."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.data.encoding import NO_TOKEN, Encoding
from common.data.index import ColumnFinder, RowIndex, open_columns
from common.data.listing import list_manifest, list_rows
from common.data.names import fold_column
from common.data.problems import Problems
from common.data.profile import Draft, Profile
from common.data.reading import Reading
from common.data.rows import Rows
from common.data.spreadsheet import write_csv
from common.data.table_files import Table
from common.errors import InputError, count, short_list
from common.kinds.arrays.kind import as_cells, pace_of_a_head
from common.kinds.base import Inputs, OnnxInputs, Preprocessing, Preview
from common.kinds.table.cells import encode_table, shared_columns
from common.kinds.table.kind import TableKind
from common.kinds.text import files
from common.kinds.text.features import WithTexts
from common.kinds.text.inputs import read_lone_texts
from common.linear.solver import is_quickly_solved
from common.settings import SENTENCE_ENCODER, DataSettings

_TABLE = TableKind()
_ENCODER_FEATURES = 384
_MOST_ROWS_SOLVED = 5 * _ENCODER_FEATURES
"""As for pictures. With more rows, a head that is held back learns less of the errors that follow the text."""
_LONGEST_PREVIEW, _WORD_BUCKETS = 4_000, 256
_TOKENS_DROPPED = 0.1


def _table_part(encoding: Encoding) -> Encoding:
    return encoding.model_copy(update={"input_shape": (len(encoding.columns),), "texts": (), "backbone": None})


def _without_texts(rows: Rows, encoding: Encoding) -> Rows:
    return Rows.of(rows.inputs[:, : len(encoding.columns)].astype(np.float64), rows.labels)


class TextKind(TableKind):
    name, noun, needed_keys = "text", "table or folder of texts", ("columns",)

    def describes(self, encoding: Encoding) -> bool:
        return bool(encoding.texts)

    def encoding(self, data: DataSettings) -> Encoding:
        texts = tuple(sorted((name for name, kind in data.columns.items() if kind == "text"), key=fold_column))
        if not texts:
            raise InputError("data=text needs a column of text. Name it, with data.columns.NAME=text.")
        columns = shared_columns(data.columns)
        numbers: Any = "robust" if columns else "standard"
        return Encoding(input_shape=(len(columns) + len(texts),), columns=columns, texts=texts, numbers=numbers)

    def index(self, path: Path, data: DataSettings, site: str, problems: Problems) -> RowIndex:
        if path.is_dir():
            return list_rows(path, data, site, problems, files.TEXT_FILES)
        index = super().index(path, data, site, table_problems := Problems())
        assert index.finder
        if index.finder.get(self.encoding(data).texts[0]) is None and files.lists_text_files(path, index.finder.table):
            return list_manifest(open_columns(path, data, site, problems), path.parent, data, files.TEXT_FILES)
        problems.found += table_problems.found
        index.finder.problems = problems
        return index

    def load(self, index: RowIndex, data: DataSettings, labels: np.ndarray) -> tuple[Rows, dict[int, str]]:
        encoding = self.encoding(data)
        if index.folder:
            if encoding.input_shape != (1,):
                raise InputError(f"{index.folder} has one text in each file, but data.columns has more. Use a table.")
            texts, faults = files.read_listed(index, data.encoding, labels >= 0)
            return Rows.of(texts, labels), faults
        assert index.finder
        numbers = encode_table(index.finder, encoding.columns, Reading.of(data), labels >= 0)
        return Rows.of(files.with_texts(numbers, index.finder, encoding.texts), labels), {}

    def check(self, rows: Rows, ids: Sequence[str], encoding: Encoding, problems: Problems) -> None:
        _TABLE.check(_without_texts(rows, encoding), ids, _table_part(encoding), problems)
        if len(empty := np.flatnonzero((rows.inputs[:, len(encoding.columns) :] == "").all(1))):
            problems.warn(
                "empty_text",
                f"There is no text in {count(len(empty), 'row')}: {short_list(ids[row] for row in empty.tolist())}. "
                "They are trained on as they are. Fill them in, or remove them.",
            )

    def claims(self, path: Path, table: Table | None) -> bool:
        """A table that holds its texts is profiled as any table, and becomes this kind by its drafted columns."""
        return table is not None and not path.is_dir() and files.lists_text_files(path, table)

    def profile(self, path: Path, table: Table | None, reading: Reading) -> Profile:
        is_listed = path.is_dir() or self.claims(path, table)
        return (files.profile_text_files if is_listed else _TABLE.profile)(path, table, reading)

    def draft_data(self, sites: Sequence[Profile], draft: Draft) -> None:
        if all(site.kind == self.name for site in sites):
            draft.data["columns"] = {files.FILES_COLUMN: "text"}
        else:
            _TABLE.draft_data(sites, draft)

    def draft_model(self, rows: int, data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], bool]:
        """Beside other columns, the head is the model that those would get alone."""
        encoding, classes = self.encoding(DataSettings(name=self.name, columns=data["columns"])), len(data["classes"])
        features = _ENCODER_FEATURES * len(encoding.texts)
        # Each of few classes gets a large part of the gradient, and bears being held back more.
        train = pace_of_a_head(classes) | {"weight_decay": round(max(0.5 / classes, 0.01), 3)}
        head, is_solved = "linear", rows <= _MOST_ROWS_SOLVED
        if table := _TABLE.spline_features(_table_part(encoding)):
            alone, train, is_solved = _TABLE.draft_model(rows, data)
            head, features = alone["name"], features + table.shape[0]
        model = {"name": "sentence", "backbone": SENTENCE_ENCODER, "frozen": True, "head": head}
        return model, train, is_solved and is_quickly_solved(features, classes)

    def guesses(self, data: Mapping[str, Any]) -> dict[str, str]:
        texts = [name for name, kind in data["columns"].items() if kind == "text"]
        others = {name: kind for name, kind in data["columns"].items() if kind != "text"}
        return _TABLE.guesses({**data, "columns": others}) | {
            "Data": "a table with text" if others else "text",
            "Texts": short_list(texts, 12),
            "Language": "English. For others, set model.backbone=multilingual",
        }

    def preprocessing(self, encoding: Encoding) -> Preprocessing:
        return WithTexts(encoding, _TABLE.preprocessing(_table_part(encoding)) if encoding.columns else None)

    def spline_features(self, encoding: Encoding) -> Preprocessing:
        return WithTexts(encoding, _TABLE.spline_features(_table_part(encoding)))

    def standardised(self, encoding: Encoding) -> list[bool]:
        columns = _TABLE.standardised(_table_part(encoding))
        return columns + [encoding.frozen] * (encoding.row_shape[0] - len(columns))

    def coarsen(self, inputs: Tensor, encoding: Encoding) -> Tensor:
        """Tokens become a short bag of words."""
        if encoding.frozen:
            return inputs
        tokens = inputs[:, len(encoding.columns) - encoding.row_shape[0] :].long()
        bags = inputs.new_zeros(len(inputs), _WORD_BUCKETS).scatter_add(
            1, tokens % _WORD_BUCKETS, (tokens >= 0).float()
        )
        return torch.cat([inputs[:, : -tokens.shape[1]], bags.clamp_max(1)], 1)

    def distort(self, rows: Tensor, preprocess: Preprocessing, noise: float) -> Tensor:
        """Tokens are dropped, where numbers get noise."""
        if isinstance(preprocess, WithTexts) and not preprocess.texts:
            inputs = preprocess(rows)
            tokens = inputs[:, -preprocess.widths[-1] :]
            is_inner = (tokens.roll(-1, 1) != NO_TOKEN) & (tokens.roll(1, 1) != NO_TOKEN)  # so that no text is emptied
            tokens[is_inner & (torch.rand_like(tokens) < _TOKENS_DROPPED)] = NO_TOKEN
            return inputs
        return super().distort(rows, preprocess, noise)

    def damage(self, rows: np.ndarray, encoding: Encoding, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Also drop a share of each text's words."""
        width = len(encoding.columns)
        damaged = _TABLE.damage(numbers := rows[:, :width].astype(np.float64), _table_part(encoding), rate, rng)
        rows[:, :width] = numbers
        for (row, place), text in np.ndenumerate(rows[:, width:]):
            words = text.split()
            if len(kept := [word for word in words if rng.random() >= rate]) < len(words):
                rows[row, width + place], damaged[row] = " ".join(kept), True
        return damaged

    def previews(
        self, rows: Rows, ids: Sequence[str], encoding: Encoding, source: Path | None, data: DataSettings, site: str
    ) -> list[Preview]:
        table = source if source and source.is_file() else None
        others = _TABLE.previews(_without_texts(rows, encoding), ids, _table_part(encoding), table, data, site)
        renamed = {fold_column(own): shared for own, shared in data.column_names.get(site, {}).items()}
        shown, previews = set(map(fold_column, encoding.texts)), []
        for row, other in zip(rows.inputs[:, len(encoding.columns) :], others, strict=True):
            starts = (text[:_LONGEST_PREVIEW] + " …" * (len(text) > _LONGEST_PREVIEW) for text in row)
            cells = {
                name: cell
                for name, cell in (other.cells or {}).items()
                if fold_column(renamed.get(fold_column(name), name)) not in shown
            }
            previews.append(Preview(cells=cells, texts=dict(zip(encoding.texts, starts, strict=True))))
        return previews

    def read_inputs(self, source: Any, encoding: Encoding, reading: Reading) -> Inputs:
        return read_lone_texts(source, encoding, reading) or super().read_inputs(source, encoding, reading)

    def rows_of(self, finder: ColumnFinder, encoding: Encoding, reading: Reading) -> np.ndarray:
        return files.with_texts(super().rows_of(finder, encoding, reading), finder, encoding.texts)

    def onnx_inputs(self, encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
        from common.kinds.text.export import TABLE_ROWS, text_inputs

        own = {name: values[: len(encoding.columns)] for name, values in scaling.items()}
        table = _TABLE.onnx_inputs(_table_part(encoding), own, TABLE_ROWS) if encoding.columns else None
        return text_inputs(encoding, table, rows_name)

    def write_rows(self, stem: Path, rows: Rows, classes: Sequence[str], encoding: Encoding) -> tuple[Path, list[str]]:
        ids, width = [f"row-{number:07}" for number in range(len(rows))], len(encoding.columns)
        lines = (
            (name, *as_cells(row[:width].astype(np.float64), encoding.columns).values(), *row[width:], classes[label])
            for name, row, label in zip(ids, rows.inputs, rows.labels.tolist(), strict=True)
        )
        header = "row_id", *(column.name for column in encoding.columns), *encoding.texts, "given_label"
        write_csv(path := stem.with_suffix(".csv"), chain([header], lines))
        return path, ids

    def written_settings(self, encoding: Encoding) -> dict[str, Any]:
        settings = _TABLE.written_settings(_table_part(encoding))
        return settings | {"name": self.name, "columns": settings["columns"] | dict.fromkeys(encoding.texts, "text")}
