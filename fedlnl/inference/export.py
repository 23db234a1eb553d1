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

from common.data.encoding import TextEncoderSpec
from common.errors import FedLNLError
from common.files import write_bytes, write_text
from common.kinds import input_kind
from common.kinds.base import OnnxInputs
from common.models.backbones import restore_frozen
from common.models.saved_model import SavedModel
from common.models.text_features import restore_text_encoder, standalone_tokenizer

_OPSET = 20
_TOLERANCE = 1e-3
_ROWS = "fedlnl/rows"


class _Whole(nn.Module):
    """From stored rows, as floats, to probabilities."""

    def __init__(self, saved: SavedModel) -> None:
        super().__init__()
        classifier = saved.classifier(torch.device("cpu"))
        encoding, weights = saved.encoding, saved.frozen_weights
        self.preprocess, self.network = classifier.preprocess, classifier.network
        self.backbone, self._columns, self._texts = (
            restore_frozen(encoding, weights),
            len(encoding.columns),
            len(encoding.texts),
        )
        spec = encoding.backbone
        self.reader = restore_text_encoder(spec, weights) if isinstance(spec, TextEncoderSpec) and spec.frozen else None

    def forward(self, rows: Tensor) -> Tensor:
        if self.backbone:
            rows = self.backbone.encode(rows)
        if self.reader:
            features = self.reader.encode(rows[:, self._columns :], self._texts)
            rows = torch.cat([rows[:, : self._columns], features.double()], 1)
        return self.network(self.preprocess(rows)).softmax(1)


def tokenizer_path(out: Path) -> Path:
    return out.with_suffix(".tokenizer.json")


def export_onnx(run: Path, out: Path) -> float:
    """Write the file, and return the largest difference between its probabilities and PyTorch's on sample rows."""
    onnxruntime.disable_telemetry_events()  # for Windows, and for a caller who imported it before fedlnl
    saved = SavedModel.load(run)
    whole, front = _Whole(saved).eval(), input_kind(saved.encoding).onnx_inputs(saved.encoding, saved.scaling, _ROWS)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            whole,
            (torch.tensor(front.sample[:3]),),
            input_names=[_ROWS],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"} | ({1: "width"} if front.any_width else {}),),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    model = program.model_proto
    _replace_input(model, front)
    _add_labels(model, list(saved.classes))
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    if saved.card:
        model.metadata_props.add(key="training", value=saved.card.model_dump_json())
    if saved.encoding.texts:
        tokenizer = standalone_tokenizer(saved.frozen_weights)
        model.metadata_props.add(key="tokenizer", value=tokenizer)
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = whole(torch.tensor(front.sample)).numpy()
    difference = float(np.abs(session.run(["probabilities"], front.feed)[0] - expected).max())
    if not difference <= _TOLERANCE:
        raise FedLNLError(
            f"The export's probabilities are off by {difference:.2g}, so it was not written. Use `predict`."
        )
    write_bytes(out, content)
    if saved.encoding.texts:
        write_text(tokenizer_path(out), tokenizer)
    return difference


def _replace_input(model: onnx.ModelProto, front: OnnxInputs) -> None:
    # The exporter's own names, such as `view` or `softmax`, must not clash with a column's.
    onnx.compose.add_prefix_graph(model.graph, "network/", rename_inputs=False, rename_outputs=False, inplace=True)
    graph, nodes = model.graph, [*front.nodes, *model.graph.node]
    del graph.input[:], graph.node[:]
    graph.input.extend(front.inputs)
    graph.node.extend(nodes)
    graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in front.constants.items())


def _add_labels(model: onnx.ModelProto, classes: list[str]) -> None:
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.array(classes, object), "fedlnl/classes"))
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["fedlnl/best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["fedlnl/classes", "fedlnl/best"], ["label"]))
    graph.output.append(helper.make_tensor_value_info("label", TensorProto.STRING, ["batch"]))
    helper.set_model_props(model, {"classes": json.dumps(classes, ensure_ascii=False)})
