"""Texts in an ONNX graph: each comes as the tokenizer's ids and mask, since ONNX has no tokenizer of its own."""

import numpy as np
from onnx import TensorProto, helper

from common.data.encoding import NO_TOKEN, Encoding, TextEncoderSpec
from common.kinds.base import OnnxInputs

TABLE_ROWS = "fedlnl/table"
_SAMPLE_LENGTHS = np.array([7, 3, 5, 7, 2])


def text_inputs(encoding: Encoding, table: OnnxInputs | None, rows_name: str) -> OnnxInputs:
    """`table` holds the other columns' inputs, which end in TABLE_ROWS."""
    assert isinstance(encoding.backbone, TextEncoderSpec)
    rows = len(table.sample if table else _SAMPLE_LENGTHS)
    inputs, nodes, constants, sample, feed = table[:5] if table else ([], [], {}, np.zeros((rows, 0)), {})
    mask = np.arange(_SAMPLE_LENGTHS.max()) < np.resize(_SAMPLE_LENGTHS, rows)[:, None]
    random, steps = np.random.default_rng(0), []
    for place, text in enumerate(encoding.texts):
        ids, present = (f"{text}_" * (len(encoding.texts) > 1) + each for each in ("input_ids", "attention_mask"))
        feed |= {ids: random.integers(2, 6, mask.shape), present: mask.astype(np.int64)}
        sample = np.hstack([sample, np.where(mask, feed[ids], NO_TOKEN)])
        inputs += [
            helper.make_tensor_value_info(each, TensorProto.INT64, ["batch", "tokens"]) for each in (ids, present)
        ]
        steps.append(step := f"fedlnl/text{place}")
        nodes += [
            helper.make_node("Cast", [present], [f"{step}/present"], to=TensorProto.BOOL),
            helper.make_node("Where", [f"{step}/present", ids, "fedlnl/no_token"], [f"{step}/ids"]),
            helper.make_node("Unsqueeze", [f"{step}/ids", "fedlnl/text_axis"], [step]),
        ]
    nodes += [
        helper.make_node("Concat", steps, ["fedlnl/texts"], axis=1),  # which refuses texts of different lengths
        helper.make_node("Flatten", ["fedlnl/texts"], ["fedlnl/ids"], axis=1),
        helper.make_node("Cast", ["fedlnl/ids"], ["fedlnl/tokens"], to=TensorProto.DOUBLE),
        helper.make_node("Concat", [*[TABLE_ROWS] * bool(table), "fedlnl/tokens"], [rows_name], axis=1),
    ]
    constants |= {"fedlnl/no_token": np.array(NO_TOKEN), "fedlnl/text_axis": np.array([1])}
    return OnnxInputs(inputs, nodes, constants, sample, feed, any_width=True)
