import pytest
import torch
from support import command, model_bytes, train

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
