"""CIFAR-10N and CIFAR-100N (Wei et al., ICLR 2022): the labels that people gave, from their official files."""

import importlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.data.delimited import split_lines
from common.errors import InputError, suggest
from common.files import read_text, reading
from common.settings import DataSettings

_SHORT_NAMES = {
    "cifar10": {"worse": "worse_label", "aggre": "aggre_label", **{f"random{n}": f"random_label{n}" for n in "123"}},
    "cifar100": {"noisy_fine": "noisy_label"},
}
_WORKERS = {"cifar10": {f"worker{n}": f"worker{n}-id" for n in "123"}, "cifar100": {"worker": "worker-id"}}


def read_human_labels(data: DataSettings, cifar_folder: Path, true: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that `data.given` and `data.group` name."""
    size, arrays = data.name.removeprefix("cifar"), {}
    if data.given:
        names = _SHORT_NAMES[data.name]
        if (key := names.get(data.given, data.given)) not in names.values():
            raise InputError(f'data.given: CIFAR-{size}N has no labels "{data.given}". {suggest(data.given, names)}')
        arrays[data.given] = _read_labels(_find(f"CIFAR-{size}_human.pt", data, cifar_folder), key, true)
    if data.group:
        if data.group not in (columns := _WORKERS[data.name]):
            raise InputError(f'data.group: CIFAR-{size}N has no "{data.group}". {suggest(data.group, columns)}')
        path = _find(f"side_info_cifar{size}N.csv", data, cifar_folder)
        arrays[data.group] = _read_workers(path, columns[data.group], len(true))
    return arrays


def _find(name: str, data: DataSettings, cifar_folder: Path) -> Path:
    folders = [cifar_folder, cifar_folder.parent]
    if named := data.human_labels:
        if not named.is_dir() and name.endswith(".pt"):
            return named
        folder = named if named.is_dir() else named.parent
        folders = [folder, folder / "data", folder.parent]  # the official repository has the .pt files in data/
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{name} is not in {folders[0]}. Fetch it from CIFAR-N, and name its folder in data.human_labels.")


def _read_labels(path: Path, key: str, true: np.ndarray) -> np.ndarray:
    # The files hold NumPy arrays, so PyTorch's safe loader must be allowed to build those, and nothing else.
    rebuild = importlib.import_module("numpy._core.multiarray")._reconstruct
    integers = [type(np.dtype(kind)) for kind in ("i8", "i4", "u1")]
    allowed: list[Any] = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype, *integers]
    try:
        with reading(path), path.open("rb") as file, torch.serialization.safe_globals(allowed):
            content = torch.load(file, weights_only=True)
        labels, clean = np.asarray(content[key]), np.asarray(content["clean_label"])
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError):
        raise InputError(
            f'{path} is not CIFAR-N\'s label file with "{key}", or holds more than arrays. Fetch it again.'
        ) from None
    if labels.shape != true.shape:
        raise InputError(f"{path} has {labels.size:,} labels for {len(true):,} training images. Fetch both again.")
    if not np.array_equal(clean, true):
        raise InputError(f"{path} is for other images, or another order of them. Use CIFAR's Python version.")
    return labels


def _read_workers(path: Path, column: str, rows: int) -> np.ndarray:
    """Each line covers a range of images, such as 0--9."""
    lines = [[cell.casefold() for cell in cells] for _, cells in split_lines(read_text(path), path)]
    header = next((place for place, cells in enumerate(lines) if {column, "image-batch"} <= set(cells)), None)
    if header is None:
        raise InputError(f'{path} lacks the columns "Image-batch" and "{column.capitalize()}". Fetch it again.')
    workers = np.full(rows, -1)
    try:
        for cells in lines[header + 1 :]:
            line = dict(zip(lines[header], cells, strict=False))
            first, last = map(int, line["image-batch"].split("--"))
            workers[first : last + 1] = int(line[column])
    except (ValueError, KeyError):
        raise InputError(f"{path} has a line without a range of images and a worker. Fetch it again.") from None
    if (workers < 0).any():
        raise InputError(f"{path} names a worker for {(workers >= 0).sum():,} of {rows:,} images. Fetch it again.")
    return workers
