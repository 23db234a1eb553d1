"""Image files: decoded once into a cache or, if they are too many, whenever they are used."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from common.data.cache import cached_rows, digest
from common.data.encoding import PixelRange, Shape
from common.data.rows import StreamedStore
from common.errors import InputError
from common.kinds.image.decoding import decode
from common.work import in_batches

_DECODING_VERSION = 2
"""Raise it whenever a file would give other pixels or remarks than those that a cache may hold."""
_FILES_A_TASK = 16


def decode_all(
    folder: Path, files: Sequence[str], shape: Shape, pixel_range: PixelRange | None
) -> tuple[Path, dict[int, str], np.ndarray]:
    """Return a cache file with the pixels of each file, the faults by file number, and each file's remarks."""
    fresh: dict[int, np.ndarray | str] = {}

    def pixels(rows: list[int]) -> Iterator[np.ndarray | str]:
        doing = f"Reading the images in {folder.name}"
        results = in_batches(
            lambda part: [decode(folder / files[row], shape, pixel_range) for row in part], rows, 32, doing
        )
        for row, result in zip(rows, results, strict=True):
            fresh[row] = result if isinstance(result, str) else np.array(result.remarks.value)
            yield result if isinstance(result, str) else result.pixels

    def remarks(rows: list[int]) -> Iterator[np.ndarray | str]:
        for _ in pixels([row for row in rows if row not in fresh]):
            pass  # only if the pixels were cached without their remarks
        return (fresh[row] for row in rows)

    key = digest(folder.resolve(), shape, *filter(None, [pixel_range]))
    stamps = [_stamp(folder, file) for file in files]
    cache, faults = cached_rows(key, stamps, shape, "uint8", pixels)
    return cache, faults, np.load(cached_rows(digest(key, "remarks"), stamps, (), "uint8", remarks)[0])


def _stamp(folder: Path, file: str) -> str:
    try:
        status = (folder / file).stat()
    except (OSError, ValueError):
        return file
    # The change time also catches a copy that kept the size and the modification time.
    return f"{file}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}|{_DECODING_VERSION}"


class ImageFiles(StreamedStore):
    def __getitem__(self, index: int | np.ndarray) -> np.ndarray:
        if not isinstance(index, np.ndarray):
            return self._read(self.names[index])
        names, threads = self.names[index].tolist(), torch.get_num_threads()
        images = in_batches(lambda part: list(map(self._read, part)), names, _FILES_A_TASK, None, threads)
        return np.array(list(images), np.uint8).reshape(-1, *self.row_shape)

    def _read(self, name: bytes) -> np.ndarray:
        decoded = decode(path := self.folder / os.fsdecode(name), self.row_shape)
        if isinstance(decoded, str):
            raise InputError(f"{path}: {decoded}. Restore it.")
        return decoded.pixels
