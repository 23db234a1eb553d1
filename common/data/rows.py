"""Labelled rows, in the one form that all training and scoring takes."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from common.data.encoding import Shape

_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class StreamedStore(ABC):
    """Stands in for an array that is too large to keep: its rows are read from their files whenever they are used."""

    folder: Path
    names: np.ndarray
    """(M,) the files' paths within the folder, as bytes."""
    row_shape: Shape

    @property
    def shape(self) -> Shape:
        return len(self), *self.row_shape

    @abstractmethod
    def __getitem__(self, index: int | np.ndarray) -> np.ndarray: ...

    def __len__(self) -> int:
        return len(self.names)


Store = np.ndarray | StreamedStore


@dataclass(frozen=True)
class Rows:
    """A selection from a store of inputs. Selecting again copies no input, and many sites can share one store."""

    store: Store
    """uint8 images (M, H, W, C), float32 features (M, F), or a float64 table in which NaN marks a missing number.

    A table with texts holds Python objects.
    """
    positions: np.ndarray
    """(N,) where each row stands in the store."""
    labels: np.ndarray
    """(N,) int64 indices into the class list."""
    file: Path | None = None
    """The .npy file that the store maps, if it does."""

    @classmethod
    def of(cls, inputs: Store, labels: np.ndarray | None = None) -> Self:
        return cls(inputs, np.arange(len(inputs)), np.zeros(len(inputs), np.int64) if labels is None else labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return replace(self, positions=self.positions[index], labels=self.labels[index])

    @property
    def shape(self) -> Shape:
        return tuple(self.store.shape[1:])

    @property
    def inputs(self) -> np.ndarray:
        """Return a copy in memory."""
        return self.store[self.positions]

    def column(self, place: int) -> np.ndarray:
        """Return a copy of one of a table's columns."""
        return np.asarray(self.store)[self.positions, place]

    def blocks(self, size: int = 0) -> Iterator[Self]:
        """Cover the rows in pieces that are small enough to copy."""
        size = size or max(1, _BLOCK_VALUES // math.prod(self.shape))
        return (self[start : start + size] for start in range(0, len(self), size))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.shape).encode())
        if isinstance(self.store, StreamedStore):  # to read them all would take hours
            digest.update(self.store.names[self.positions].tobytes())
        elif self.store.dtype == object:
            for row in self.inputs:
                digest.update(row_bytes(row))
        else:
            for block in self.blocks():
                inputs = block.inputs  # a table as float32, which is what stored fingerprints are of
                digest.update((inputs.astype(np.float32) if inputs.dtype == np.float64 else inputs).data)
        digest.update(np.ascontiguousarray(self.labels).data)
        return digest.hexdigest()[:16]


def row_bytes(row: np.ndarray) -> bytes:
    return ascii(row.tolist()).encode() if row.dtype == object else row.tobytes()


def map_array(path: Path) -> np.ndarray:
    """Map a file for reading. A writable mapping would count against memory, and be refused if larger than that."""
    return np.asarray(np.load(path, mmap_mode="r"))
