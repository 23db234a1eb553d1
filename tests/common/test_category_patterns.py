import itertools
import unicodedata

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from common.data.encoding import Column, Encoding
from common.kinds.table.cells import category_places
from common.kinds.table.export import table_inputs

CATEGORIES = [
    (
        "dark brown",
        "Straße",
        "Éire",
        "ΟΔΟΣ",
        "İzmir",
        "Việt Nam",
        "서울",
        "office",
        "a.b (c)|[d]",
        "=x",
        "\\N?",
        "ssss",
    ),
    ("1", "02", "3.0", "428", "428.0", "1.5", "-1", "2024-01-31", "2024-01-31 10:00:00"),
    ("AA", "Aa", "aa", "NA", "-", "+"),
]
STRANGERS = ["", " ", "n/A", "NuLL", "na", "aA", "Eire", "darkbrown", "axb (c)|[d]", "STRASSE", "oﬃce", "sßs", "0428"]
STRANGERS += [
    "1.0",
    "001",
    "1,00",
    "2",
    "3",
    "1.50",
    "10",
    "2024-01-31T00:00:00",
    "2024-01-31 10:00:00.000",
    "Viê\u0323t nam",
]


def spellings(text):
    mixed = "".join(each.upper() if place % 2 else each for place, each in enumerate(text))
    for form, spacing in itertools.product((text, text.upper(), text.lower(), mixed, f"'{text}"), (" ", " \u00a0\t")):
        yield from (form.replace(" ", spacing), f"{spacing}{form}\n", unicodedata.normalize("NFD", form), f"{form}x")


@pytest.mark.parametrize("categories", CATEGORIES)
def test_onnx_finds_the_category_that_reading_finds(categories):
    encoding = Encoding(input_shape=(1,), columns=(Column(name="x", categories=categories),))
    front = table_inputs(encoding, {"mean": torch.zeros(1), "std": torch.ones(1)}, "rows")
    constants = [numpy_helper.from_array(values, name) for name, values in front.constants.items()]
    rows = helper.make_tensor_value_info("rows", TensorProto.DOUBLE, ["batch", 1])
    graph = helper.make_graph(front.nodes, "front", front.inputs, [rows], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    texts = [*STRANGERS, *(form for text in categories for form in spellings(text))]
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": np.array(texts, object)})
    places = category_places([text.strip() for text in texts], categories)  # as a table holds its cells
    assert set(places) == set(range(len(categories) + 2))
    assert dict(zip(texts, found[:, 0], strict=True)) == dict(zip(texts, places, strict=True))
