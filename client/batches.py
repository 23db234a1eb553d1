"""Shuffled, augmented batches, cut from a site's tensors where they lie."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from common.data.rows import StreamedStore
from common.kinds.base import Augmentation

_VALUES_AT_ONCE_ON_A_CPU, _VALUES_AT_ONCE_ON_A_GPU = 2**19, 2**23
_MOST_BATCHES_AT_ONCE = 16  # a table's few columns may expand to thousands of features


class Batch(NamedTuple):
    inputs: Tensor
    """Preprocessed, as `Classifier.logits` takes them."""
    labels: Tensor
    rows: Tensor
    """Where each example stands among the site's rows."""


class StreamedTensor:
    """Offers as much of a tensor as batching needs, over rows that are read as they are asked for."""

    device = torch.device("cpu")

    def __init__(self, store: StreamedStore) -> None:
        self._store, self.shape = store, store.shape

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return torch.from_numpy(self._store[index.numpy()])


class Source(NamedTuple):
    """A site's rows: `store[positions]` has `labels`. The store may be on the host while the labels are on a GPU."""

    store: Tensor | StreamedTensor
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
    augmentation: Augmentation | None,
    generator: torch.Generator,
    preprocess: Callable[[Tensor], Tensor],
) -> Iterator[Batch]:
    """Yield every row once, on the labels' device."""
    store, positions, labels = source
    device = labels.device
    order = torch.randperm(len(labels), generator=generator)
    positions, order = positions[order.to(store.device)], order.to(device)
    if augmentation:
        changes = augmentation.draw(len(labels), generator, device)
    # Several batches are prepared at once, as on a small one each operation costs more to start than to run.
    values = _VALUES_AT_ONCE_ON_A_CPU if device.type == "cpu" else _VALUES_AT_ONCE_ON_A_GPU
    stride = batch_size * max(1, min(_MOST_BATCHES_AT_ONCE, values // (batch_size * math.prod(store.shape[1:]))))
    for start in range(0, len(labels), stride):
        part = slice(start, start + stride)
        rows = store.index_select(0, positions[part]).to(device)
        if augmentation:
            rows = augmentation.apply(rows, changes[part])
        columns = preprocess(rows), labels[order[part]], order[part]
        yield from map(Batch, *(column.split(batch_size) for column in columns))


def all_epochs(
    source: Source, batch_size: int, epochs: int, generator: torch.Generator, preprocess: Callable[[Tensor], Tensor]
) -> Iterator[Batch]:
    """Yield what `epoch_batches` would in turn, for a site that is small enough to be prepared all at once."""
    count, device = len(source.labels), source.labels.device
    order = torch.cat([torch.randperm(count, generator=generator) for _ in range(epochs)]).to(device)
    inputs = preprocess(source.stored(torch.arange(count)))
    sizes = [min(batch_size, count - start) for start in range(0, count, batch_size)] * epochs
    columns = inputs.index_select(0, order), source.labels.index_select(0, order), order
    yield from map(Batch, *(column.split_with_sizes(sizes) for column in columns))
