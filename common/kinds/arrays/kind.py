"""The kind of plain feature vectors, which is also what a frozen backbone makes of any other."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.data.encoding import DAY, Column, Encoding, Shape
from common.data.reading import Reading
from common.data.rows import Rows
from common.data.spreadsheet import write_csv
from common.errors import InputError
from common.kinds.arrays.files import check_inputs, is_array_file, numbered, read_array
from common.kinds.base import Inputs, Kind, OnnxInputs, Preprocessing, Preview
from common.settings import DataSettings

_FEATURES_SHOWN = 30
_SAMPLE_ROWS = 5


class Standardise(Preprocessing):
    mean: Tensor
    std: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.widths = shape, [math.prod(shape)]
        self.register_buffer("mean", torch.zeros(shape[-1]))
        self.register_buffer("std", torch.ones(shape[-1]))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows.float() - self.mean) / self.std


class ArrayKind(Kind):
    def describes(self, encoding: Encoding) -> bool:
        return len(encoding.input_shape) == 1

    def columns(self, encoding: Encoding, prefix: str = "x") -> Sequence[Column]:
        return [Column(name=f"{prefix}{place}") for place in range(encoding.input_shape[0])]

    def preprocessing(self, encoding: Encoding) -> Preprocessing:
        return Standardise(encoding.row_shape)

    def standardised(self, encoding: Encoding) -> list[bool]:
        return [True] * encoding.row_shape[0]

    def distort(self, rows: Tensor, preprocess: Preprocessing, noise: float) -> Tensor:
        inputs = preprocess(rows)
        return inputs + noise * torch.randn_like(inputs)

    def damage(self, rows: np.ndarray, encoding: Encoding, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Redraw a share of each column's values."""
        damaged = np.zeros(len(rows), bool)
        for column, values in zip(self.columns(encoding), rows.T, strict=True):
            chosen, known = rng.random(len(values)) < rate, values[~np.isnan(values)]
            if not len(known):
                continue
            before = values[chosen]
            if column.is_date:  # whole days, where the column has no times: a time would give the damage away
                step = 1 if (known % DAY).any() else DAY
                values[chosen] = step * rng.integers(known.min() // step, known.max() // step + 1, chosen.sum())
            elif column.categories is None:
                values[chosen] = rng.uniform(known.min(), known.max(), chosen.sum())
            else:
                values[chosen] = rng.choice(np.unique(known), chosen.sum())
            damaged[chosen] |= values[chosen] != before
        return damaged

    def previews(
        self, rows: Rows, ids: Sequence[str], encoding: Encoding, source: Path | None, data: DataSettings, site: str
    ) -> list[Preview]:
        columns = self.columns(encoding, "feature ")[:_FEATURES_SHOWN]
        return [Preview(cells=as_cells(row, columns)) for row in rows.inputs]

    def read_inputs(self, source: Any, encoding: Encoding, reading: Reading) -> Inputs:
        if is_array_file(source):
            return numbered(check_inputs(read_array(source), str(source)), source, encoding.input_shape)
        if isinstance(source, Path):
            raise InputError(f"This model cannot take {source}. Give an .npy file, or an .npz with x_test.")
        return numbered(check_inputs(source, "The array"), "The array", encoding.input_shape)

    def onnx_inputs(self, encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
        from onnx import TensorProto, helper

        inputs = [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *encoding.input_shape])]
        sample, nodes = typical_rows(scaling), [helper.make_node("Identity", ["features"], [rows_name])]
        return OnnxInputs(inputs, nodes, {}, sample, {"features": sample})

    def write_rows(self, stem: Path, rows: Rows, classes: Sequence[str], encoding: Encoding) -> tuple[Path, list[str]]:
        ids, columns = [f"row-{number:07}" for number in range(len(rows))], self.columns(encoding)
        lines = (
            (name, *as_cells(rows.store[position], columns).values(), classes[label])
            for name, position, label in zip(ids, rows.positions.tolist(), rows.labels.tolist(), strict=True)
        )
        header = "row_id", *(column.name for column in columns), "given_label"
        write_csv(path := stem.with_suffix(".csv"), chain([header], lines))
        return path, ids

    def written_settings(self, encoding: Encoding) -> dict[str, Any]:
        columns = {each.name: each.setting for each in self.columns(encoding)}
        return {"name": "table", "label": "given_label", "id": "row_id", "columns": columns}


def pace_of_a_head(classes: int) -> dict[str, Any]:
    """Return the `train` keys for a head on a frozen encoder's features.

    With hundreds of features and few rows, even a linear head learns the wrong labels unless it is held back. Among
    many classes each gets a smaller part of a batch's gradient, and would not be learned at the same rate.
    """
    return {"lr": round(0.001 * math.sqrt(max(1, classes / 10)), 4), "weight_decay": 0.03}


def typical_rows(scaling: Mapping[str, Tensor]) -> np.ndarray:
    mean, std = scaling["mean"].numpy(), scaling["std"].numpy()
    return (mean + std * np.random.default_rng(0).normal(size=(_SAMPLE_ROWS, len(mean)))).astype(np.float32)


def as_cells(row: np.ndarray, columns: Sequence[Column]) -> dict[str, str]:
    return {column.name: column.as_text(value) for column, value in zip(columns, row, strict=False)}
