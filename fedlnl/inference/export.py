"""A model as one ONNX file, with its preprocessing and its class names."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from common.data.numbers import MISSING
from common.encoding import Column, Encoding
from common.errors import FedLNLError
from common.files import write_bytes
from common.saved_model import SavedModel

_OPSET, _ML_OPSET = 18, 3
_TOLERANCE = 1e-3
_ROWS = "fedlnl/rows"
_SAMPLE_ROWS = 5


class _Whole(nn.Module):
    """From stored rows, as floats, to probabilities."""

    def __init__(self, saved: SavedModel) -> None:
        super().__init__()
        classifier = saved.classifier(torch.device("cpu"))
        self.backbone, self.preprocess, self.network = (
            saved.frozen_backbone(),
            classifier.preprocess,
            classifier.network,
        )

    def forward(self, rows: Tensor) -> Tensor:
        if self.backbone:
            rows = self.backbone(rows.permute(0, 3, 1, 2))
        return self.network(self.preprocess(rows)).softmax(1)


def export_onnx(run: Path, out: Path) -> float:
    """Write the file, and return the largest difference between its probabilities and PyTorch's on sample rows."""
    saved = SavedModel.load(run)
    whole, sample, wide = _Whole(saved).eval(), _sample_rows(saved), _needs_float64(saved)
    dtype = torch.float64 if saved.encoding.columns else torch.float32
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            whole,
            (torch.tensor(sample[:3], dtype=dtype),),
            input_names=[_ROWS],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model = program.model_proto
    _add_preprocessing(model, saved.encoding, wide)
    _add_labels(model, list(saved.classes))
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = whole(torch.tensor(sample, dtype=dtype)).numpy()
    difference = float(np.abs(session.run(["probabilities"], _feed(sample, saved.encoding, wide))[0] - expected).max())
    if not difference <= _TOLERANCE:
        raise FedLNLError(
            f"The export's probabilities are off by {difference:.2g}, so it was not written. Use `predict`."
        )
    write_bytes(out, content)
    return difference


def _needs_float64(saved: SavedModel) -> list[bool]:
    """A column's input is float32, unless that is too coarse for its spread, as it is for a timestamp."""
    centres, scales = (saved.scaling[name].numpy() for name in ("mean", "std"))
    too_coarse = np.spacing(np.abs(centres).astype(np.float32)) > _TOLERANCE * scales
    return list(too_coarse & (saved.encoding.numbers == "robust"))


def _sample_rows(saved: SavedModel) -> np.ndarray:
    encoding, rng = saved.encoding, np.random.default_rng(0)
    if len(encoding.input_shape) == 3:
        return rng.integers(256, size=(_SAMPLE_ROWS, *encoding.input_shape), dtype=np.uint8)
    deviations = rng.normal(size=(_SAMPLE_ROWS, *encoding.input_shape))
    rows = (saved.scaling["mean"].numpy() + deviations * saved.scaling["std"].numpy()).astype(np.float32)
    for place, column in enumerate(encoding.columns):
        if column.categories is None:
            rows[0, place] = np.nan
        else:
            rows[:, place] = (len(column.categories) + 1 - np.arange(_SAMPLE_ROWS)) % (len(column.categories) + 2)
    return rows


def _input_name(column: Column) -> str:
    return f"{column.name}_" if column.name in ("label", "probabilities") else column.name


def _feed(rows: np.ndarray, encoding: Encoding, wide: list[bool]) -> dict[str, np.ndarray]:
    if not encoding.columns:
        return {"images" if rows.ndim == 4 else "features": rows}
    return {
        _input_name(column): values.astype(np.float64 if is_wide else np.float32)
        if column.categories is None
        else np.array([*column.categories, "\1unlisted", ""], object)[values.astype(int)]
        for column, values, is_wide in zip(encoding.columns, rows.T, wide, strict=True)
    }


def _add_preprocessing(model: onnx.ModelProto, encoding: Encoding, wide: list[bool]) -> None:
    """Replace the graph's input with the ones that a user has at hand."""
    # The exporter's own names, such as `view` or `softmax`, must not meet a column's.
    onnx.compose.add_prefix_graph(model.graph, "network/", rename_inputs=False, rename_outputs=False, inplace=True)
    graph, shape = model.graph, encoding.input_shape
    if encoding.columns:
        inputs, nodes = _table_input(encoding.columns, wide)
        graph.initializer.append(numpy_helper.from_array(np.array([1]), "fedlnl/axis"))
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    elif len(shape) == 3:
        inputs = [helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", "height", "width", shape[2]])]
        graph.initializer.append(numpy_helper.from_array(np.array(shape[:2]), "fedlnl/size"))
        nodes = [
            helper.make_node("Cast", ["images"], ["fedlnl/pixels"], to=TensorProto.FLOAT),
            helper.make_node("Transpose", ["fedlnl/pixels"], ["fedlnl/planes"], perm=[0, 3, 1, 2]),
            helper.make_node(
                "Resize",
                ["fedlnl/planes", "", "", "fedlnl/size"],
                ["fedlnl/resized"],
                mode="linear",
                antialias=1,
                exclude_outside=1,
                axes=[2, 3],
            ),
            helper.make_node("Transpose", ["fedlnl/resized"], [_ROWS], perm=[0, 2, 3, 1]),
        ]
    else:
        inputs = [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *shape])]
        nodes = [helper.make_node("Identity", ["features"], [_ROWS])]
    nodes += list(graph.node)
    del graph.input[:], graph.node[:]
    graph.input.extend(inputs)
    graph.node.extend(nodes)


def _table_input(
    columns: tuple[Column, ...], wide: list[bool]
) -> tuple[list[onnx.ValueInfoProto], list[onnx.NodeProto]]:
    inputs, nodes = [], []
    for place, column in enumerate(columns):
        name = _input_name(column)
        number = TensorProto.DOUBLE if wide[place] else TensorProto.FLOAT
        kind = number if column.categories is None else TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(name, kind, ["batch"]))
        if column.categories is not None:
            nodes.append(_category_lookup(name, f"fedlnl/code{place}", column.categories))
            name = f"fedlnl/code{place}"
        nodes.append(helper.make_node("Cast", [name], [f"fedlnl/number{place}"], to=TensorProto.DOUBLE))
        nodes.append(helper.make_node("Unsqueeze", [f"fedlnl/number{place}", "fedlnl/axis"], [f"fedlnl/column{place}"]))
    joined = helper.make_node("Concat", [f"fedlnl/column{place}" for place in range(len(columns))], [_ROWS], axis=1)
    return inputs, [*nodes, joined]


def _category_lookup(source: str, target: str, categories: tuple[str, ...]) -> onnx.NodeProto:
    """ONNX's own case folding needs a system locale, so the usual spellings are listed instead."""
    places = [*((text, len(categories) + 1) for text in MISSING), *((text, n) for n, text in enumerate(categories))]
    codes = {form: float(code) for text, code in places for form in (text.lower(), text.upper(), text.title(), text)}
    return helper.make_node(
        "LabelEncoder",
        [source],
        [target],
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_floats=list(codes.values()),
        default_float=float(len(categories)),
    )


def _add_labels(model: onnx.ModelProto, classes: list[str]) -> None:
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.array(classes, object), "fedlnl/classes"))
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["fedlnl/best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["fedlnl/classes", "fedlnl/best"], ["label"]))
    graph.output.append(helper.make_tensor_value_info("label", TensorProto.STRING, ["batch"]))
    helper.set_model_props(model, {"classes": json.dumps(classes, ensure_ascii=False)})
