"""A site: its rows, and what it knows from its own command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from common.data.rows import Rows


@dataclass(frozen=True)
class Site:
    name: str
    classes: Sequence[str]
    rows: Rows
    """With the given labels. A site never sees true ones."""
    ids: np.ndarray
    out: Path
    """Where the label list goes."""
    state_folder: Path
    device: torch.device
    threads: int

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor]:
        """Return the inputs and labels, on the device from the first visit on if they fit there easily."""
        inputs, labels = torch.from_numpy(self.rows.inputs), torch.from_numpy(self.rows.labels)
        if self.device.type != "cuda" or inputs.nbytes < torch.cuda.mem_get_info(self.device)[0] / 4:
            inputs = inputs.to(self.device)
        return inputs, labels.to(self.device)

    def feature_sums(self) -> dict[str, Tensor]:
        """Return the sum of each feature or colour channel, and the sum of squared distances from its mean here.

        Squares about the site's own mean stay accurate for a column such as a timestamp, where raw ones do not.
        """
        width = self.rows.shape[-1]
        blocks = [self.rows.inputs[block].reshape(-1, width) for block in self.rows.blocks()]
        sums = np.sum([block.sum(0, dtype=np.float64) for block in blocks], axis=0)
        mean = sums / (self.rows.inputs.size // width)
        squares = np.sum([np.square(block - mean).sum(0) for block in blocks], axis=0)
        return {"sums": torch.from_numpy(sums), "squares": torch.from_numpy(squares)}
