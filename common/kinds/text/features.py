"""From stored rows, in which an encoder's features or tokens follow a table's columns, to a network's inputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from common.data.encoding import Encoding
from common.kinds.arrays.kind import Standardise
from common.kinds.base import Preprocessing


class WithTexts(Preprocessing):
    """A frozen encoder's features are standardised. Tokens pass unchanged, as nothing scales them."""

    def __init__(self, encoding: Encoding, table: Preprocessing | None) -> None:
        super().__init__()
        self._columns, self._holds_tokens = len(encoding.columns), not encoding.frozen
        self.table, width = table, encoding.row_shape[0] - self._columns
        self.texts = Standardise((width,)) if encoding.frozen else None
        self.widths = [*(table.widths if table else ()), width]
        self.shape = (sum(self.widths),)

    def forward(self, rows: Tensor) -> Tensor:
        texts = rows[:, self._columns :].float()
        texts = self.texts(texts) if self.texts else texts
        return torch.cat([self.table(rows[:, : self._columns]), texts], 1) if self.table else texts

    def load_state_dict(self, scaling: Mapping[str, Tensor], *_: Any) -> Any:
        if self.table:
            self.table.load_state_dict({name: each[: self._columns] for name, each in scaling.items()})
        if self.texts:
            self.texts.load_state_dict({name: scaling[name][self._columns :] for name in ("mean", "std")})

    def blend(self, inputs: Tensor, others: Tensor, share: float) -> Tensor:
        """No token lies between two others, so each place takes one text's token or the other's."""
        blended = super().blend(inputs, others, share)
        if self._holds_tokens:
            own, other = (each[:, -self.widths[-1] :] for each in (inputs, others))
            blended[:, -self.widths[-1] :] = own.where(torch.rand_like(own) >= share, other)
        return blended
