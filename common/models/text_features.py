"""From rows with texts to rows of numbers: a frozen encoder's features, or else the tokens."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from torch import Tensor

from common.data.cache import cached_rows, digest, uncached
from common.data.encoding import NO_TOKEN, Encoding, TextEncoderSpec
from common.data.rows import Rows, map_array
from common.errors import InputError, count, short_list
from common.models.forward import Forward
from common.models.text_encoder import TextEncoder
from common.models.weight_names import Weights, weights_digest
from common.settings import Precision
from common.work import Countdown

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


class _Tokenized(NamedTuple):
    """Rows whose different texts are each tokenised once."""

    rows: np.ndarray
    codes: np.ndarray
    """For each cell of text, its place in `tokens`."""
    tokens: Sequence[np.ndarray]
    is_cut: np.ndarray
    """For each cell of text, in the rows' shape."""


class TextExtractor:
    def __init__(
        self, encoding: Encoding, frozen_weights: Weights, device: torch.device, precision: Precision = "fp32"
    ) -> None:
        spec = encoding.backbone
        assert isinstance(spec, TextEncoderSpec)
        self._spec, self._width, self._tokenizer = spec, len(encoding.columns), restore_tokenizer(frozen_weights)
        self._forward = Forward(restore_text_encoder(spec, frozen_weights), device, precision) if spec.frozen else None
        self._key = weights_digest(frozen_weights), spec.model_dump(exclude={"config", "name", "revision", "precision"})
        self._countdown = Countdown("Computing features")
        self._expected: dict[int, _Tokenized] = {}
        self._entries: dict[int, tuple[str, list[str]]] = {}
        self._done: dict[int, np.ndarray] = {}
        self._cut: dict[str, tuple[int, int]] = {}

    def expect(self, by_owner: Mapping[str, Rows]) -> None:
        """Name all the rows that are to come, so that the time left is that of all."""
        for owner, rows in by_owner.items():
            if id(rows.store) in self._expected:  # a scenario's sites share one store
                continue
            assert isinstance(rows.store, np.ndarray)
            self._expected[id(rows.store)] = texts = self._tokenize_all(rows.store)
            if self._forward:
                stamps = [hashlib.sha256(each.data).hexdigest()[:20] for each in texts.tokens]
                # The least stamp tells one set of texts from another, and nearly always outlasts an edit to the set.
                key = digest(self._key, self._forward.numbers, owner, min(stamps))
                self._entries[id(rows.store)], missing = (key, stamps), uncached(key, stamps, (self._spec.features,))
                self._countdown.expect(len(missing), _cost(texts.tokens, missing))

    def features_of(self, rows: Rows, owner: str) -> Rows:
        """Return the same rows as numbers, from the cache where it has them. `owner` names them in messages."""
        self.expect({owner: rows})
        texts = self._expected[place := id(rows.store)]
        if place not in self._done:
            vectors = self._cached(texts.tokens, *self._entries[place]) if self._forward else self._padded(texts.tokens)
            self._done[place] = self._as_numbers(texts, vectors)
        self._cut[owner] = int(texts.is_cut[rows.positions].sum()), texts.is_cut[rows.positions].size
        return replace(rows, store=self._done[place], file=None)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """The same for rows to predict on, which leave nothing in the cache."""
        texts = self._tokenize_all(rows)
        tokens, self._cut = texts.tokens, {"": (int(texts.is_cut.sum()), texts.is_cut.size)}
        self.report()
        countdown = Countdown("Predicting").expect(len(tokens), _cost(tokens, range(len(tokens))))
        return self._as_numbers(texts, self._embed(tokens, countdown) if self._forward else self._padded(tokens))

    def report(self) -> None:
        """Say how many of the texts so far were too long for the encoder."""
        if owners := [f"{owner} {cut:,}" for owner, (cut, _) in self._cut.items() if cut]:
            cut, total = np.sum(list(self._cut.values()), 0).tolist()
            logger.warning(
                "%s of %s were cut%s: the encoder reads only a text's first %d tokens (model.max_tokens).",
                *(f"{cut:,}", count(total, "text"), f" ({short_list(owners)})" * (len(self._cut) > 1)),
                self._spec.max_tokens,
            )

    def _tokenize_all(self, rows: np.ndarray) -> _Tokenized:
        codes, texts = pd.factorize(rows[:, self._width :].ravel())
        tokens, is_cut = zip(*map(self._tokenize, texts), strict=True)
        return _Tokenized(rows, codes, tokens, np.array(is_cut)[codes].reshape(len(rows), -1))

    def _tokenize(self, text: str) -> tuple[np.ndarray, bool]:
        start = text[: _MOST_CHARACTERS_A_TOKEN * self._spec.max_tokens]  # a whole book would take seconds
        encoded = self._tokenizer.encode(start)
        # Without special tokens, an empty text would leave the encoder nothing to attend to.
        return np.array(encoded.ids or [0], np.int32), bool(encoded.overflowing) or len(start) < len(text)

    def _as_numbers(self, texts: _Tokenized, vectors: np.ndarray) -> np.ndarray:
        numbers = vectors[texts.codes].reshape(len(texts.rows), -1)
        return np.hstack([texts.rows[:, : self._width].astype(np.float64), numbers]) if self._width else numbers

    def _padded(self, tokens: Sequence[np.ndarray]) -> np.ndarray:
        vectors = np.full((len(tokens), self._spec.max_tokens), NO_TOKEN, np.float32)
        for vector, own in zip(vectors, tokens, strict=True):
            vector[: len(own)] = own
        return vectors

    def _cached(self, tokens: Sequence[np.ndarray], key: str, stamps: list[str]) -> np.ndarray:
        def compute(missing: list[int]) -> Iterator[np.ndarray]:
            yield from self._embed([tokens[each] for each in missing], self._countdown)

        return map_array(cached_rows(key, stamps, (self._spec.features,), "float32", compute)[0])

    def _embed(self, tokens: Sequence[np.ndarray], countdown: Countdown) -> np.ndarray:
        """Texts of one length share a batch, so that none is padded."""
        assert self._forward
        by_length, batches = defaultdict(list), []
        for number, each in enumerate(tokens):
            by_length[len(each)].append(number)
        for length, numbers in by_length.items():
            size = max(1, (_TOKENS_A_BATCH_ON_A_CPU if self._forward.on_cpu else _TOKENS_A_BATCH_ON_A_GPU) // length)
            batches += [(numbers[start : start + size], size) for start in range(0, len(numbers), size)]

        def gather(numbers: Sequence[int]) -> np.ndarray:
            return np.stack([tokens[number] for number in numbers])

        features = np.zeros((len(tokens), self._spec.features), np.float32)
        results = self._forward.run(batches, gather, countdown, partial(_cost, tokens))
        for (numbers, _), result in zip(batches, results, strict=True):
            features[numbers] = result
        return features


def _cost(tokens: Sequence[np.ndarray], numbers: Sequence[int]) -> int:
    return sum(len(tokens[number]) for number in numbers)
