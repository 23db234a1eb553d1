"""A sentence encoder, built from its spec with no download."""

import numpy as np
import torch
from torch import Tensor, nn

from common.data.encoding import NO_TOKEN, TextEncoderSpec
from common.models.backbones import transformers_body
from common.models.weight_names import Encoder


class TextEncoder(Encoder):
    """Takes (N, L) token ids, with NO_TOKEN where a text has none, and returns (N, F) features."""

    def __init__(self, spec: TextEncoderSpec, body: nn.Module | None = None) -> None:
        super().__init__(body or transformers_body(spec.config))
        self.spec = spec

    def forward(self, tokens: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():  # most batches are far shorter than the longest text allowed
            tokens = tokens[:, : int((tokens != NO_TOKEN).any(0).nonzero().max()) + 1]
        present = tokens != NO_TOKEN
        ids = tokens.long().where(present, self.body.config.pad_token_id or 0)
        return self._pooled(self.body(input_ids=ids, attention_mask=present.long()).last_hidden_state, present)

    def prepare(self, rows: Tensor) -> Tensor:
        return rows.long()

    def features(self, inputs: Tensor) -> Tensor:
        """Take texts of one length. They need no mask, and nothing is read back from the device."""
        return self._pooled(self.body(input_ids=inputs).last_hidden_state, torch.ones_like(inputs, dtype=torch.bool))

    def probes(self) -> list[Tensor]:
        draw, lengths = np.random.default_rng(0).integers, (min(48, self.spec.max_tokens), 8, 7, 5)
        return [torch.from_numpy(draw(self.body.config.vocab_size, size=(1, length))) for length in lengths]

    def _pooled(self, states: Tensor, present: Tensor) -> Tensor:
        pooled = torch.cat([_pool(states, present[:, :, None], each) for each in self.spec.pooling], 1)
        return nn.functional.normalize(pooled) if self.spec.normalise else pooled

    def encode(self, rows: Tensor, texts: int) -> Tensor:
        """Take rows of several texts' tokens, side by side and equally long, and return their features likewise."""
        return self(rows.unflatten(1, (texts, -1)).flatten(0, 1)).unflatten(0, (-1, texts)).flatten(1)


def _pool(states: Tensor, present: Tensor, pooling: str) -> Tensor:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "max":
        return states.masked_fill(~present, -1e9).amax(1)
    count = present.sum(1).to(states.dtype)
    return (states * present).sum(1) / (count if pooling == "mean" else count.sqrt())


class OnTexts(nn.Module):
    """A head on an encoder that is trained with it. Its inputs are a table's features, and then the texts' tokens."""

    def __init__(self, encoder: TextEncoder, head: nn.Module, table_width: int, texts: int) -> None:
        super().__init__()
        self.backbone, self.head, self._width, self._texts = encoder, head, table_width, texts

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.backbone.encode(inputs[:, self._width :], self._texts)
        # No run's scaling could follow features that move, so each row is brought to unit size by itself.
        features = nn.functional.layer_norm(features, features.shape[1:])
        return self.head(torch.cat([inputs[:, : self._width], features], 1))
