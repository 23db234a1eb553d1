"""An encoder's weights outlive the library's names for them, and nothing stands in for them silently."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers

from common.data.cache import cached_rows
from common.data.encoding import Encoding
from common.errors import InputError
from common.models.backbones import Backbone
from common.models.classifier import starting_from
from common.models.pretrained import describe_backbone, fetch_backbone
from common.settings import ModelSettings

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}


def fetch(path, **names):
    model = ModelSettings(**{"name": "transformers", "backbone": "tiny"} | names, path=path, pretrained=True)
    return fetch_backbone(describe_backbone(model, Encoding(input_shape=(32, 32, 3))), model)


def publish(folder, family, **config):
    config = transformers.AutoConfig.for_model(family, **TINY, **config, initializer_range=0.5)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": 32}')
    return {f"body.{name}": each for name, each in safetensors.torch.load_file(folder / "model.safetensors").items()}


@pytest.mark.parametrize(
    ("family", "config"), [("dinov2", {}), ("dinov2", {"use_swiglu_ffn": True}), ("vit", {}), ("deit", {})]
)
def test_weights_are_stored_under_their_published_names_and_load_under_any(tmp_path, family, config):
    published, pixels = publish(tmp_path, family, **config), 255 * torch.rand(2, 3, 32, 32)
    fetched = fetch(tmp_path)
    assert any(name.endswith("attention.attention.query.weight") for name in published)  # as transformers 5.0 has it
    torch.testing.assert_close(fetched.state_dict(), published)
    for weights in fetched.spellings():
        rebuilt = Backbone(fetched.spec).eval()
        rebuilt.load_state_dict(weights)
        torch.testing.assert_close(rebuilt(pixels), fetched(pixels))
        torch.testing.assert_close(rebuilt.state_dict(), weights)  # or the server would refuse a site's reply


def test_stored_weights_of_another_network_are_refused(tmp_path):
    weights = publish(tmp_path, "dinov2")
    weights.popitem()
    with pytest.raises(InputError, match="stored weights do not fit"):
        fetch(tmp_path).load_state_dict(weights)


def test_first_weights_under_other_names_replace_the_whole_encoder_of_each_network():
    random = {f"networks.{n}.{name}": torch.tensor(0) for n in "01" for name in ("backbone.query", "head.weight")}
    start = starting_from(random, {"backbone.q_proj": torch.tensor(7)})
    assert start == {
        f"networks.{n}.{name}": value for n in "01" for name, value in (("backbone.q_proj", 7), ("head.weight", 0))
    }


def test_a_folder_whose_keys_do_not_match_is_refused(tmp_path):
    safetensors.torch.save_file(publish(tmp_path, "dinov2"), tmp_path / "model.safetensors")  # each now begins "body."
    with pytest.raises(InputError, match="They would stay random"):
        fetch(tmp_path)


def test_a_timm_file_whose_keys_do_not_match_is_refused(tmp_path):
    weights, path = timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors"
    safetensors.torch.save_file(weights, path)
    assert fetch(path, name="timm", backbone="test_resnet").body.conv1[0].weight.equal(weights["conv1.0.weight"])
    safetensors.torch.save_file({f"encoder.{name}": each for name, each in weights.items()}, path)
    with pytest.raises(InputError, match="They would stay random"):
        fetch(path, name="timm", backbone="test_resnet")


@pytest.mark.parametrize("kept", [0, 20, -3])
@pytest.mark.parametrize("pattern", ["*.npy", "index.json"])
@pytest.mark.parametrize("stamps", ["ab", "abc"])
def test_a_cut_cache_file_is_rebuilt(pattern, kept, stamps):
    def read(stamps):
        return cached_rows("key", list(stamps), (2,), "float32", lambda rows: (np.full(2, row + 1) for row in rows))[0]

    (path,) = read("ab").parent.glob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    assert np.load(read(stamps))[:, 0].tolist() == [1, 2, 3][: len(stamps)]
