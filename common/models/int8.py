"""A frozen encoder in ONNX Runtime, with its matrix products in 8-bit integers. This is the fast way on a CPU."""

import io
import logging
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from common.models.weight_names import Encoder

if TYPE_CHECKING:
    import onnx

logger = logging.getLogger("fedlnl")

RowEncoder = Callable[[Tensor], np.ndarray]
"""Takes one prepared row, as a batch of one. Activations are scaled by their range, which no other row may move."""

_LARGEST_WEIGHT = 63
"""Without VNNI, x86 adds two products in 16 bits. Larger weights would overflow there, and only there."""
_LARGEST_ERROR = 0.25
"""As a share of the distance between different rows' features."""


def to_int8(encoder: Encoder) -> RowEncoder | None:
    """Return None if the encoder cannot be converted, or loses too much by it.

    That is judged on made-up rows, so that it does not depend on a site's data.
    """
    probes = encoder.probes()
    with torch.no_grad():
        expected = np.concatenate([encoder.features(each).numpy() for each in probes])
    try:
        converted = _session(_quantised(_traced(encoder, probes)))
        found = np.concatenate([converted(each) for each in probes])
    except Exception as error:  # the exporter and the runtime each have many of their own
        logger.info("The encoder stays in PyTorch, as it cannot be converted: %s", str(error)[:200])
        return None
    error_share = np.linalg.norm(found - expected) / np.linalg.norm(expected - np.roll(expected, 1, 0))
    if not error_share <= _LARGEST_ERROR:
        logger.info("The encoder stays in PyTorch, as 8-bit integers change its features too much")
        return None
    return converted


class _Features(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: Tensor) -> Tensor:
        return self.encoder.features(inputs)


def _traced(encoder: Encoder, probes: list[Tensor]) -> "onnx.ModelProto":
    """The tracing exporter takes two seconds where the newer one takes eight, and every site waits for it."""
    import onnx

    varying = {axis: f"axis_{axis}" for axis, size in enumerate(probes[0].shape) if size != probes[-1].shape[axis]}
    options = {"input_names": ["inputs"], "dynamic_axes": {"inputs": varying} if varying else None}
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), io.BytesIO() as file:
        torch.onnx.export(_Features(encoder).eval(), (probes[0],), file, opset_version=20, dynamo=False, **options)  # type: ignore[arg-type]
        return onnx.load_from_string(file.getvalue())


def _quantised(model: "onnx.ModelProto") -> "onnx.ModelProto":
    """Give each output of a dense layer a scale of its own. ONNX Runtime's tool for this needs files, and seconds."""
    from onnx import TensorProto, helper, numpy_helper

    graph, nodes = model.graph, []
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        matrix = constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if matrix is None or len(matrix.dims) != 2:
            nodes.append(node)
            continue
        weights, own = numpy_helper.to_array(matrix), node.output[0]
        scales = np.maximum(np.abs(weights).max(0), np.finfo(np.float32).eps) / np.float32(_LARGEST_WEIGHT)
        for name, values in ((f"{own}/w", np.rint(weights / scales).astype(np.int8)), (f"{own}/w_scale", scales)):
            constants[name] = numpy_helper.from_array(values, name)
        # ONNX Runtime fuses these five, and the bias after them.
        nodes += [
            helper.make_node("DynamicQuantizeLinear", node.input[:1], [f"{own}/x", f"{own}/x_scale", f"{own}/x_zero"]),
            helper.make_node("MatMulInteger", [f"{own}/x", f"{own}/w", f"{own}/x_zero"], [f"{own}/sums"]),
            helper.make_node("Cast", [f"{own}/sums"], [f"{own}/floats"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{own}/x_scale", f"{own}/w_scale"], [f"{own}/scale"]),
            helper.make_node("Mul", [f"{own}/floats", f"{own}/scale"], [own]),
        ]
    used = {name for node in nodes for name in node.input}
    kept = [each for name, each in constants.items() if name in used]
    graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _session(model: "onnx.ModelProto") -> RowEncoder:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows, and for a caller who imported it before fedlnl
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {"inputs": inputs.contiguous().numpy()})[0]
