"""From rows with texts to rows of numbers: a frozen encoder's features, or else the tokens."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from torch import Tensor

from common.data.cache import cached_rows, digest
from common.data.encoding import NO_TOKEN, Encoding, TextEncoderSpec
from common.data.rows import Rows, Store, map_array
from common.devices import using_threads
from common.errors import InputError, count, short_list
from common.models.text_encoder import TextEncoder
from common.models.weight_names import weights_digest
from common.work import in_batches

logger = logging.getLogger("fedlnl")

TOKENIZER = "tokenizer"
"""Among a run's frozen weights: the bytes of tokenizer.json. So it goes wherever they do, and is in their digest."""
_MOST_CHARACTERS_A_TOKEN = 100
_TOKENS_A_BATCH_ON_A_CPU, _TOKENS_A_BATCH_ON_A_GPU = 256, 8192


def tokenizer_tensor(tokenizer: Tokenizer) -> Tensor:
    return torch.frombuffer(bytearray(tokenizer.to_str().encode()), dtype=torch.uint8)


def restore_tokenizer(frozen_weights: Mapping[str, Tensor]) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(frozen_weights[TOKENIZER].numpy().tobytes())
    except (KeyError, ValueError):
        raise InputError("The encoder's tokenizer is missing or damaged. Copy the bundle or the model again.") from None


def standalone_tokenizer(frozen_weights: Mapping[str, Tensor]) -> str:
    """Return a tokenizer.json whose batches an exported model takes as they are."""
    tokenizer = restore_tokenizer(frozen_weights)
    tokenizer.enable_padding()
    return tokenizer.to_str()


def restore_text_encoder(spec: TextEncoderSpec, frozen_weights: Mapping[str, Tensor]) -> TextEncoder:
    encoder = TextEncoder(spec)
    encoder.load_state_dict({name: tensor for name, tensor in frozen_weights.items() if name != TOKENIZER})
    return encoder.eval()


class TextExtractor:
    def __init__(self, encoding: Encoding, frozen_weights: Mapping[str, Tensor], device: torch.device) -> None:
        spec = encoding.backbone
        assert isinstance(spec, TextEncoderSpec)
        self._spec, self._width, self._device = spec, len(encoding.columns), device
        self._tokenizer = restore_tokenizer(frozen_weights)
        self._encoder = restore_text_encoder(spec, frozen_weights).to(device) if spec.frozen else None
        self._key = weights_digest(frozen_weights), spec.model_dump(exclude={"config", "name", "revision"})
        self._done: dict[int, tuple[Store, np.ndarray, np.ndarray]] = {}
        self._cut: dict[str, tuple[int, int]] = {}

    def features_of(self, rows: Rows, owner: str) -> Rows:
        """Return the same rows as numbers, from the cache where it has them. `owner` names them in messages."""
        if id(rows.store) not in self._done:  # a scenario's sites share one store
            self._done[id(rows.store)] = rows.store, *self._convert(np.asarray(rows.store), owner)
        _, numbers, is_cut = self._done[id(rows.store)]
        self._cut[owner] = int(is_cut[rows.positions].sum()), is_cut[rows.positions].size
        return replace(rows, store=numbers, file=None)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """The same for rows to predict on, which leave nothing in the cache."""
        numbers, is_cut = self._convert(rows, None)
        self._cut = {"": (int(is_cut.sum()), is_cut.size)}
        self.report()
        return numbers

    def report(self) -> None:
        """Say how many of the texts so far were too long for the encoder."""
        if owners := [f"{owner} {cut:,}" for owner, (cut, _) in self._cut.items() if cut]:
            cut, total = np.sum(list(self._cut.values()), 0).tolist()
            logger.warning(
                "%s of %s were cut%s: the encoder reads only a text's first %d tokens (model.max_tokens).",
                *(f"{cut:,}", count(total, "text"), f" ({short_list(owners)})" * (len(self._cut) > 1)),
                self._spec.max_tokens,
            )

    def _convert(self, rows: np.ndarray, owner: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of numbers, and which of their texts were cut."""
        codes, texts = pd.factorize(rows[:, self._width :].ravel())
        tokens, is_cut = zip(*map(self._tokenize, texts), strict=True)
        if not self._encoder:
            vectors = np.full((len(tokens), self._spec.max_tokens), NO_TOKEN, np.float32)
            for vector, own in zip(vectors, tokens, strict=True):
                vector[: len(own)] = own
        else:
            vectors = self._embed(tokens, "Predicting") if owner is None else self._cached(tokens, owner)
        numbers = vectors[codes].reshape(len(rows), -1)
        if self._width:
            numbers = np.hstack([rows[:, : self._width].astype(np.float64), numbers])
        return numbers, np.array(is_cut)[codes].reshape(len(rows), -1)

    def _tokenize(self, text: str) -> tuple[np.ndarray, bool]:
        start = text[: _MOST_CHARACTERS_A_TOKEN * self._spec.max_tokens]  # a whole book would take seconds
        encoded = self._tokenizer.encode(start)
        # Without special tokens, an empty text would leave the encoder nothing to attend to.
        return np.array(encoded.ids or [0], np.int32), bool(encoded.overflowing) or len(start) < len(text)

    def _cached(self, tokens: Sequence[np.ndarray], owner: str) -> np.ndarray:
        def compute(missing: list[int]) -> Iterator[np.ndarray]:
            yield from self._embed([tokens[each] for each in missing], f"Computing the features of {owner}")

        stamps = [hashlib.sha256(each.data).hexdigest()[:20] for each in tokens]
        # The least stamp tells one set of texts from another, and nearly always outlasts an edit to the set.
        key = digest(self._key, owner, min(stamps))
        return map_array(cached_rows(key, stamps, (self._spec.features,), "float32", compute)[0])

    def _embed(self, tokens: Sequence[np.ndarray], doing: str) -> np.ndarray:
        """Texts of one length share a batch of one size, as the last digits of their features can depend on both."""
        on_cpu, by_length = self._device.type == "cpu", defaultdict(list)
        for number, each in enumerate(tokens):
            by_length[len(each)].append(number)
        batches = []
        for length, numbers in by_length.items():
            size = max(1, (_TOKENS_A_BATCH_ON_A_CPU if on_cpu else _TOKENS_A_BATCH_ON_A_GPU) // length)
            batches += [np.resize(numbers[start : start + size], size) for start in range(0, len(numbers), size)]

        def embed(part: Sequence[np.ndarray]) -> list[np.ndarray]:
            assert self._encoder
            ids = torch.from_numpy(np.stack([tokens[number] for number in part[0]]))
            with torch.no_grad(), using_threads(1):  # so that features do not depend on the number of cores
                return [self._encoder(ids.to(self._device)).cpu().numpy()]

        features = np.zeros((len(tokens), self._spec.features), np.float32)
        results = in_batches(embed, batches, 1, f"{doing}, in batches", 0 if on_cpu else 1)
        for batch, result in zip(batches, results, strict=True):
            features[batch] = result
        return features
