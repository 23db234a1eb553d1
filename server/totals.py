"""Weighted averages that come out the same, bit for bit, with any number of threads."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from common.protocol.messages import Tensors

_BLOCK = 2**15  # values that stay in the cache while every site is added


def site_shares(rows: Sequence[int], cap: float = 1.0) -> np.ndarray:
    """Return N_m / N for each site, none above `cap`. What a capped site loses goes to the others in proportion."""
    sizes = np.array(rows, np.float64)
    if cap * len(sizes) <= 1 or not sizes.any():
        return np.full(len(sizes), 1 / len(sizes))
    capped = np.zeros(len(sizes), bool)
    while True:
        shares = np.where(capped, cap, sizes * (1 - cap * capped.sum()) / max(sizes[~capped].sum(), 1))
        if not (shares > cap).any():
            return shares / shares.sum()
        capped |= shares > cap


def weighted_average(updates: Sequence[Mapping[str, Tensor]], shares: np.ndarray) -> Tensors:
    """Sum in the order given. Integer buffers, such as batch norm's counter, stay integers."""
    return {
        name: torch.from_numpy(_average([update[name].numpy() for update in updates], shares)) for name in updates[0]
    }


def _average(arrays: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """Multiply, then add: PyTorch would fuse the two for some elements, and which ones depends on its threads."""
    first = arrays[0]
    is_float = first.dtype.kind == "f"
    total = np.zeros(first.size, first.dtype if is_float else np.float64)
    terms = list(zip((array.reshape(-1) for array in arrays), shares.astype(total.dtype), strict=True))
    for start in range(0, len(total), _BLOCK):
        block = total[start : start + _BLOCK]
        for values, share in terms:
            block += values[start : start + _BLOCK] * share
    return (total if is_float else total.round().astype(first.dtype)).reshape(first.shape)
