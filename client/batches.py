"""Shuffled, augmented batches, cut from a site's tensors where they lie."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor
    rows: Tensor
    """Where each example stands among the site's rows."""


class Source(NamedTuple):
    """A site's rows: `store[positions]` has `labels`. The store may be on the host while the labels are on a GPU."""

    store: Tensor
    positions: Tensor
    labels: Tensor


def epoch_batches(
    source: Source, batch_size: int, max_shift: int | None, generator: torch.Generator
) -> Iterator[Batch]:
    """Yield every row once, on the labels' device. With `max_shift`, images are shifted and flipped at random."""
    store, positions, labels = source
    device = labels.device
    order = torch.randperm(len(labels), generator=generator)
    positions, order = positions[order.to(store.device)], order.to(device)
    if max_shift is not None:
        offsets = torch.randint(2 * max_shift + 1, (len(labels), 2), generator=generator).to(device)
        flips = (torch.rand(len(labels), generator=generator) < 0.5).to(device)
    for start in range(0, len(labels), batch_size):
        part = slice(start, start + batch_size)
        batch = store.index_select(0, positions[part]).to(device)
        if max_shift is not None:
            batch = shift_and_flip(batch, offsets[part], flips[part], max_shift)
        yield Batch(batch, labels[order[part]], order[part])


def shift_and_flip(images: Tensor, offsets: Tensor, flips: Tensor, padding: int) -> Tensor:
    """Pad (N, H, W, C) images with black, and crop each at its own (top, left) offset, mirrored where flagged."""
    count, height, width, _ = images.shape
    padded = torch.nn.functional.pad(images, (0, 0, padding, padding, padding, padding))
    # A view of every possible crop, so that one lookup copies whole images and not single pixels.
    crops = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    cropped = crops[torch.arange(count, device=images.device), offsets[:, 0], offsets[:, 1]]
    return torch.where(flips.view(-1, 1, 1, 1), cropped.flip(2), cropped)
