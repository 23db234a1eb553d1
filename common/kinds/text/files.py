"""Where texts come from: a table's columns, or a file for each."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from common.data.folders import FileSort, list_files
from common.data.index import ColumnFinder, RowIndex
from common.data.listing import file_column, profile_files
from common.data.profile import ColumnProfile, Profile
from common.data.reading import Reading
from common.data.table_files import Table
from common.errors import InputError
from common.files import open_text

TEXT_FILES = FileSort("text", "text", (".txt",), ".txt")
FILES_COLUMN = "text"
"""The column that a folder's files stand for."""
_FILES_SAMPLED = 50


def tidy(text: str) -> str:
    """Make a text the same whichever system saved it."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n")).strip()


def text_column(texts: Iterable[str]) -> np.ndarray:
    return np.array([tidy(text) for text in texts], object).reshape(-1, 1)


def with_texts(numbers: np.ndarray, finder: ColumnFinder, names: Sequence[str]) -> np.ndarray:
    """Return a table's rows of numbers, each followed by its texts."""
    found = (finder.require(name) for name in names)
    return np.hstack([numbers, *(text_column([""] * len(numbers) if each is None else each) for each in found)])


def read_file(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def read_listed(index: RowIndex, encoding: str | None, used: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Return the texts of the files that are used, and the faults by row number."""
    assert index.folder
    paths = [index.folder / file for file in index.files or ()]
    faults = {row: "the file does not exist" for row, path in enumerate(paths) if not path.is_file()}
    texts = (read_file(path, encoding) if used[row] and row not in faults else "" for row, path in enumerate(paths))
    return text_column(texts), faults


def lists_text_files(path: Path, table: Table) -> bool:
    """A table may hold texts beside the names of their files. It is a list of files only if those are there."""
    name = file_column(table, TEXT_FILES)
    return name is not None and (path.parent / table.cells[name].iloc[0].replace("\\", "/")).is_file()


def holds_text_files(folder: Path, others: FileSort) -> bool:
    """Pictures often come with a .txt file each, for their boxes or captions, and a few more."""
    files = list_files(folder)
    return sum(map(TEXT_FILES.names, files)) > max(2, 2 * sum(map(others.names, files)))


def profile_text_files(path: Path, table: Table | None, reading: Reading) -> Profile:
    profile, index = profile_files(path, table, reading, TEXT_FILES)
    sampled = np.arange(len(index.ids)) % max(1, len(index.ids) // _FILES_SAMPLED) == 0
    words = [len(text.split()) for text in read_listed(index, reading.encoding, sampled)[0][sampled, 0]]
    if not any(words):
        raise InputError(f"The .txt files of {path} are empty, or are not there. Check the path.")
    column = ColumnProfile(kind="text", words=max(1, int(np.median(words))))
    return profile.model_copy(update={"columns": {FILES_COLUMN: column}})


def files_as_tables(profiles: Sequence[Profile]) -> list[Profile]:
    """Where some sites keep their texts in files and others in a table, give the files that table's column names."""
    table = next((each for each in profiles if each.kind == "table"), None)
    texts = [name for name, column in table.columns.items() if column.words] if table else []
    if not table or len(texts) != 1:
        return list(profiles)

    def as_table(files: Profile) -> Profile:
        names = {key: getattr(files, key) or getattr(table, key) for key in ("label_column", "id_column")}
        return files.model_copy(
            update={"kind": table.kind, "columns": {texts[0]: files.columns[FILES_COLUMN]}, **names}
        )

    return [
        as_table(each) if each.kind == TEXT_FILES.kind and FILES_COLUMN in each.columns else each for each in profiles
    ]
