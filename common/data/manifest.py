"""The table that lists a folder's files: which table it is, and which of its columns names them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from common.data.folders import list_files, visible_entries
from common.data.label_columns import one_hot_marks, usual_label_column
from common.data.layout import is_container, split_part, words
from common.data.locating import Locator
from common.data.names import NameIndex, fold, fold_column
from common.data.reading import Reading
from common.data.table_files import TABLE_SUFFIXES, Table, read_table
from common.errors import InputError, short_list

_MANIFEST_STEMS = ("labels", "manifest")
_FILE_WORDS = ("file", "filename", "filepath", "path", "image", "imageid", "img", "photo", "picture")
_ROWS_SAMPLED = 200


class _Merit(NamedTuple):
    """What speaks for a table as the source of the labels, the weightiest first."""

    named_columns: int
    has_labels: bool
    is_for_training: bool


def tables_in(folder: Path) -> list[Path]:
    return [each for each in visible_entries(folder) if _is_table(each.name) and "corrections" not in each.stem.lower()]


def find_manifest(
    path: Path, reading: Reading | None = None, classes: NameIndex | None = None, own_columns: Sequence[str] = ()
) -> Path | None:
    """Return the table that lists a site's files, or None if folders give the labels."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return path
    tables, folders = tables_in(path), [each for each in visible_entries(path) if each.is_dir()]
    if named := [each for each in tables if each.stem.lower() in _MANIFEST_STEMS]:
        return _only(path, named)
    reading, classes = reading or Reading(), classes or NameIndex([])
    wanted = [*filter(None, (reading.label, reading.id, reading.group)), *own_columns]
    # A single folder without a table beside it may wrap the whole site.
    home = path
    while not tables and len(folders) == 1 and classes.find(folders[0].name) is None and not folders[0].is_symlink():
        home = folders[0]
        tables, folders = tables_in(home), [each for each in visible_entries(home) if each.is_dir()]
    if not tables:
        return None
    merits = _merits(home, tables, folders, wanted, reading, classes)
    if home != path and not is_container(home.name):  # it may be the site's one class
        merits = {table: merit for table, merit in merits.items() if merit.named_columns or merit.has_labels}
    if merits:
        return _only(home, [table for table, merit in merits.items() if merit == max(merits.values())])
    has_class_folders = len(folders) > 1 or any(each.is_dir() for one in folders for each in visible_entries(one))
    return None if has_class_folders or home != path else _only(path, tables)


def listing_column(table: Table, locator: Locator) -> str | None:
    """Return the column whose cells are found as files, with or without their extension."""
    sample = table.cells.iloc[:: max(1, len(table) // _ROWS_SAMPLED)]
    fits = {}
    for name, cells in sample.items():
        # Labels and ages repeat, and may well be the names of numbered files.
        if 4 * cells.nunique() > len(cells) and locator.finds(cells.tolist()):
            fits[str(name)] = (not cells.str.isdigit().all(), says_file(name), "id" in words(name))
    return max(fits, key=fits.__getitem__, default=None)


def says_file(column: str) -> bool:
    found = set(words(column)) - {"id", "name"}
    return bool(found) and found <= set(_FILE_WORDS)


def _merits(
    home: Path,
    tables: Sequence[Path],
    folders: Sequence[Path],
    wanted: Sequence[str],
    reading: Reading,
    classes: NameIndex,
) -> dict[Path, _Merit]:
    """Weigh the tables that list the folder's files, and that say more than its subfolders do."""
    files, merits = [file for file in list_files(home) if not _is_table(file)], {}
    for path in (each for each in tables if "submission" not in each.stem.lower()):
        with suppress(InputError):  # whichever table is left unread gets a warning
            table, locator = read_table(path, wanted, reading.encoding), Locator(files, path.stem)
            if (column := listing_column(table, locator)) is None:
                continue
            named = set(map(fold_column, wanted)) & set(map(fold_column, table.cells.columns))
            label = usual_label_column(table, column)
            has_labels = bool(label) or one_hot_marks(table, column) is not None
            if len(folders) > 1 and any(classes.find(each.name) is not None for each in folders):
                is_source = bool(named if has_labels else named - {fold_column(reading.id or "")})
            elif named or len(folders) < 2:
                is_source = True
            elif label:
                is_source = not _repeats_folders(table.cells[label], table.cells[column], locator)
            else:
                is_source = has_labels or all(is_container(each.name) for each in folders)
            if is_source:
                merits[path] = _Merit(len(named), has_labels, split_part(path.stem) in (None, "train"))
    return merits


def _repeats_folders(labels: pd.Series, names: pd.Series, locator: Locator) -> bool:
    """Whether the labels are the class folders again, by their names or by codes."""
    found = locator.locate(names.tolist())
    pairs = {
        (fold(label), fold(file.partition("/")[0]))
        for label, name in zip(labels, names, strict=True)
        if label and len(found[name]) == 1
        for file in found[name]
    }
    own, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
    return not any(map(is_container, folders)) and len(pairs) == len(own) == len(folders)


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES) and not name.lower().endswith(".txt")


def _only(folder: Path, tables: Sequence[Path]) -> Path:
    if len(tables) > 1:
        raise InputError(
            f"{folder} holds several tables: {short_list(each.name for each in tables)}. Give the path of one."
        )
    return tables[0]
