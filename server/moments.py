"""The mean and deviation of each feature or colour channel over all sites, from the sites' sums."""

import numpy as np
import torch

from common.protocol.messages import Tensors


class PooledMoments:
    def __init__(self) -> None:
        self._sites: dict[str, np.ndarray] = {}

    def add(self, site: str, sums: Tensors) -> None:
        """`sums` holds counts, sums, and squares about the site's own mean."""
        self._sites[site] = np.array([sums[name].numpy() for name in ("counts", "sums", "squares")], np.float64)

    def scaling(self) -> Tensors:
        """A feature for which no site counted a value is left as it is."""
        counts, sums, squares = np.stack([self._sites[name] for name in sorted(self._sites)], axis=1)
        total = np.maximum(counts.sum(0), 1)
        mean = sums.sum(0) / total
        between_sites = counts * (sums / np.maximum(counts, 1) - mean) ** 2
        std = np.sqrt((squares + between_sites).sum(0) / total)
        # A constant feature is only centred. Its deviation is rounding error, which must not be blown up.
        std[std <= 1e-12 * np.abs(mean) + 1e-30] = 1
        return {"mean": torch.from_numpy(mean), "std": torch.from_numpy(std)}
