"""Which images a site has, by its class folders or by a table that lists them."""

import posixpath
from collections import Counter
from pathlib import Path

import pandas as pd

from common.data.columns import ColumnFinder, label_cells, open_columns
from common.data.folders import file_id, list_files
from common.data.index import LABEL_NAMES, RowIndex, find_manifest
from common.data.names import fold_column
from common.data.problems import Problems
from common.data.table_files import Table
from common.errors import count
from common.kinds.image.files import IMAGE_SUFFIXES, is_image_name
from common.settings import DataSettings


def list_images(path: Path, data: DataSettings, site: str, problems: Problems) -> RowIndex:
    if manifest := find_manifest(path):
        return list_manifest(open_columns(manifest, data, site, problems), manifest.parent, data)
    everything = list_files(path)
    if foreign := [file for file in everything if "/" in file and not is_image_name(file)]:
        problems.warn(
            "not_an_image",
            f"{path} holds {count(len(foreign), 'file')} of another kind, such as {file_id(foreign[0])}. "
            "Only JPEG, PNG, WebP, TIFF and BMP files are read, so convert any that are images.",
        )
    files = [file for file in everything if is_image_name(file)]
    ids = pd.Series([file_id(file) for file in files], dtype="str")
    labels = pd.Series([each.partition("/")[0].strip() if "/" in each else "" for each in ids], dtype="str")
    return RowIndex(ids, labels, lambda row: f"{path}/{ids.iloc[row]}", None, path, files)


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


def list_manifest(finder: ColumnFinder, folder: Path, data: DataSettings, labelled: bool = True) -> RowIndex:
    table, guessed = finder.table, file_column(finder.table)
    written = finder.get(data.id)
    if written is None and (written := finder.require(guessed or data.id or "file")) is None:
        finder.problems.raise_first()
    files = _locate_files(folder, written.tolist() if written is not None else [])
    outside = [row for row, file in enumerate(files) if file.startswith(("../", "/")) or file[1:3] == ":/"]
    messages = (f"{table.where(row)}: {files[row]} is outside {folder}. Move or link it there." for row in outside)
    finder.problems.errors("outside_folder", messages, len(outside))
    ids = pd.Series([file_id(file) for file in files], dtype="str")
    labels = label_cells(finder, data.label or manifest_label_column(table, guessed)) if labelled else ids
    return RowIndex(ids, labels, table.where, finder, folder, files)


def _locate_files(folder: Path, written: list[str]) -> list[str]:
    """Make paths relative. One that does not exist may have another letter case, or lack its subfolder."""
    prefix = f"{folder.absolute().as_posix()}/"
    files = [posixpath.normpath(name.replace("\\", "/")).removeprefix(prefix) if name else "" for name in written]
    lost = [row for row, file in enumerate(files) if file and not posixpath.isfile(posixpath.join(folder, file))]
    if lost:
        present = list_files(folder)
        keys = [(key.casefold(), file) for file in present for key in {file_id(file), file_id(file).split("/")[-1]}]
        uses = Counter(key for key, _ in keys)
        unique = {key: file for key, file in keys if uses[key] == 1}
        for row in lost:
            files[row] = unique.get(file_id(files[row]).casefold(), files[row])
    return files
