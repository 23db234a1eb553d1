"""Shuffled, augmented batches, cut from a site's tensors where they lie."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from common.data.image_files import ImageFiles

_VALUES_AT_ONCE_ON_A_CPU, _VALUES_AT_ONCE_ON_A_GPU = 2**19, 2**23
_MOST_BATCHES_AT_ONCE = 16  # a table's few columns may expand to thousands of features


class Batch(NamedTuple):
    inputs: Tensor
    """Preprocessed, as `Classifier.logits` takes them."""
    labels: Tensor
    rows: Tensor
    """Where each example stands among the site's rows."""


class Store(Protocol):
    """A tensor of inputs, or what stands in for one that does not fit into memory."""

    @property
    def shape(self) -> Sequence[int]: ...
    @property
    def device(self) -> torch.device: ...
    def index_select(self, dim: int, index: Tensor) -> Tensor: ...


class StreamedStore:
    """Decodes image files as they are asked for."""

    device = torch.device("cpu")

    def __init__(self, files: ImageFiles) -> None:
        self._files, self.shape = files, files.shape

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return torch.from_numpy(self._files[index.numpy()])


class Source(NamedTuple):
    """A site's rows: `store[positions]` has `labels`. The store may be on the host while the labels are on a GPU."""

    store: Store
    positions: Tensor
    labels: Tensor

    def only(self, rows: Tensor) -> "Source":
        """Select rows by their numbers. `Batch.rows` then counts within the selection."""
        return Source(self.store, self.positions[rows.to(self.store.device)], self.labels[rows.to(self.labels.device)])

    def stored(self, rows: Tensor) -> Tensor:
        """Return rows as they are stored, on the labels' device."""
        return self.store.index_select(0, self.positions[rows.to(self.store.device)]).to(self.labels.device)


def epoch_batches(
    source: Source,
    batch_size: int,
    max_shift: int | None,
    generator: torch.Generator,
    preprocess: Callable[[Tensor], Tensor],
) -> Iterator[Batch]:
    """Yield every row once, on the labels' device. With `max_shift`, images are shifted and flipped at random."""
    store, positions, labels = source
    device = labels.device
    order = torch.randperm(len(labels), generator=generator)
    positions, order = positions[order.to(store.device)], order.to(device)
    if max_shift is not None:
        offsets, flips = draw_moves(len(labels), max_shift, generator, device)
    # Several batches are prepared at once, as on a small one each operation costs more to start than to run.
    values = _VALUES_AT_ONCE_ON_A_CPU if device.type == "cpu" else _VALUES_AT_ONCE_ON_A_GPU
    stride = batch_size * max(1, min(_MOST_BATCHES_AT_ONCE, values // (batch_size * math.prod(store.shape[1:]))))
    for start in range(0, len(labels), stride):
        part = slice(start, start + stride)
        rows = store.index_select(0, positions[part]).to(device)
        if max_shift is not None:
            rows = shift_and_flip(rows, offsets[part], flips[part], max_shift)
        columns = preprocess(rows), labels[order[part]], order[part]
        yield from map(Batch, *(column.split(batch_size) for column in columns))


def draw_moves(
    count: int, max_shift: int, generator: torch.Generator | None, device: torch.device
) -> tuple[Tensor, Tensor]:
    offsets = torch.randint(2 * max_shift + 1, (count, 2), generator=generator)
    return offsets.to(device), (torch.rand(count, generator=generator) < 0.5).to(device)


def shift_and_flip(images: Tensor, offsets: Tensor, flips: Tensor, padding: int) -> Tensor:
    """Pad (N, H, W, C) images with black, and crop each at its own (top, left) offset, mirrored where flagged."""
    count, height, width, _ = images.shape
    padded = torch.nn.functional.pad(images, (0, 0, padding, padding, padding, padding))
    # A view of every possible crop, so that one lookup copies whole images and not single pixels.
    crops = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    cropped = crops[torch.arange(count, device=images.device), offsets[:, 0], offsets[:, 1]]
    return torch.where(flips.view(-1, 1, 1, 1), cropped.flip(2), cropped)
