"""One image file, as an upright RGB picture of 8 bits."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import SAMPLEFORMAT

from common.data.encoding import PixelRange, Shape
from common.data.folders import FileSort
from common.errors import InputError
from common.kinds.image import dicom
from common.kinds.image.levels import FLOATS, SIXTEEN_BITS, DeepValues, Remark, choose_range, to_levels

_PILLOW_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp")
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
IMAGES = FileSort(
    "images",
    "image",
    (*_PILLOW_SUFFIXES, *dicom.DICOM_SUFFIXES),
    "JPEG, PNG, WebP, TIFF, BMP and DICOM",
    dicom.is_bare_dicom,
)
MAX_PIXELS = 64_000_000
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_NATIVE_MODES = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}

# MAX_PIXELS is lower than Pillow's own limit, and damaged EXIF data is no reason to alarm anyone.
warnings.filterwarnings("ignore", module=r"PIL\.")


class TooManyPixels(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it or remove it.")


class Opened(NamedTuple):
    """An image before its values are scaled."""

    shown: Image.Image | None
    """As the file's format shows it. None if only scaling can."""
    deep: DeepValues | None = None
    has_pages: bool = False


class Decoded(NamedTuple):
    pixels: np.ndarray
    remarks: Remark


def decode(source: Path | Image.Image, shape: Shape, pixel_range: PixelRange | None = None) -> Decoded | str:
    """Return the pixels, or why there are none."""
    try:
        image, remarks = load_image(source, max(shape[:2]), pixel_range)
        return Decoded(to_pixels(image, shape), remarks)
    except TooManyPixels:
        raise
    except (FileNotFoundError, IsADirectoryError):
        return "the file does not exist"
    except PermissionError:
        return "the file may not be read"
    except dicom.Undecodable as error:
        return str(error)
    except Exception:  # each decoder fails in its own way
        return "not a whole JPEG, PNG, WebP, TIFF, BMP or DICOM image"


def load_image(source: Path | Image.Image, side: int, pixel_range: PixelRange | None) -> tuple[Image.Image, Remark]:
    """Return an upright RGB image. A JPEG may come smaller than it is, but not under twice `side`."""
    use_window = not isinstance(pixel_range, tuple)
    image, deep, has_pages = open_image(source, side, use_window) if isinstance(source, Path) else _of(source)
    remarks = Remark.PAGES if has_pages else Remark(0)
    if deep:
        chosen, more = choose_range(deep, pixel_range)
        remarks |= more
        if image is None or chosen != deep.nominal:
            scaled = Image.fromarray(to_levels(deep, chosen))
            if image and image.mode == "RGBA":
                scaled.putalpha(image.getchannel("A"))
            image = scaled
    assert image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB"), remarks


def open_image(path: Path, side: int, use_window: bool = True) -> Opened:
    if _is_dicom(path):
        header = _dicom_header(path)
        frame, has_pages = dicom.first_frame(path, header, use_window), int(header.get("NumberOfFrames") or 1) > 1
        return Opened(None, frame, has_pages) if isinstance(frame, DeepValues) else Opened(frame, None, has_pages)
    with _open(path) as image:
        image.draft(None, (2 * side, 2 * side))
        has_deep_colour = _has_deep_colour(image)
        opened = _of(image)
    if has_deep_colour:
        values = np.asarray(opened.shown, np.uint16) << 8 | _low_bytes(path)
        return opened._replace(deep=DeepValues(values[..., :3], SIXTEEN_BITS))
    return opened


def survey(path: Path) -> tuple[int, DeepValues | None, bool]:
    """Return the longer side, any values that need scaling, and whether a window gives their scale."""
    if _is_dicom(path):
        header = _dicom_header(path)
        deep = open_image(path, 1).deep
        return max(header.Rows, header.Columns), deep, deep is None and header.BitsAllocated > 8
    with _open(path) as image:
        side, is_deep = max(image.size), image.mode.startswith(("I", "F")) or _has_deep_colour(image)
    return side, open_image(path, side).deep if is_deep else None, False


def to_pixels(image: Image.Image, shape: Shape) -> np.ndarray:
    """Stretch an RGB image to (H, W, C). Cropping might cut off what the label is about."""
    height, width, channels = shape
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.convert({1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[channels])).reshape(shape)


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """Turn a stored (H, W, C) row into a grey or RGB image, without any alpha channel."""
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])


def _of(image: Image.Image) -> Opened:
    # A camera's JPEG may hold a second picture, for depth or as a preview.
    has_pages = getattr(image, "is_animated", False) and image.format != "MPO"
    upright = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        return Opened(upright, None, has_pages)
    values = np.asarray(upright)
    if image.mode == "I" and image.format == "TIFF" and image.getexif().get(SAMPLEFORMAT, 1) == 1:
        values = values.view(np.uint32)  # Pillow has only signed 32-bit integers
    return Opened(None, DeepValues(values, FLOATS if image.mode == "F" else SIXTEEN_BITS), has_pages)


def _is_dicom(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(dicom.DICOM_SUFFIXES) or (not name.endswith(_PILLOW_SUFFIXES) and dicom.has_dicom_mark(path))


def _dicom_header(path: Path) -> Any:
    header = dicom.read_header(path)
    if header.Rows * header.Columns > MAX_PIXELS:
        raise TooManyPixels(path)
    return header


def _open(path: Path) -> Any:
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise TooManyPixels(path) from None
    except UnidentifiedImageError:
        if path.suffix.lower() in (".tif", ".tiff"):
            raise dicom.Undecodable(
                "not a whole TIFF image, or one of 64-bit or colour floats: save those as 32-bit grey or with 16 bits"
            ) from None
        raise
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise TooManyPixels(path)
    if image.format == "TIFF" and image.tile[0].codec_name == "libtiff":
        # Decompressed values are in the machine's byte order, and Pillow would swap these once more.
        _change_raw_mode(image, lambda mode: _NATIVE_MODES.get(mode, mode))
    return image


def _raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _has_deep_colour(image: Any) -> bool:
    raw_mode = _raw_mode(image.tile[0]) if image.format in ("PNG", "TIFF") else ""
    return raw_mode[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")


def _low_bytes(path: Path) -> np.ndarray:
    """Of 16-bit colour, Pillow keeps only the high bytes. Told the other byte order, it keeps the low ones."""
    with _open(path) as image:
        _change_raw_mode(image, lambda mode: mode[:-1] + _OTHER_BYTE_ORDER[mode[-1]])
        return np.asarray(ImageOps.exif_transpose(image))


def _change_raw_mode(image: Any, change: Callable[[str], str]) -> None:
    for place, tile in enumerate(image.tile):
        mode = change(_raw_mode(tile))
        image.tile[place] = tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))
