"""Images that stay in their files and are decoded whenever they are used, for data too large for a cache."""

import os

import numpy as np
import torch

from common.data.rows import StreamedStore
from common.errors import InputError
from common.kinds.image.files import decode
from common.work import in_batches

_FILES_A_TASK = 16


class ImageFiles(StreamedStore):
    def __getitem__(self, index: int | np.ndarray) -> np.ndarray:
        if not isinstance(index, np.ndarray):
            return self._read(self.names[index])
        names, threads = self.names[index].tolist(), torch.get_num_threads()
        images = in_batches(lambda part: list(map(self._read, part)), names, _FILES_A_TASK, None, threads)
        return np.array(list(images), np.uint8).reshape(-1, *self.row_shape)

    def _read(self, name: bytes) -> np.ndarray:
        pixels = decode(path := self.folder / os.fsdecode(name), self.row_shape)
        if isinstance(pixels, str):
            raise InputError(f"{path}: {pixels}. Restore it.")
        return pixels
