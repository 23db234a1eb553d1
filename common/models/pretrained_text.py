"""From a sentence encoder's name to its spec, its weights and its tokenizer, with no code of its own."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, normalizers

from common.data.encoding import TextEncoderSpec
from common.errors import InputError, short_list
from common.models.hub import check_loaded, fetch_transformers, hub_revision, loading
from common.models.text_encoder import TextEncoder
from common.models.weight_names import quiet_transformers
from common.settings import ModelSettings

_USUAL_TOKENS = 256
_POOLINGS = ("cls", "max", "mean", "mean_sqrt_len_tokens")
_E5 = re.compile(r"(^|[/-])e5-(small|base|large)")
"""This family is trained on texts that start with a word for their role, which its files do not say."""


def describe_text_encoder(name: str, model: ModelSettings) -> TextEncoderSpec:
    """Follow the files that sentence-transformers saves beside a model. Without them, take the mean of its tokens."""
    source = str(model.path or name)
    with loading(name, model.path):
        config = quiet_transformers().AutoConfig.from_pretrained(source, trust_remote_code=False)
        if not hasattr(config, "vocab_size") or config.is_encoder_decoder:
            raise InputError(f'"{source}" is not an encoder of text. Choose another model.backbone, or leave it out.')
        steps = {each["type"].rpartition(".")[2]: each["path"] for each in _read(source, "modules.json") or ()}
        pooling = _pooling(_read(source, f"{steps['Pooling']}/config.json")) if "Pooling" in steps else ["mean"]
        if foreign := sorted({*steps, *pooling} - {"Transformer", "Pooling", "Normalize", *_POOLINGS}):
            raise InputError(
                f'"{name}" pools its tokens with {short_list(foreign)}, which fedlnl lacks. Choose another '
                "model.backbone."
            )
        own, prompts = _read(source, "sentence_bert_config.json"), _read(source, "config_sentence_transformers.json")
        stated = own.get("max_seq_length") or _read(source, "tokenizer_config.json").get("model_max_length")
        usual = stated if steps and stated else min(stated or _USUAL_TOKENS, _USUAL_TOKENS)
    prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), "query: " * bool(_E5.search(name)))
    positions = getattr(config, "max_position_embeddings", usual)
    return TextEncoderSpec(
        name=name,
        features=0,
        frozen=model.frozen,
        revision=hub_revision(name, "config.json", model),
        max_tokens=min(usual, positions) if model.max_tokens == "auto" else model.max_tokens,
        pooling=pooling,
        normalise="Normalize" in steps,
        prompt=prompt,
    )


def _read(source: str, file: str, revision: str = "") -> Any:
    options = {"revision": revision or "main", "_raise_exceptions_for_missing_entries": False}
    path = quiet_transformers().utils.cached_file(source, file, **options)
    return json.loads(Path(path).read_bytes()) if path else {}


def _pooling(config: dict[str, Any]) -> Any:
    """Older files have a flag for each mode."""
    if modes := config.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else modes
    flags = [key.removeprefix("pooling_mode_") for key, is_on in config.items() if "_mode_" in key and is_on]
    return sorted(flag if flag in _POOLINGS else re.sub("_tokens?$", "", flag) for flag in flags)


def fetch_text_encoder(spec: TextEncoderSpec, model: ModelSettings) -> tuple[TextEncoder, Tokenizer]:
    source = str(model.path or spec.name)
    with loading(spec.name, model.path):
        body, missing = fetch_transformers(spec.name, spec.revision, model)
        tokenizer = _fetch_tokenizer(source, spec)
    encoder = TextEncoder(spec, body).eval()
    longest = torch.full((1, spec.max_tokens), tokenizer.get_vocab_size() - 1)
    try:
        with torch.no_grad():
            features = encoder(longest).shape[1]
    except (RuntimeError, IndexError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f'"{spec.name}" gives no features for a text of {spec.max_tokens} tokens ({error}). '
            "Lower model.max_tokens, or choose another model.backbone."
        ) from None
    check_loaded(encoder, missing, lambda: encoder(longest[:, :2]), source)
    encoder.spec = spec.model_copy(update={"features": features, "config": encoder.body.config.to_json_string()})
    return encoder, tokenizer


def _fetch_tokenizer(source: str, spec: TextEncoderSpec) -> Tokenizer:
    options = {"trust_remote_code": False, "revision": spec.revision or "main"}
    wrapper = quiet_transformers().AutoTokenizer.from_pretrained(source, **options)
    # Without its files, the library makes a tokenizer that knows no word.
    if len(wrapper) <= len(wrapper.all_special_tokens):
        raise InputError(f"{source} holds no tokenizer. Copy the model's whole folder.")
    tokenizer: Tokenizer = wrapper.backend_tokenizer
    # These go into the tokenizer, so that one which is exported needs nothing beside it.
    steps: list[Any] = [normalizers.Prepend(spec.prompt)] if spec.prompt else []
    if _read(source, "sentence_bert_config.json", spec.revision).get("do_lower_case"):
        steps.append(normalizers.Lowercase())
    if steps:
        tokenizer.normalizer = normalizers.Sequence(steps + [tokenizer.normalizer] * (tokenizer.normalizer is not None))
    tokenizer.no_padding()
    tokenizer.enable_truncation(spec.max_tokens)
    return tokenizer
