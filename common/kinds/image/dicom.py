"""DICOM images. Of a file's header, only what describes its pixels is used."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common.kinds.image.levels import DeepValues

DICOM_SUFFIXES = (".dcm", ".dicom")
_PREAMBLE = 128

# Its complaints quote a header's fields, which name the patient.
warnings.filterwarnings("ignore", module=r"pydicom")


class Undecodable(Exception):
    """The file may be whole, but its format cannot be read. The text says what to do."""


def has_dicom_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM"


def is_bare_dicom(path: Path) -> bool:
    """Scanners name their files IM0001 or 1.2.840.113619, and write an index beside them."""
    try:
        return not path.suffix[1:].isalpha() and path.name != "DICOMDIR" and path.is_file() and has_dicom_mark(path)
    except OSError:
        return False


def read_header(path: Path) -> Any:
    import pydicom

    header = pydicom.dcmread(path, defer_size="64 KB", force=True)
    if "TransferSyntaxUID" not in header.file_meta:  # old files have no preamble, and use the standard's default
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return header


def first_frame(path: Path, header: Any, use_window: bool) -> Image.Image | DeepValues:
    """Return the picture as a viewer shows it. Without a window, grey values stay in their modality's units."""
    from pydicom import pixels

    stored = _stored_values(path, header)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, header)[..., :3]
        return Image.fromarray((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8))
    bits = int(header.get("BitsStored", 1))
    limits = np.array([0, 2**bits - 1]) - (2 ** (bits - 1) if header.get("PixelRepresentation") else 0)
    if stored.ndim == 3:
        return Image.fromarray(stored) if stored.dtype == np.uint8 else DeepValues(stored, (0, float(limits[1])))
    _lift_functional_groups(header)
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
    values, limits = (pixels.apply_modality_lut(each, header) for each in (stored, limits))
    if use_window and (shown := _windowed(values, header)) is not None:
        levels = (255 * shown).round().clip(0, 255).astype(np.uint8)
        return Image.fromarray(255 - levels if is_inverted else levels)
    if values.dtype == np.uint8 and bits == 8:
        return Image.fromarray(255 - values if is_inverted else values)
    return DeepValues(values, (float(limits.min()), float(limits.max())), is_inverted)


def _stored_values(path: Path, header: Any) -> np.ndarray:
    from pydicom import pixels

    syntax = header.file_meta.TransferSyntaxUID
    try:
        # From the file, only the one frame is read.
        return pixels.pixel_array(path if header.preamble and not syntax.is_deflated else header, index=0)
    except (RuntimeError, NotImplementedError):
        raise Undecodable(
            "its DICOM compression cannot be decoded here: save it uncompressed, "
            "or run `pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg`"
        ) from None


def _lift_functional_groups(header: Any) -> None:
    """Enhanced files keep their rescaling and their window with the frames."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in header.get(groups, [])[:1]:
            for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for item in group.get(name, [])[:1]:
                    header.update(item)


def _windowed(values: np.ndarray, header: Any) -> np.ndarray | None:
    """Apply the file's VOI table or its first window, giving 0 to 1."""
    from pydicom import pixels

    if tables := header.get("VOILUTSequence"):
        shown = pixels.apply_voi(values.round().astype(np.int64), header)
        return np.asarray(shown / (2 ** tables[0].LUTDescriptor[2] - 1))
    try:
        black, white = pixels.apply_windowing(np.array([-np.inf, np.inf]), header)
    except (ValueError, TypeError):  # such as a width of 0, which some scanners write for "none"
        return None
    return (pixels.apply_windowing(values, header) - black) / (white - black) if np.isfinite(white) else None
