"""A frozen encoder's forward pass, in the fastest way that the precision allows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from common.devices import choosing_kernels, uses_bfloat16, using_threads
from common.models.int8 import RowEncoder, to_int8
from common.models.weight_names import Encoder
from common.settings import Precision
from common.work import Countdown, in_threads

_FEWEST_WEIGHTS_CONVERTED = 10**6
"""A smaller encoder is done before its conversion would be."""
_THREADS = {"cpu": 0, "cuda": 2, "mps": 1}
"""0 is one a core. With CUDA, one gathers and uploads a batch while the other waits for its features."""


class Forward:
    def __init__(self, encoder: Encoder, device: torch.device, precision: Precision) -> None:
        self._encoder, self._device, self._precision = encoder.eval(), device, precision
        encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.on_cpu = device.type == "cpu"
        self.numbers = "bf16" if uses_bfloat16(precision, device, convolutional=False) else "fp32"
        """What it computes in. Features of different numbers are cached apart."""
        weights = sum(each.numel() for each in encoder.parameters())
        if precision == "auto" and self.on_cpu and weights >= _FEWEST_WEIGHTS_CONVERTED:
            self.numbers = "int8"

    def run(
        self,
        batches: Sequence[tuple[Sequence[int], int]],
        gather: Callable[[Sequence[int]], np.ndarray],
        countdown: Countdown,
        cost: Callable[[Sequence[int]], int] = len,
    ) -> Iterator[np.ndarray]:
        """Yield each batch's features. A batch is its rows' numbers, and the size that it would have if it were full.

        Batches run side by side on one thread each, so that features do not depend on the number of cores.
        """
        if not batches:
            return
        int8, threads = self._int8, _THREADS[self._device.type]

        def embed(batch: tuple[Sequence[int], int]) -> np.ndarray:
            rows, size = gather(batch[0]), batch[1]
            with torch.no_grad(), using_threads(1):
                if int8:
                    return np.concatenate([int8(self._encoder.prepare(torch.tensor(row[None]))) for row in rows])
                # The last digits of a row's features can depend on the size of its batch.
                return self._in_pytorch(np.resize(rows, (size, *rows.shape[1:])))[: len(rows)]

        with choosing_kernels(self._precision):
            yield from in_threads(embed, batches, countdown, lambda batch: (len(batch[0]), cost(batch[0])), threads)

    @cached_property
    def _int8(self) -> RowEncoder | None:
        return to_int8(self._encoder) if self.numbers == "int8" else None

    def _in_pytorch(self, rows: np.ndarray) -> np.ndarray:
        inputs = self._encoder.prepare(torch.from_numpy(rows).to(self._device))
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.numbers == "bf16"):
            return self._encoder.features(inputs).float().cpu().numpy()
