"""A table in an ONNX graph: one input for each column, with categories as text and dates as seconds since 1970."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper
from torch import Tensor

from common.data.encoding import Encoding
from common.kinds.arrays.kind import typical_rows
from common.kinds.base import OnnxInputs
from common.kinds.table.cells import category_places
from common.kinds.table.patterns import category_patterns

_COARSEST_STEP = 1e-3


def table_inputs(encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
    sample, inputs, nodes, feed = typical_rows(scaling).astype(np.float64), [], [], {}
    constants = {"fedlnl/axis": np.array([1])}
    # A column's input is float32, unless that is too coarse for its spread, as it is for a timestamp.
    steps = np.spacing(scaling["mean"].abs().float().numpy()) / scaling["std"].numpy()
    for place, column in enumerate(encoding.columns):
        name = source = f"{column.name}_" if column.name in ("label", "probabilities") else column.name
        if column.categories is None:
            is_wide = column.is_date or (steps[place] > _COARSEST_STEP and encoding.numbers == "robust")
            sample[0, place] = np.nan
            feed[name] = sample[:, place].astype(np.float64 if is_wide else np.float32)
        else:
            texts = ["", "\1unlisted", *(form for text in column.categories for form in (text, f" {text.upper()}"))]
            feed[name] = np.resize(np.array(texts, object), len(sample))
            sample[:, place] = category_places([text.strip() for text in feed[name]], column.categories)
            nodes += _category_lookup(name, source := f"fedlnl/code{place}", column.categories, constants)
        inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed[name].dtype), ["batch"]))
        nodes.append(helper.make_node("Cast", [source], [f"fedlnl/number{place}"], to=TensorProto.DOUBLE))
        nodes.append(helper.make_node("Unsqueeze", [f"fedlnl/number{place}", "fedlnl/axis"], [f"fedlnl/column{place}"]))
    nodes.append(helper.make_node("Concat", [f"fedlnl/column{each}" for each in range(len(feed))], [rows_name], axis=1))
    return OnnxInputs(inputs, nodes, constants, sample, feed)


def _category_lookup(
    source: str, target: str, categories: tuple[str, ...], constants: dict[str, np.ndarray]
) -> list[onnx.NodeProto]:
    """ONNX's own case folding needs a system locale and knows no spaces, so each category is a regular expression."""
    patterns = category_patterns(categories)
    constants |= {f"fedlnl/place{place}": np.array(place, np.float32) for place in range(len(categories) + 2)}
    nodes, found = [], f"fedlnl/place{len(categories)}"
    for step, (pattern, place) in enumerate(patterns, 1):
        matches, result = f"{target}/matches{step}", target if step == len(patterns) else f"{target}/after{step}"
        nodes.append(helper.make_node("RegexFullMatch", [source], [matches], pattern=pattern))
        nodes.append(helper.make_node("Where", [matches, f"fedlnl/place{place}", found], [found := result]))
    return nodes
