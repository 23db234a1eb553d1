"""Random changes to (N, H, W, C) images, a whole batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor


@dataclass(frozen=True)
class ShiftAndFlip:
    max_shift: int

    def draw(self, count: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
        """Return each image's top, left, and whether to mirror it."""
        offsets = torch.randint(2 * self.max_shift + 1, (count, 2), generator=generator)
        return torch.column_stack([offsets, torch.rand(count, generator=generator) < 0.5]).to(device)

    def apply(self, rows: Tensor, changes: Tensor) -> Tensor:
        """Pad with black, and crop each image at its own place."""
        (count, height, width, _), (tops, lefts, flips) = rows.shape, changes.T
        padded = torch.nn.functional.pad(rows, (0, 0, *[self.max_shift] * 4))
        # A view of every possible crop, so that one lookup copies whole images and not single pixels.
        crops = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
        cropped = crops[torch.arange(count, device=rows.device), tops, lefts]
        return torch.where(flips.bool().view(-1, 1, 1, 1), cropped.flip(2), cropped)


def distort_colours(rows: Tensor) -> Tensor:
    planes = rows.permute(0, 3, 1, 2).contiguous() / 255
    return 255 * _distortion(planes.shape[1])(planes).permute(0, 2, 3, 1).contiguous()


@cache
def _distortion(channels: int) -> Callable[[Tensor], Tensor]:
    from torchvision.transforms import v2

    colours = [v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), v2.RandomGrayscale(0.2)]
    distort: Callable[[Tensor], Tensor] = v2.Compose([v2.RandomHorizontalFlip(), *colours * (channels in (1, 3))])
    return distort
