"""A whole data set with its true labels, built from arrays such as those of `data=arrays`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.data.encoding import Encoding
from common.data.names import MAX_CLASSES, check_classes, fold
from common.data.rows import Rows
from common.errors import InputError, suggest
from common.kinds.arrays.files import REQUIRED, check_inputs, read_archive
from common.settings import DataSettings


@dataclass(frozen=True)
class Dataset:
    train: Rows
    test: Rows
    classes: list[str]
    encoding: Encoding
    given: np.ndarray | None = None
    """Real noisy labels for the training rows."""
    ids: Sequence[str] | None = None
    """Of the training rows; by default their numbers."""
    source: Path | None = None
    """Where sites may look for better previews than the stored rows."""
    groups: np.ndarray | None = None
    """What ties the training rows together, such as their annotator."""
    validation: Rows | None = None
    """Clean rows that come with the data set."""
    labels_are_true: bool = True
    """False if the training labels are noisy, and the truth is unknown."""


def read_arrays(data: DataSettings) -> Dataset:
    if data.path is None:
        raise InputError("data=arrays needs a file. Add data.path=FILE.npz.")
    wanted = [*REQUIRED, *filter(None, [data.given, data.group])]
    return build_dataset(read_archive(data.path, wanted), data, str(data.path))


def build_dataset(arrays: Mapping[str, np.ndarray], data: DataSettings, source: str) -> Dataset:
    """Check raw arrays, and bring them into the form of `Rows`."""
    inputs = {name: check_inputs(arrays[name], f"{source}: {name}") for name in ("x_train", "x_test")}
    if inputs["x_train"].shape[1:] != inputs["x_test"].shape[1:]:
        raise InputError(
            f"{source}: x_train has shape {arrays['x_train'].shape} and x_test {arrays['x_test'].shape}. "
            "Their rows must have the same shape."
        )
    owners = {"y_train": "x_train", "y_test": "x_test", **({data.given: "x_train"} if data.given else {})}
    raw = {name: _check_labels(arrays[name], len(inputs[of]), of, f"{source}: {name}") for name, of in owners.items()}
    classes = data.classes or _find_classes(arrays, list(raw.values()), source)
    check_classes(classes, "data.classes" if data.classes else source)
    labels = {name: _index_labels(values, classes, f"{source}: {name}") for name, values in raw.items()}
    groups = arrays[data.group].ravel() if data.group else None
    if groups is not None and len(groups) != len(inputs["x_train"]):
        raise InputError(
            f"{source}: {data.group} has {len(groups):,} entries. It needs one for each of x_train's "
            f"{len(inputs['x_train']):,} rows."
        )
    return Dataset(
        train=Rows.of(inputs["x_train"], labels["y_train"]),
        test=Rows.of(inputs["x_test"], labels["y_test"]),
        classes=classes,
        encoding=Encoding(input_shape=inputs["x_train"].shape[1:]),
        given=labels[data.given] if data.given else None,
        groups=groups,
    )


def _check_labels(values: np.ndarray, rows: int, owner: str, where: str) -> np.ndarray:
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{where} has shape {values.shape}. It needs one label for each of {owner}'s {rows:,} rows.")
    labels = values.reshape(rows)
    if labels.dtype.kind in "US":
        return _as_text(labels)
    if labels.dtype.kind not in "fiub":
        raise InputError(f"{where} is {labels.dtype}. Labels must be class numbers or class names.")
    wrong = ~np.isfinite(labels) | (labels < 0) | (labels >= MAX_CLASSES) | (labels != np.round(labels + 0.0))
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"{where}[{row}] is {labels[row]}. A label is a class number from 0 to {MAX_CLASSES - 1:,}.")
    return labels.astype(np.int64)


def _as_text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def _find_classes(arrays: Mapping[str, np.ndarray], labels: list[np.ndarray], source: str) -> list[str]:
    if "classes" in arrays:
        return [name.strip() for name in _as_text(arrays["classes"]).ravel().tolist()]
    kinds = {values.dtype.kind for values in labels}
    if kinds == {"i"}:
        return [str(number) for number in range(max(values.max() for values in labels) + 1)]
    if kinds != {"U"}:
        raise InputError(
            f"{source} mixes class numbers and class names. Add the names in order, as an array `classes`."
        )
    names = {fold(name): name.strip() for name in np.unique(np.concatenate(labels)).tolist()}
    return [names[key] for key in sorted(names)]


def _index_labels(labels: np.ndarray, classes: list[str], where: str) -> np.ndarray:
    if labels.dtype.kind == "U":
        index = {fold(name): number for number, name in enumerate(classes)}
        names, first_rows, codes = np.unique(labels, return_index=True, return_inverse=True)
        for name, row in zip(names.tolist(), first_rows, strict=True):
            if fold(name) not in index:
                raise InputError(f'{where}[{row}] is "{name}", which is not a class. {suggest(name, classes)}')
        return np.array([index[fold(name)] for name in names], np.int64)[codes]
    if labels.max() >= len(classes):
        row = int((labels >= len(classes)).argmax())
        raise InputError(
            f"{where}[{row}] is {labels[row]}, outside the {len(classes)} classes. Labels run from 0 to "
            f"{len(classes) - 1}: correct the label or the class list."
        )
    return labels
