"""NumPy files, and the check of raw arrays."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from common.data.encoding import Shape
from common.errors import InputError, suggest
from common.files import reading
from common.kinds.base import Inputs

REQUIRED = ("x_train", "y_train", "x_test", "y_test")


def read_archive(path: Path, wanted: list[str]) -> dict[str, np.ndarray]:
    try:
        with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            for name in wanted:
                if name not in archive:
                    raise InputError(f'{path} has no array "{name}". {_hint(name, list(archive))}')
            return {name: _read_member(archive, name, path) for name in (*wanted, "classes") if name in archive}
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path} is not a whole .npz file. Write it with numpy.savez.") from None


def _hint(name: str, present: list[str]) -> str:
    others = [other for other in present if other not in (*REQUIRED, "classes")]
    if name in REQUIRED or not others:
        return f"It holds {', '.join(present) or 'nothing'}; it needs {', '.join(dict.fromkeys([*REQUIRED, name]))}."
    return suggest(name, others)


def _read_member(archive: Mapping[str, np.ndarray], name: str, path: Path) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except ValueError:
        raise InputError(
            f"{path}: {name} is damaged or holds Python objects, which are unsafe to load. "
            "Save it as numbers, or as text with .astype(str)."
        ) from None


def check_inputs(rows: Any, where: str) -> np.ndarray:
    try:
        values = np.asarray(rows)
    except ValueError:
        raise InputError(f"{where} has rows of several shapes. Give rows like those that were trained on.") from None
    if values.size == 0:
        raise InputError(f"{where} is empty. It needs at least one row.")
    if values.ndim in (3, 4) and values.dtype == np.uint8:
        images = values if values.ndim == 4 else values[..., None]
        if images.shape[3] > 4 and images.shape[1] in (1, 3):
            raise InputError(f"{where} has shape {values.shape}. Put the channels last, with .transpose(0, 2, 3, 1).")
        return np.ascontiguousarray(images)
    if values.ndim != 2 or values.dtype.kind not in "fiub":
        raise InputError(
            f"{where} is {values.dtype} with shape {values.shape}. It must hold uint8 images, (N, H, W) or "
            "(N, H, W, C), or numeric features, (N, F)."
        )
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        raise InputError(
            f"{where}[{row}, {column}] is {values[row, column]}. Features must be finite float32 numbers, "
            "not NaN or infinite: fill in or drop such rows."
        )
    return features


def read_array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npz":
        return read_archive(path, ["x_test"])["x_test"]
    try:
        with reading(path):
            return np.asarray(np.load(path))
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a whole .npy file of numbers. Write it with numpy.save.") from None


def is_array_file(source: object) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in (".npz", ".npy")


def numbered(rows: np.ndarray, source: object, shape: Shape) -> Inputs:
    if rows.shape[1:] != shape:
        raise InputError(f"{source} has rows of shape {rows.shape[1:]}, but the model takes {shape}. Check the input.")
    return range(len(rows)), rows
