"""Images that stay in their files and are decoded whenever they are used, for data too large for a cache."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from common.data.images import decode
from common.encoding import Shape
from common.errors import InputError
from common.files import read_json, write_json
from common.work import in_batches

_FILES_A_TASK = 16


@dataclass(frozen=True)
class ImageFiles:
    """Stands in for a uint8 array (M, H, W, C)."""

    folder: Path
    names: np.ndarray
    """(M,) the paths within the folder, as bytes."""
    image_shape: Shape

    @property
    def shape(self) -> Shape:
        return len(self), *self.image_shape

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int | np.ndarray) -> np.ndarray:
        if not isinstance(index, np.ndarray):
            return self._read(self.names[index])
        names, threads = self.names[index].tolist(), torch.get_num_threads()
        images = in_batches(lambda part: list(map(self._read, part)), names, _FILES_A_TASK, None, threads)
        return np.array(list(images), np.uint8).reshape(-1, *self.image_shape)

    def _read(self, name: bytes) -> np.ndarray:
        pixels = decode(path := self.folder / os.fsdecode(name), self.image_shape)
        if isinstance(pixels, str):
            raise InputError(f"{path}: {pixels}. Restore it.")
        return pixels

    def save(self, path: Path) -> None:
        np.save(path.with_suffix(".npy"), self.names)
        write_json(path, {"folder": str(self.folder), "shape": self.image_shape})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        return cls(Path(stored["folder"]), np.load(path.with_suffix(".npy"), mmap_mode="r"), tuple(stored["shape"]))
