import numpy as np
import pytest
import torch
from support import command, model_bytes, train
from texts import save_encoder, tickets

from common.data.encoding import Encoding
from common.devices import choose_device
from common.models.features import extractor_for
from common.models.pretrained import describe_backbone, fetch_backbone
from common.settings import ModelSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

EASY = ("device=cuda", "noise=none", "federation.rounds=8", "train.augment=false")


@pytest.mark.parametrize("method", ["fedavg", "fedlnl", "fedlnl_plus", "known_transition"])
@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_mixed_precision_learns(tmp_path, method, model):
    assert train(tmp_path, *EASY, "precision=auto", f"method={method}", f"model={model}").accuracy > 0.85


def test_workers_that_share_a_gpu_write_the_same_model_in_fp32(tmp_path):
    words = *EASY, "model=cnn", "train.augment=true", "precision=fp32", "threads=1", "partition.sites=3"
    done = command("train", *words, "runtime.workers=3", "--out", tmp_path / "shared")
    assert done.returncode == 0, done.stderr
    assert model_bytes(tmp_path / "shared") == model_bytes(train(tmp_path / "alone", *words).folder)


def test_a_frozen_encoders_features_are_near_those_of_a_cpu(tmp_path):
    save_encoder(tmp_path)
    model = ModelSettings(name="sentence", backbone="tiny", path=tmp_path, pretrained=True, frozen=True)
    encoding = Encoding(input_shape=(1,), texts=("message",))
    encoder = fetch_backbone(describe_backbone(model, encoding), model)
    parts = encoding.model_copy(update={"backbone": encoder.spec}), encoder.state_dict() | encoder.companions
    texts = np.array(tickets(50), object)[1:, 1:2]
    exact, fast = (extractor_for(*parts, choose_device(each), "auto").transform(texts) for each in ("cpu", "cuda"))
    np.testing.assert_allclose(fast, exact, atol=0.02)
