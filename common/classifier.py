"""A network with its input scaling: stored rows in, logits out."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from common.devices import uses_bfloat16
from common.models import Shape, build_model
from common.settings import ModelSettings, Precision

Tensors = dict[str, Tensor]

# Predictions go in batches of about this many input values, which keeps the activations in a CPU's cache.
_VALUES_PER_BATCH = 400_000


class Classifier:
    """Built once in each process, and loaded with other weights for every visit."""

    def __init__(
        self, model: ModelSettings, shape: Shape, class_count: int, device: torch.device, precision: Precision
    ) -> None:
        self.network: nn.Module = build_model(model, shape, class_count).to(device)
        self.network.to(memory_format=torch.channels_last)
        self.device = device
        self._bfloat16 = uses_bfloat16(precision, device)
        self._mean = torch.zeros(shape[-1], device=device)
        self._std = torch.ones(shape[-1], device=device)

    def load(self, weights: Mapping[str, Tensor], scaling: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(weights)
        self._mean.copy_(scaling["mean"])
        self._std.copy_(scaling["std"])

    def weights(self) -> Tensors:
        """Return a copy on the CPU, in the standard memory layout."""
        return {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in self.network.state_dict().items()
        }

    def logits(self, rows: Tensor) -> Tensor:
        """Take uint8 images (N, H, W, C) or features (N, F). Logits are float32, so losses are too."""
        inputs = rows.to(torch.float32, copy=True).sub_(self._mean).div_(self._std)
        if inputs.ndim == 4:
            inputs = inputs.permute(0, 3, 1, 2)
        with torch.autocast(self.device.type, torch.bfloat16) if self._bfloat16 else nullcontext():
            return self.network(inputs).float()

    def predict(self, rows: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """Yield class probabilities on the CPU, a batch at a time, each with the rows that it covers."""
        self.network.eval()
        size = max(16, min(4096, _VALUES_PER_BATCH // int(np.prod(rows.shape[1:]))))
        for start in range(0, len(rows), size):
            part = slice(start, min(start + size, len(rows)))
            with torch.no_grad():
                probs = self.logits(torch.tensor(rows[part], device=self.device)).softmax(1).cpu()
            yield part, probs

    def confusion(self, rows: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
        """Return a (K, K) matrix whose [i, j] counts the rows labelled i and predicted as j."""
        counts = np.zeros((class_count, class_count), np.int64)
        for part, probs in self.predict(rows):
            np.add.at(counts, (labels[part], probs.argmax(1).numpy()), 1)
        return counts
