"""Labelled rows, in the one form that all training and scoring takes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from common.models import Shape

MAX_CLASSES = 2_000
_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Rows:
    inputs: np.ndarray
    """uint8 images (N, H, W, C) or float32 features (N, F); often a memory-mapped file."""
    labels: np.ndarray
    """(N,) int64 indices into the class list."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | np.ndarray) -> "Rows":
        return Rows(self.inputs[index], self.labels[index])

    @property
    def shape(self) -> Shape:
        return tuple(self.inputs.shape[1:])

    def blocks(self) -> list[slice]:
        """Cover the rows in pieces that are small enough to copy."""
        size = max(1, _BLOCK_VALUES // int(np.prod(self.shape)))
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.shape).encode())
        for block in self.blocks():
            digest.update(np.ascontiguousarray(self.inputs[block]).data)
        digest.update(np.ascontiguousarray(self.labels).data)
        return digest.hexdigest()[:16]

    def save(self, stem: Path) -> None:
        np.save(f"{stem}-inputs.npy", self.inputs)
        np.save(f"{stem}-labels.npy", self.labels)

    @classmethod
    def open(cls, stem: Path) -> Self:
        return cls(map_array(Path(f"{stem}-inputs.npy")), map_array(Path(f"{stem}-labels.npy")))


def map_array(path: Path) -> np.ndarray:
    # Copy-on-write, because torch wants a writable array even when it only reads.
    return np.asarray(np.load(path, mmap_mode="c"))
