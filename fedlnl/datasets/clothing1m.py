"""Clothing1M (Xiao et al., CVPR 2015) in its official layout. Its million images stay on disk."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from common.data.encoding import Encoding
from common.data.names import check_classes
from common.data.rows import Rows
from common.errors import InputError, count
from common.files import read_text
from common.kinds.image.files import ImageFiles
from common.settings import DataSettings
from fedlnl.datasets.dataset import Dataset

_TRAIN, _TEST, _VALIDATION = "noisy_train_key_list.txt", "clean_test_key_list.txt", "clean_val_key_list.txt"
_NOISY, _CLEAN, _CLASSES = "noisy_label_kv.txt", "clean_label_kv.txt", "category_names_eng.txt"


def read_clothing1m(data: DataSettings) -> Dataset:
    if not (root := data.path):
        raise InputError("Clothing1M is given out on request by its authors. Name your copy in data.path.")
    lists = root / "annotations" if (root / "annotations" / _TRAIN).is_file() else root
    for name in (_TRAIN, _TEST, _NOISY, _CLEAN, _CLASSES):
        if not (lists / name).is_file():
            raise InputError(f"{lists / name} is missing. Point data.path at the unpacked data set.")
    classes, side = _lines(lists / _CLASSES), data.image_size or 224
    check_classes(classes, str(lists / _CLASSES))
    labels = {name: _read_labels(lists / name, len(classes)) for name in (_NOISY, _CLEAN)}

    def rows(keys: Sequence[str], key_file: str, label_file: str) -> Rows:
        given = _look_up(keys, labels[label_file], lists / label_file, key_file)
        _check_present(root, keys, key_file)
        return Rows.of(ImageFiles(root, np.array(list(map(os.fsencode, keys))), (side, side, 3)), given)

    ids, validation = _lines(lists / _TRAIN), None
    if data.validation_rows and (lists / _VALIDATION).is_file():
        keys, wanted = _lines(lists / _VALIDATION), 100 if data.validation_rows == "auto" else data.validation_rows
        validation = rows(keys[:: max(1, len(keys) // wanted)][:wanted], _VALIDATION, _CLEAN)
    train, test = rows(ids, _TRAIN, _NOISY), rows(_lines(lists / _TEST), _TEST, _CLEAN)
    encoding = Encoding(input_shape=train.shape)
    return Dataset(train, test, classes, encoding, ids=ids, validation=validation, labels_are_true=False)


def _lines(path: Path) -> list[str]:
    if lines := [text for line in read_text(path).splitlines() if (text := line.strip())]:
        return lines
    raise InputError(f"{path} is empty. Unpack the data set again.")


def _read_labels(path: Path, class_count: int) -> dict[str, int]:
    labels = {}
    for line in _lines(path):
        *key, label = line.rsplit(maxsplit=1)
        if not (key and label.isdecimal() and int(label) < class_count):
            raise InputError(
                f'{path}: "{line[:80]}" is not a path and a label from 0 to {class_count - 1}. Correct it.'
            )
        labels[key[0]] = int(label)
    return labels


def _look_up(keys: Sequence[str], labels: Mapping[str, int], path: Path, key_file: str) -> np.ndarray:
    if missing := [key for key in keys if key not in labels]:
        raise InputError(
            f"{path} has no label for {count(len(missing), 'image')} of {key_file}, such as {missing[0]}. "
            "Unpack the data set again."
        )
    return np.array([labels[key] for key in keys], np.int64)


def _check_present(root: Path, keys: Sequence[str], key_file: str) -> None:
    """List each folder once, which on a network's disk is far quicker than asking for each file."""
    folders = {key.rpartition("/")[0] for key in keys}
    present = {folder: set(os.listdir(root / folder)) if (root / folder).is_dir() else set() for folder in folders}  # noqa: PTH208
    if missing := [key for key in keys if (parts := key.rpartition("/"))[2] not in present[parts[0]]]:
        raise InputError(
            f"{root / missing[0]} is missing: {count(len(missing), 'image')} of {key_file} cannot be found. "
            "Unpack all the archives under images/."
        )
