"""A table in an ONNX graph: one input for each column, with categories as text."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper
from torch import Tensor

from common.data.encoding import Encoding
from common.data.numbers import MISSING
from common.kinds.arrays.kind import typical_rows
from common.kinds.base import OnnxInputs

_COARSEST_STEP = 1e-3


def table_inputs(encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
    sample, inputs, nodes, feed = typical_rows(scaling).astype(np.float64), [], [], {}
    # A column's input is float32, unless that is too coarse for its spread, as it is for a timestamp.
    steps = np.spacing(scaling["mean"].abs().float().numpy()) / scaling["std"].numpy()
    for place, column in enumerate(encoding.columns):
        name = source = f"{column.name}_" if column.name in ("label", "probabilities") else column.name
        if column.categories is None:
            is_wide = steps[place] > _COARSEST_STEP and encoding.numbers == "robust"
            sample[0, place] = np.nan
            feed[name] = sample[:, place].astype(np.float64 if is_wide else np.float32)
        else:
            texts = np.array([*column.categories, "\1unlisted", ""], object)
            sample[:, place] = (len(texts) - 1 - np.arange(len(sample))) % len(texts)
            feed[name] = texts[sample[:, place].astype(int)]
            nodes.append(_category_lookup(name, source := f"fedlnl/code{place}", column.categories))
        inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed[name].dtype), ["batch"]))
        nodes.append(helper.make_node("Cast", [source], [f"fedlnl/number{place}"], to=TensorProto.DOUBLE))
        nodes.append(helper.make_node("Unsqueeze", [f"fedlnl/number{place}", "fedlnl/axis"], [f"fedlnl/column{place}"]))
    nodes.append(helper.make_node("Concat", [f"fedlnl/column{each}" for each in range(len(feed))], [rows_name], axis=1))
    return OnnxInputs(inputs, nodes, {"fedlnl/axis": np.array([1])}, sample, feed)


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
