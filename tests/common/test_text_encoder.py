"""A sentence encoder is used as its files say, and a text's features depend on that text alone."""

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from texts import MOST_TOKENS, save_encoder, tickets

from common.data.encoding import NO_TOKEN, Encoding
from common.data.rows import Rows
from common.errors import InputError
from common.kinds import row_kind
from common.models.pretrained import describe_backbone, fetch_backbone
from common.models.text_features import TextExtractor
from common.settings import ModelSettings

TEXTS = ["Refund my invoice", "hello", "", "password locked again today please"]


def fetch(folder, name="tiny", frozen=True, **keys):
    model = ModelSettings(name="sentence", backbone=name, path=folder, pretrained=True, frozen=frozen, **keys)
    encoding = Encoding(input_shape=(1,), texts=("message",))
    encoder = fetch_backbone(describe_backbone(model, encoding), model)
    return encoding.model_copy(update={"backbone": encoder.spec}), encoder.state_dict() | encoder.companions


def extractor(folder, **keys):
    return TextExtractor(*fetch(folder, **keys), torch.device("cpu"))


def rows(texts):
    return np.array(texts, object)[:, None]


@pytest.mark.parametrize(
    ("pooling", "steps", "expected"),
    [
        (None, ["Pooling"], lambda tokens: tokens.mean(0)),
        (None, ["Pooling", "Normalize"], lambda tokens: tokens.mean(0) / tokens.mean(0).norm()),
        ({"pooling_mode_cls_token": True}, ["Pooling"], lambda tokens: tokens[0]),
        ({"pooling_mode": "max"}, ["Pooling"], lambda tokens: tokens.amax(0)),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, ["Pooling"], lambda tokens: tokens.sum(0) / len(tokens) ** 0.5),
        ({"pooling_mode_cls_token": True}, [], lambda tokens: tokens.mean(0)),
    ],
)
def test_an_encoder_pools_as_its_files_say(tmp_path, pooling, steps, expected):
    save_encoder(tmp_path, pooling, steps)
    tokenizer, network = (
        each.from_pretrained(tmp_path) for each in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    with torch.no_grad():
        wanted = [expected(network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]) for text in TEXTS]
    np.testing.assert_allclose(extractor(tmp_path).transform(rows(TEXTS)), torch.stack(wanted), atol=1e-5)


@pytest.mark.parametrize(
    ("pooling", "steps"), [(None, ["Pooling", "Dense"]), ({"pooling_mode_lasttoken": True}, ["Pooling"])]
)
def test_a_pooling_that_we_lack_is_refused(tmp_path, pooling, steps):
    save_encoder(tmp_path, pooling, steps)
    with pytest.raises(InputError, match=r"pools its tokens with (Dense|lasttoken)"):
        fetch(tmp_path)


def test_e5_gets_its_prompt(tmp_path):
    save_encoder(tmp_path)
    prompted = extractor(tmp_path, name="intfloat/e5-small-v2").transform(rows(["refund"]))
    np.testing.assert_array_equal(prompted, extractor(tmp_path).transform(rows(["query: refund"])))


def test_a_texts_features_do_not_depend_on_its_company_or_on_the_cache(tmp_path):
    save_encoder(tmp_path)
    texts = rows([line[1] for line in tickets(90)[1:]])
    extractor(tmp_path).features_of(Rows.of(texts[::2]), "north")
    together = extractor(tmp_path).features_of(Rows.of(texts), "north").inputs
    np.testing.assert_array_equal(together[[70, 3]], extractor(tmp_path).transform(texts[[70, 3]]))


def test_cut_texts_are_counted(tmp_path, caplog):
    save_encoder(tmp_path)
    fitting, reader = " ".join(["hello"] * (MOST_TOKENS - 2)), extractor(tmp_path)
    features = reader.features_of(Rows.of(rows([fitting, f"{fitting} refund", "hello " * 10**6])), "north").inputs
    reader.features_of(Rows.of(rows(TEXTS)), "south")
    reader.report()
    assert "2 of 7 texts were cut (north 2)" in caplog.text
    assert (features == features[0]).all()


def test_more_tokens_than_the_encoder_has_places_for_are_refused(tmp_path):
    save_encoder(tmp_path)
    with pytest.raises(InputError, match=r"Lower model\.max_tokens"):
        fetch(tmp_path, max_tokens=33)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    save_encoder(tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="holds no tokenizer"):
        fetch(tmp_path)


def test_weights_may_be_missing_only_if_no_feature_depends_on_them(tmp_path):
    save_encoder(tmp_path)
    weights = safetensors.torch.load((path := tmp_path / "model.safetensors").read_bytes())  # not mapped: it changes
    safetensors.torch.save_file({name: each for name, each in weights.items() if "pooler" not in name}, path)
    assert fetch(tmp_path)[0].row_shape == (32,)
    safetensors.torch.save_file({name: each for name, each in weights.items() if "query.bias" not in name}, path)
    with pytest.raises(InputError, match=r"lacks 1 tensor .*query\.bias"):
        fetch(tmp_path)


def test_mixup_of_tokens_takes_each_from_one_of_the_two_texts(tmp_path):
    save_encoder(tmp_path)
    encoding, _ = fetch(tmp_path, frozen=False)
    own, other = torch.full((200, MOST_TOKENS), 9.0), torch.full((200, MOST_TOKENS), float(NO_TOKEN))
    blended = row_kind(encoding).preprocessing(encoding).blend(own, other, 0.2)
    assert blended.unique().tolist() == [NO_TOKEN, 9]
    assert (blended == 9).float().mean() == pytest.approx(0.8, abs=0.03)
