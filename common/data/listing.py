"""Data with a file for each row: which files a site has, by its class folders or by a table that lists them."""

import posixpath
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from common.data.folders import file_id, list_files
from common.data.index import LABEL_NAMES, ColumnFinder, RowIndex, label_cells, open_columns
from common.data.manifest import find_manifest
from common.data.names import fold_column
from common.data.problems import Problems
from common.data.profile import Profile, count_labels, named_column, site_name
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError, count
from common.settings import DataSettings


@dataclass(frozen=True)
class FileSort:
    """The files that are one kind's rows."""

    kind: str
    noun: str
    suffixes: tuple[str, ...]
    formats: str
    """As a message lists them."""

    def names(self, file: str) -> bool:
        return file.lower().endswith(self.suffixes)


def list_rows(path: Path, data: DataSettings, site: str, problems: Problems, sort: FileSort) -> RowIndex:
    if manifest := find_manifest(path):
        return list_manifest(open_columns(manifest, data, site, problems), manifest.parent, data, sort)
    everything = list_files(path)
    if foreign := [file for file in everything if "/" in file and not sort.names(file)]:
        problems.warn(
            "not_an_image",
            f"{path} holds {count(len(foreign), 'file')} of another kind, such as {file_id(foreign[0])}. "
            f"Only {sort.formats} files are read, so convert any that are {sort.noun}s.",
        )
    files = [file for file in everything if sort.names(file)]
    ids = pd.Series([file_id(file) for file in files], dtype="str")
    labels = pd.Series([each.partition("/")[0].strip() if "/" in each else "" for each in ids], dtype="str")
    return RowIndex(ids, labels, lambda row: f"{path}/{ids.iloc[row]}", None, path, files)


def file_column(table: Table, sort: FileSort) -> str | None:
    """Return the first column that mostly holds the names of such files."""
    for name, cells in table.cells.head(1000).items():
        if len(cells) and cells.str.lower().str.endswith(sort.suffixes).mean() >= 0.5:
            return str(name)
    return None


def manifest_label_column(table: Table, files: str | None) -> str:
    others = [str(name) for name in table.cells.columns if name != files]
    usual = [name for wanted in LABEL_NAMES for name in others if fold_column(name) == wanted]
    return usual[0] if usual else others[0] if len(others) == 1 else "label"


def list_manifest(
    finder: ColumnFinder, folder: Path, data: DataSettings, sort: FileSort, labelled: bool = True
) -> RowIndex:
    table, guessed = finder.table, file_column(finder.table, sort)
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


def profile_files(path: Path, table: Table | None, reading: Reading, sort: FileSort) -> tuple[Profile, RowIndex]:
    label, id_column = reading.label, reading.id
    if table is not None:
        id_column = named_column(table, id_column, "--id") or file_column(table, sort)
        if id_column is None:
            raise InputError(
                f"{table.source} names no {sort.noun} files. For a table of features, give the file itself."
            )
        label = named_column(table, label or manifest_label_column(table, id_column), "--label")
    problems, data = Problems(), DataSettings(name=sort.kind, label=label, id=id_column, encoding=reading.encoding)
    found = list_rows(path, data, "", problems, sort)
    problems.raise_first()
    if not (labels := count_labels(found.labels, str(path))):
        raise InputError(
            f"{path} holds no readable, labelled {sort.noun}. Put the {sort.noun}s in a folder for each class, "
            "or list them in labels.csv, with the columns file and label."
        )
    profile = Profile(
        site=site_name(path, generic=not path.is_dir()),
        kind=sort.kind,
        rows=len(found.ids),
        label_column=label if table is not None else None,
        id_column=id_column if table is not None else None,
        labels=labels,
    )
    return profile, found
