"""What a site has before its labels are interpreted: ids, label texts, and the cells or files behind them."""

import posixpath
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from common.data.images import IMAGE_SUFFIXES, image_id, is_hidden, is_image_name, list_files
from common.data.names import fold_column
from common.data.problems import Problems
from common.data.table_files import TABLE_SUFFIXES, Table, read_table
from common.data.tables import ColumnFinder
from common.errors import InputError, count, listing
from common.settings import DataSettings

LABEL_NAMES = ("label", "class", "target", "y", "diagnosis", "outcome", "category", "labels")
_MANIFEST_STEMS = ("labels", "manifest")


@dataclass(frozen=True)
class Listing:
    ids: pd.Series
    labels: pd.Series
    where: Callable[[int], str]
    """Names a row for a message."""
    finder: ColumnFinder | None = None
    """The table's or the manifest's columns."""
    folder: Path | None = None
    files: list[str] | None = None
    """Each row's image, relative to `folder`."""


def open_columns(path: Path, data: DataSettings, site: str, problems: Problems) -> ColumnFinder:
    renames = data.column_names.get(site, {})
    table = read_table(path, [*filter(None, (data.label, data.id)), *data.columns, *renames])
    if table.short_rows:
        problems.warn(
            "short_row",
            f"{path} has {count(len(table.short_rows), 'row')} with fewer cells than the header (row "
            f"{listing(table.short_rows)}). The last cells count as empty; check that none is missing in between.",
        )
    return ColumnFinder(table, renames, problems)


def table_ids(finder: ColumnFinder, id_column: str | None) -> pd.Series:
    """Without an id column, rows are numbered from 1, and titles and empty rows do not count."""
    ids = finder.require(id_column) if id_column else None
    return pd.Series(np.arange(1, len(finder.table) + 1)).astype("str") if ids is None else ids


def list_table(path: Path, data: DataSettings, site: str, problems: Problems) -> Listing:
    finder = open_columns(path, data, site, problems)
    return Listing(table_ids(finder, data.id), _labels(finder, data.label or "label"), finder.table.where, finder)


def _labels(finder: ColumnFinder, name: str) -> pd.Series:
    labels = finder.require(name)
    return pd.Series([""] * len(finder.table), dtype="str") if labels is None else labels


def find_manifest(path: Path) -> Path | None:
    """Return the table that lists a site's images, or None if folders give the labels."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return path
    visible = [each for each in sorted(path.iterdir()) if not is_hidden(each.name)]
    tables = [each for each in visible if each.suffix.lower() in TABLE_SUFFIXES and each.suffix.lower() != ".txt"]
    named = [each for each in tables if each.stem.lower() in _MANIFEST_STEMS]
    has_class_folders = sum(each.is_dir() for each in visible) > 1
    candidates = named or [each for each in tables if not (has_class_folders or "corrections" in each.stem.lower())]
    if len(candidates) > 1:
        raise InputError(
            f"{path} holds several tables: {listing(each.name for each in candidates)}. Give the path of one."
        )
    return candidates[0] if candidates else None


def list_images(path: Path, data: DataSettings, site: str, problems: Problems) -> Listing:
    if manifest := find_manifest(path):
        return list_manifest(open_columns(manifest, data, site, problems), manifest.parent, data)
    everything = list_files(path)
    if foreign := [file for file in everything if "/" in file and not is_image_name(file)]:
        problems.warn(
            "not_an_image",
            f"{path} holds {count(len(foreign), 'file')} of another kind, such as {image_id(foreign[0])}. "
            "Only JPEG, PNG, WebP, TIFF and BMP files are read, so convert any that are images.",
        )
    files = [file for file in everything if is_image_name(file)]
    ids = pd.Series([image_id(file) for file in files], dtype="str")
    labels = pd.Series([each.partition("/")[0].strip() if "/" in each else "" for each in ids], dtype="str")
    return Listing(ids, labels, lambda row: f"{path}/{ids.iloc[row]}", None, path, files)


def file_column(table: Table) -> str | None:
    """Return the first column that mostly holds the names of images."""
    for name, cells in table.cells.head(1000).items():
        if len(cells) and cells.str.lower().str.endswith(IMAGE_SUFFIXES).mean() >= 0.5:
            return str(name)
    return None


def manifest_label_column(table: Table, files: str | None) -> str:
    others = [str(name) for name in table.cells.columns if name != files]
    usual = [name for wanted in LABEL_NAMES for name in others if fold_column(name) == wanted]
    return usual[0] if usual else others[0] if len(others) == 1 else "label"


def list_manifest(finder: ColumnFinder, folder: Path, data: DataSettings, labelled: bool = True) -> Listing:
    table, guessed = finder.table, file_column(finder.table)
    written = finder.get(data.id)
    if written is None and (written := finder.require(guessed or data.id or "file")) is None:
        finder.problems.raise_first()
    files = _locate_files(folder, written.tolist() if written is not None else [])
    outside = [row for row, file in enumerate(files) if file.startswith(("../", "/")) or file[1:3] == ":/"]
    messages = (f"{table.where(row)}: {files[row]} is outside {folder}. Move or link it there." for row in outside)
    finder.problems.errors("outside_folder", messages, len(outside))
    ids = pd.Series([image_id(file) for file in files], dtype="str")
    labels = _labels(finder, data.label or manifest_label_column(table, guessed)) if labelled else ids
    return Listing(ids, labels, table.where, finder, folder, files)


def _locate_files(folder: Path, written: list[str]) -> list[str]:
    """Make paths relative. One that does not exist may have another letter case, or lack its subfolder."""
    prefix = f"{folder.absolute().as_posix()}/"
    files = [posixpath.normpath(name.replace("\\", "/")).removeprefix(prefix) if name else "" for name in written]
    lost = [row for row, file in enumerate(files) if file and not posixpath.isfile(posixpath.join(folder, file))]
    if lost:
        present = list_files(folder)
        keys = [(key.casefold(), file) for file in present for key in {image_id(file), image_id(file).split("/")[-1]}]
        uses = Counter(key for key, _ in keys)
        unique = {key: file for key, file in keys if uses[key] == 1}
        for row in lost:
            files[row] = unique.get(image_id(files[row]).casefold(), files[row])
    return files
