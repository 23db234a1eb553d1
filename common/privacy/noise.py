"""Privacy noise. Its key is the operating system's, and never the run's seed, which the server knows."""

import math
import secrets

import numpy as np

_GRID_STEPS = 2**10
"""In one standard deviation, at least."""


def secret_generator() -> np.random.Generator:
    from randomgen import ChaCha

    return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))


def with_noise(values: np.ndarray, deviation: float) -> np.ndarray:
    """The result is rounded, since a float's last digits can tell what noise was added to (Mironov, CCS 2012)."""
    step = 2.0 ** math.floor(math.log2(deviation / _GRID_STEPS))
    return np.rint(secret_generator().normal(values, deviation) / step) * step


def honest_sites(sites: int, is_shared: bool) -> int:
    """Return how many sites' noise a guarantee counts on. Where they share it, one may tell the server its own."""
    return sites - 1 if is_shared else 1
