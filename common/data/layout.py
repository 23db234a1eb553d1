"""What the names of a site's folders mean: classes, the parts of a split, or mere containers."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from common.data.folders import file_id
from common.data.names import NameIndex
from common.errors import InputError, short_list

_PARTS = {
    "train": ("train", "training", "trainset", "trainval"),
    "validation": ("val", "valid", "validate", "validation", "valset", "dev"),
    "test": ("test", "testing", "testset", "eval", "evaluation", "holdout"),
}
_CONTAINERS = ("images", "image", "imgs", "img", "photos", "pictures", "files", "data", "dataset", "batch", "part")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def split_part(name: str) -> str | None:
    """Return the part of a split that a name such as seg_train, Val2017 or testLabels.csv stands for."""
    found = words(name)
    return next((part for part, spellings in _PARTS.items() if any(word in spellings for word in found)), None)


def is_container(name: str) -> bool:
    return bool(split_part(name)) or any(word in _CONTAINERS for word in words(name))


def folder_labels(path: Path, files: Sequence[str], classes: NameIndex) -> list[str]:
    """Return each file's class folder, which lies below any folder that only wraps all the others."""
    chains = [tuple(file_id(file).split("/")[:-1]) for file in files]
    depth = 0
    while True:
        deep = [chain for chain in chains if len(chain) > depth]
        names = sorted({chain[depth] for chain in deep})
        if len(names) != 1 or not _is_wrapper(names[0], [chain[depth + 1 :] for chain in deep], classes):
            break
        depth += 1
    if names:
        _refuse_split(path.joinpath(*deep[0][:depth]), {chain[depth : depth + 2] for chain in deep}, classes)
    return [chain[depth].strip() if len(chain) > depth else "" for chain in chains]


def _is_wrapper(name: str, below: Sequence[tuple[str, ...]], classes: NameIndex) -> bool:
    """A site may also hold a single class, with its files sorted into subfolders."""
    nested = [chain for chain in below if chain]
    if classes.find(name) is not None or 2 * len(nested) <= len(below):
        return False
    return is_container(name) or len(set(nested)) > 1 or classes.find(nested[0][0]) is not None


def _refuse_split(folder: Path, chains: Collection[tuple[str, ...]], classes: NameIndex) -> None:
    """Pooling the parts would train on a test set. A class called train, or test tube, is no split."""
    names = sorted({chain[0] for chain in chains})
    named = [name for name in names if split_part(name)]
    parts = {split_part(name): folder / name for name in reversed(named)}
    # Beside a folder of unlabelled files, one part alone shows by its class folders.
    nested = [chain[0] for chain in chains if len(chain) > 1]
    is_lone_part = len(nested) > 1 and [*set(nested)] == named and classes.find(named[0]) is None
    if not (len(parts) > 1 or is_lone_part) or 2 * len(named) < len(names):
        return
    own, *others = (parts[part] for part in _PARTS if part in parts)
    test = f", and {others[-1]} to --test if you trust its labels" if others else ""
    raise InputError(
        f"{folder} is split into {short_list(names)}, which are not classes. Give {own} as the data{test}. "
        "If a table holds the labels, give its path."
    )
