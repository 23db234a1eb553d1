"""Image files: decoded once into a cache or, if they are too many, whenever they are used."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from common.data.cache import cached_rows, digest
from common.data.encoding import Shape
from common.data.listing import FileSort
from common.data.rows import StreamedStore
from common.errors import InputError
from common.work import in_batches

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp")
IMAGES = FileSort("images", "image", IMAGE_SUFFIXES, "JPEG, PNG, WebP, TIFF and BMP")
MAX_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")

# MAX_PIXELS is lower than Pillow's own limit, and damaged EXIF data is no reason to alarm anyone.
warnings.filterwarnings("ignore", module=r"PIL\.")
_FILES_A_TASK = 16


class TooManyPixels(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it or remove it.")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def image_size(path: Path) -> tuple[int, int] | None:
    """Read the width and height without decoding; None if the file is no image."""
    try:
        with _open(path) as image:
            return image.size
    except TooManyPixels:
        raise
    except Exception:
        return None


def _open(path: Path) -> Image.Image:
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise TooManyPixels(path) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise TooManyPixels(path)
    return image


def load_image(path: Path, side: int) -> Image.Image:
    """Return an upright RGB image. A JPEG may come smaller than it is, but not under twice `side`."""
    with _open(path) as image:
        image.draft(None, (2 * side, 2 * side))
        return to_rgb(ImageOps.exif_transpose(image))


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip at 255. Floating-point images run from 0 to 1.
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def to_pixels(image: Image.Image, shape: Shape) -> np.ndarray:
    """Stretch an RGB image to (H, W, C). Cropping might cut off what the label is about."""
    height, width, channels = shape
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.convert({1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[channels])).reshape(shape)


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """Turn a stored (H, W, C) row into a grey or RGB image, without any alpha channel."""
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])


def decode(path: Path, shape: Shape) -> np.ndarray | str:
    """Return the pixels, or why there are none."""
    try:
        return to_pixels(load_image(path, max(shape[:2])), shape)
    except TooManyPixels:
        raise
    except FileNotFoundError:
        return "the file does not exist"
    except PermissionError:
        return "the file may not be read"
    except Exception:  # each of Pillow's decoders fails in its own way
        return "not a whole JPEG, PNG, WebP, TIFF or BMP image"


def decode_all(folder: Path, files: Sequence[str], shape: Shape) -> tuple[Path, dict[int, str]]:
    """Return a cache file with the pixels of each file, and the faults by file number."""

    def compute(rows: list[int]) -> Iterator[np.ndarray | str]:
        doing = f"Reading the images in {folder.name}"
        return in_batches(lambda part: [decode(folder / files[row], shape) for row in part], rows, 32, doing)

    stamps = [_stamp(folder, file) for file in files]
    return cached_rows(digest(folder.resolve(), shape), stamps, shape, "uint8", compute)


def _stamp(folder: Path, file: str) -> str:
    try:
        status = (folder / file).stat()
    except (OSError, ValueError):
        return file
    # The change time also catches a copy that kept the size and the modification time.
    return f"{file}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"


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
