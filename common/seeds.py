"""Randomness that follows from where a run is, never from what ran before or runs beside it."""

import hashlib
import json

import numpy as np


def derive_seed(seed: int, *place: str | int) -> int:
    """Return a 63-bit seed for one purpose, such as `(seed, "batches", round, site)`."""
    digest = hashlib.sha256(json.dumps([seed, *place]).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


def generator(seed: int, *place: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *place))
