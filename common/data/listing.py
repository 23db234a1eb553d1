"""Data with a file for each row: which files a site has, by its class folders or by a table that lists them."""

from pathlib import Path

import pandas as pd

from common.data.folders import FileSort, file_id, list_files, list_files_near
from common.data.index import ColumnFinder, RowIndex, label_cells, open_columns
from common.data.label_columns import manifest_label_column, one_hot_labels, one_hot_marks
from common.data.layout import folder_labels, is_container, split_part
from common.data.listed_files import locate_files
from common.data.locating import Locator, without_query
from common.data.manifest import find_manifest, listing_column, tables_in
from common.data.names import NameIndex
from common.data.problems import Problems
from common.data.profile import Profile, count_labels, named_column, site_name
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError, count, short_list
from common.settings import DataSettings


def list_rows(path: Path, data: DataSettings, site: str, problems: Problems, sort: FileSort) -> RowIndex:
    classes = NameIndex(data.classes or [], data.label_names.get(site))
    if manifest := find_manifest(path, Reading.of(data), classes, list(data.column_names.get(site, {}))):
        found = list_manifest(open_columns(manifest, data, site, problems), manifest.parent, data, sort)
        if path.is_dir() and not problems.of("error"):
            _report_unlisted(manifest, found.files or [], problems, sort)
    else:
        found = _list_folders(path, classes, problems, sort)
        # Among several sites, the columns may be meant for another's table.
        is_alone = not data.classes or sum(map(bool, (*data.sites, data.path, data.test, data.validation))) == 1
        if is_alone and (named := short_list(f'"{name}"' for name in (data.label, data.id) if name)):
            problems.warn(
                "unused_column",
                f"{path} has no table of its {sort.noun}s with the column {named}, so --label and --id (data.label "
                "and data.id) do not apply: its folders give the labels. If a table holds them, give its path.",
            )
    if path.is_dir() and (unread := [each.name for each in tables_in(found.folder or path) if each != manifest]):
        problems.warn(
            "unread_table",
            f"{path}: the labels come from {manifest.name if manifest else 'the folders'}, and {short_list(unread)} "
            "is ignored. If that table holds the labels, give its path in place of the folder's.",
        )
    return found


def _list_folders(path: Path, classes: NameIndex, problems: Problems, sort: FileSort) -> RowIndex:
    everything = list_files(path)
    files = sort.among(path, everything)
    labels = pd.Series(folder_labels(path, files, classes), dtype="str")
    if foreign := sorted({file for file in everything if "/" in file} - set(files)):
        problems.warn(
            "not_an_image",
            f"{path} holds {count(len(foreign), 'file')} of another kind, such as {file_id(foreign[0])}. "
            f"Only {sort.formats} files are read, so convert any that are {sort.noun}s.",
        )
    ids = pd.Series([file_id(file) for file in files], dtype="str")
    return RowIndex(ids, labels, lambda row: f"{path}/{ids.iloc[row]}", None, path, files, problems)


def _report_unlisted(manifest: Path, listed: list[str], problems: Problems, sort: FileSort) -> None:
    unlisted = sorted(set(list_files(manifest.parent)) - set(listed))
    meant = [file for file in unlisted if split_part(file.rpartition("/")[0]) in (None, "train")]
    if files := sort.among(manifest.parent, meant):
        problems.warn(
            "unlisted",
            f"{manifest} does not list {count(len(files), sort.noun)} of its folder, such as {file_id(files[0])}. "
            "Add their rows to train on them.",
        )


def file_column(table: Table, sort: FileSort, folder: Path | None = None) -> str | None:
    """Return the first column that mostly holds the names of such files, or else the ids of those in `folder`."""
    for name in (name for name in table.cells.columns if name not in table.plain):
        cells = table.cells[name].head(1000)
        if len(cells) and 2 * sum(sort.names(cell) or sort.names(without_query(cell)) for cell in cells) >= len(cells):
            return str(name)
    files = sort.among(folder, list_files_near(folder)) if folder else []
    return listing_column(table, Locator(files)) if files else None


def list_manifest(
    finder: ColumnFinder, folder: Path, data: DataSettings, sort: FileSort, labelled: bool = True
) -> RowIndex:
    table, problems, written = finder.table, finder.problems, finder.get(data.id)
    if written is None:
        written = finder.require(file_column(table, sort, folder) or data.id or "file")
        if written is None:
            problems.raise_first()
        elif data.id and labelled:
            problems.warn(
                "unused_column",
                f'{table.source} has no column "{data.id}" (data.id), so its "{written.name}" names the '
                f"{sort.noun}s. If that is right, map it in data.column_names.",
            )
    assert written is not None
    names, files = locate_files(table, written, folder, sort, problems)
    ids = pd.Series([file_id(name) for name in names], dtype="str")
    labels = _table_labels(finder, str(written.name), data) if labelled else ids
    return RowIndex(ids, labels, table.where, finder, folder, files, problems)


def _table_labels(finder: ColumnFinder, files: str, data: DataSettings) -> pd.Series:
    if finder.get(data.label) is None and (marks := one_hot_marks(finder.table, files)) is not None:
        # data.label may name the column of another site, which has the same classes.
        classes = NameIndex(data.classes or [])
        if not data.label or any(classes.find(name) is not None for name in marks):
            return one_hot_labels(finder.table, marks, finder.problems)
    return label_cells(finder, data.label or manifest_label_column(finder.table, files))


def profile_files(path: Path, table: Table | None, reading: Reading, sort: FileSort) -> tuple[Profile, RowIndex]:
    notes: list[str] = []
    if table is not None:
        reading = _settle_columns(table, (find_manifest(path, reading) or path).parent, reading, sort, notes)
    elif reading.group:
        raise InputError(f"--group names a column, but {path} has only folders. List its {sort.noun}s in labels.csv.")
    problems = Problems()
    found = list_rows(path, DataSettings(name=sort.kind, **reading.model_dump()), "", problems, sort)
    problems.raise_first()
    if not (labels := count_labels(found.labels, str(path))):
        raise InputError(
            f"{path} holds no readable, labelled {sort.noun}. Put the {sort.noun}s in a folder for each class, "
            "or list them in labels.csv, with the columns file and label."
        )
    columns = reading if table is not None else Reading()
    profile = Profile(
        site=site_name(path, generic=not path.is_dir()),
        kind=sort.kind,
        rows=len(found.ids),
        label_column=columns.label,
        id_column=columns.id,
        group_column=columns.group,
        labels=labels,
        notes=[*notes, *(problem.message for problem in problems.found), *_folder_notes(path, found)],
    )
    return profile, found


def _settle_columns(table: Table, folder: Path, reading: Reading, sort: FileSort, notes: list[str]) -> Reading:
    files = named_column(table, reading.id, "--id") or file_column(table, sort, folder)
    if files is None:
        raise InputError(
            f"{table.source} names no {sort.noun} files: no column matches those in {folder}, with or without their "
            "extension. Name the column with --id. For a table of features, give the file itself."
        )
    marks, label = one_hot_marks(table, files), None
    if reading.label or marks is None:
        label = named_column(table, reading.label or manifest_label_column(table, files), "--label")
    if marks is not None and (label is None or label in marks):
        use = f'--label takes "{label}" against the rest' if label else "each column is a class"
        notes.append(f"{table.source} has one-hot labels ({short_list(marks.columns)}), and {use}.")
    group = named_column(table, reading.group, "--group")
    return reading.model_copy(update={"label": label, "id": files, "group": group})


def _folder_notes(path: Path, found: RowIndex) -> list[str]:
    """Say where the folders could be read in another way."""
    if found.finder:
        folders = sorted({name.partition("/")[0] for name in found.ids if "/" in name})
        if not path.is_dir() or sum(not is_container(name) for name in folders) < 2:
            return []
        return [f"The labels come from {found.finder.table.source}, and not from the folders ({short_list(folders)})."]
    chains = [name.split("/")[:-1] for name, label in zip(found.ids, found.labels, strict=True) if label]
    levels = [sorted({chain[depth] for chain in chains if len(chain) > depth}) for depth in (0, 1)]
    if len(levels[0]) == 1 and levels[0][0].strip() not in set(found.labels):
        return [f"{path} holds only the folder {levels[0][0]}, so the classes are taken from the folders within it."]
    if levels[1] and len({tuple(chain[:2]) for chain in chains if len(chain) > 1}) > len(levels[1]):
        return [
            f"The classes of {path} are {short_list(levels[0])}, each with all its subfolders ({short_list(levels[1])})"
            f". If those are the classes, or hold a test set, list the files in labels.csv."
        ]
    if containers := [name for name in levels[0] if is_container(name)]:
        return [f"The folder {short_list(containers)} of {path} is taken as a class. If it is none, move it out."]
    return []
