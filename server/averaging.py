"""Weighted averages that come out the same, bit for bit, with any number of threads."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from common.classifier import Tensors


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


def weighted_average(updates: Iterable[Mapping[str, Tensor]], shares: np.ndarray) -> Tensors:
    """Sum in the order given, one update at a time. Integer buffers, such as batch norm's counter, stay integers."""
    totals: Tensors = {}
    dtypes = {}
    # The product of two float32 numbers is exact in float64, so a fused multiply-add cannot change the result.
    factors = shares.astype(np.float32).tolist()
    for update, factor in zip(updates, factors, strict=True):
        for name, tensor in update.items():
            if name not in totals:
                totals[name], dtypes[name] = torch.zeros(tensor.shape, dtype=torch.float64), tensor.dtype
            totals[name].add_(tensor, alpha=factor)
    averages = {name: total.div_(sum(factors)) for name, total in totals.items()}
    return {
        name: (average if dtypes[name].is_floating_point else average.round()).to(dtypes[name])
        for name, average in averages.items()
    }
