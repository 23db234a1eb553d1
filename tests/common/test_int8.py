"""On a CPU, a frozen encoder runs in 8-bit integers, unless that would spoil its features."""

import json
import logging

import numpy as np
import onnx
import pytest
import torch
import transformers
from support import as_file, pictures, train
from texts import save_encoder
from torch import nn

import fedlnl
from common import work
from common.data.encoding import Encoding
from common.data.rows import Rows
from common.models import forward, int8
from common.models.features import extractor_for
from common.models.pretrained import describe_backbone, fetch_backbone
from common.models.weight_names import Encoder
from common.settings import ModelSettings

CPU = torch.device("cpu")
TEXTS = np.array(["Refund my invoice", "hello", "", "password locked again today please", "my price is"], object)[
    :, None
]


@pytest.fixture(autouse=True)
def tiny_encoders_are_converted_too(monkeypatch):
    monkeypatch.setattr(forward, "_FEWEST_WEIGHTS_CONVERTED", 0)


def save_backbone(folder):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 16, "patch_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, initializer_range=0.1)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 16}))
    return "model=transformers", f"model.path={folder}", "model.frozen=true"


def frozen(kind, folder):
    """Return an encoding, its weights and some rows."""
    if kind == "sentence":
        save_encoder(folder)
        encoding, rows = Encoding(input_shape=(1,), texts=("message",)), TEXTS
    else:
        save_backbone(folder)
        encoding, rows = Encoding(input_shape=(8, 8, 3)), pictures(40)["x_train"]
    model = ModelSettings(name=kind, backbone="tiny", path=folder, pretrained=True, frozen=True)
    encoder = fetch_backbone(describe_backbone(model, encoding), model)
    return encoding.model_copy(update={"backbone": encoder.spec}), encoder.state_dict() | encoder.companions, rows


@pytest.mark.parametrize("kind", ["transformers", "sentence"])
@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_features_are_close_to_the_exact_ones_and_depend_on_their_row_alone(tmp_path, kind, precision):
    encoding, weights, rows = frozen(kind, tmp_path)
    exact, fast = (extractor_for(encoding, weights, CPU, each) for each in ("fp32", precision))
    expected, found = (each.features_of(Rows.of(rows), "north").inputs for each in (exact, fast))
    assert 1e-5 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.05
    assert np.array_equal(fast.transform(rows[3:4])[0], found[3])


class Dense(Encoder):
    def __init__(self, weights):
        super().__init__(nn.Linear(*weights.shape[::-1], bias=False))
        self.body.weight.data = weights

    def features(self, inputs):
        return self.body(inputs)[:, 0]

    def probes(self):
        return list(torch.tensor([[1.0, 0, 255], [0, 3, 255], [7, 1, 255]]).view(3, 1, 1, 3))


def test_weights_by_hand_leave_room_for_a_cpu_that_adds_in_16_bits():
    encoder = Dense(torch.tensor([[6.3, -2.0, 0.14], [0.0, 0.0, 0.0]]))
    graph = int8._quantised(int8._traced(encoder, encoder.probes())).graph
    (weights,) = (onnx.numpy_helper.to_array(each) for each in graph.initializer if len(each.dims) == 2)
    assert weights.T.tolist() == [[63, -20, 1], [0, 0, 0]]
    assert np.iinfo(np.int16).max >= 2 * 255 * int(np.abs(weights).max())


def test_an_encoder_that_rounding_would_spoil_is_not_converted():
    assert int8.to_int8(Dense(torch.tensor([[6.3, -2.0, 0.1]])))
    assert int8.to_int8(Dense(torch.tensor([[0.04, -0.02, 6.3]]))) is None  # all that differs rounds to 0


def test_an_encoder_that_cannot_be_converted_gives_the_exact_features(tmp_path, monkeypatch):
    encoding, weights, rows = frozen("transformers", tmp_path)
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: 1 / 0)
    exact, fallen_back = (extractor_for(encoding, weights, CPU, each).transform(rows) for each in ("fp32", "auto"))
    assert np.array_equal(exact, fallen_back)


def test_a_run_trains_in_its_precision_and_predicts_exactly_unless_told_otherwise(tmp_path):
    arrays = pictures(30)
    words = *as_file(tmp_path, arrays), *save_backbone(tmp_path / "backbone"), "method=fedavg"
    exact, fast = (train(tmp_path / each, *words, f"precision={each}") for each in ("fp32", "auto"))

    def confidences(run, **options):
        return fedlnl.load(run.folder, **options).predict(arrays["x_test"])["confidence"].to_numpy()

    assert 0 < np.abs(confidences(exact) - confidences(fast)).max() < 0.1
    assert np.array_equal(confidences(fast), confidences(fast, precision="fp32"))
    assert 0 < np.abs(confidences(fast) - confidences(fast, precision="auto")).max() < 0.1
    with pytest.raises(fedlnl.InputError, match="precision=int4 is not valid"):
        fedlnl.load(fast.folder, precision="int4")


def test_the_time_left_covers_all_rows_that_the_cache_lacks(tmp_path, monkeypatch, caplog):
    encoding, weights, images = frozen("transformers", tmp_path)
    sites = {"north": Rows.of(images[:3]), "south": Rows.of(images[3:10]), "west": Rows.of(images[10:])}
    extractor_for(encoding, weights, CPU).features_of(sites["north"], "north")
    monkeypatch.setattr(work, "_SECONDS_TO_THE_FIRST_REPORT", 0)
    (extractor := extractor_for(encoding, weights, CPU)).expect(sites)
    with caplog.at_level(logging.INFO, work.progress_logger.name):
        for name, rows in sites.items():
            extractor.features_of(rows, name)
    assert caplog.messages[0].startswith("Computing features: 7 of 37, ")


def test_the_time_left_by_hand(caplog):
    countdown = work.Countdown("Reading").expect(10, cost=100).expect(20, cost=1000)
    with caplog.at_level(logging.INFO, work.progress_logger.name):
        countdown.advance(2, 20, seconds=1)
        countdown.advance(3, 30, seconds=3)
        countdown.advance(5, 50, seconds=4)
    assert caplog.messages == ["Reading: 5 of 30, 0:01:24 left"]
