"""The file of each row of a table, and what to say of those that cannot be found."""

import filecmp
import os
from pathlib import Path

import pandas as pd

from common.data.folders import FileSort, list_files
from common.data.locating import Locator, leaves_folder, tidy_path
from common.data.problems import Problems
from common.data.table_files import Table
from common.errors import count, short_list


def locate_files(
    table: Table, written: pd.Series, folder: Path, sort: FileSort, problems: Problems
) -> tuple[list[str], list[str]]:
    """Return each row's name and its file, both relative to the folder. A name that leaves the folder has no file."""
    prefix, cells = f"{folder.absolute().as_posix()}/", written.tolist()
    names = [tidy_path(cell).removeprefix(prefix) for cell in cells]
    lost = [row for row, name in enumerate(names) if name and (leaves_folder(name) or not has_file(folder, name))]
    if lost:
        locator = Locator(sort.among(folder, list_files(folder)), Path(table.source).stem)
        asked = [cell if "://" in cell else name for cell, name in zip(cells, names, strict=True)]
        found = locator.locate(asked)
        choices = {row: [file for file in found[asked[row]] if not _is_other(folder, names[row], file)] for row in lost}
        for row, files in choices.items():
            names[row] = files[0] if len(files) == 1 else names[row]
        lost = [row for row in lost if len(choices[row]) != 1]
        is_hopeless = len(lost) == sum(map(bool, names))
        if ambiguous := [row for row in lost if choices[row]]:
            (problems.error if is_hopeless else problems.warn)(
                "ambiguous_file",
                f'{table.where(ambiguous[0])}: "{cells[ambiguous[0]]}" could be any of '
                f"{short_list(choices[ambiguous[0]])} ({count(len(ambiguous), 'such row')}). Write each file's "
                f"path under {folder}, or move the table into the folder that it lists.",
            )
        elif is_hopeless:
            problems.error(
                "files_not_found",
                f'{table.source}: the {sort.noun}s in the column "{written.name}", such as "{cells[lost[0]]}", were '
                f"not found under {folder}, with or without an extension. Copy or link them there if they are "
                "outside it, or name their column with --id (data.id).",
            )
    outside = [row for row in lost if leaves_folder(names[row])]
    messages = (f"{table.where(row)}: {names[row]} is outside {folder}. Move or link it there." for row in outside)
    problems.errors("outside_folder", messages, len(outside))
    return names, ["" if leaves_folder(name) else name for name in names]


def has_file(folder: Path, name: str) -> bool:
    return os.path.isfile(os.path.join(folder, name))  # noqa: PTH113, PTH118 (Path raises for a name that is too long)


def _is_other(folder: Path, name: str, namesake: str) -> bool:
    """Whether a name means a file elsewhere on this machine, of which the one in the folder is no copy."""
    if not leaves_folder(name) or name.startswith("//") or not has_file(folder, name):  # // is another machine
        return False
    try:
        return not filecmp.cmp(folder / name, folder / namesake, shallow=False)
    except OSError:
        return True
