"""The files in a folder, as they are named on every system."""

import math
import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from common.errors import InputError
from common.files import reading

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin")


@dataclass(frozen=True)
class FileSort:
    """The files that are one kind's rows."""

    kind: str
    noun: str
    suffixes: tuple[str, ...]
    formats: str
    """As a message lists them."""
    recognises: Callable[[Path], bool] | None = None
    """Whether a file without one of the suffixes is of this sort."""

    def names(self, file: str) -> bool:
        return file.lower().endswith(self.suffixes)

    def among(self, folder: Path, files: Iterable[str]) -> list[str]:
        return [file for file in files if self.names(file) or (self.recognises and self.recognises(folder / file))]


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def visible_entries(folder: Path) -> list[Path]:
    with reading(folder):
        return [each for each in sorted(folder.iterdir()) if not is_hidden(each.name)]


def list_files(folder: Path, depth: float = math.inf) -> list[str]:
    """Return the paths of all visible files under a folder, with `/`. Links are followed, but not in circles."""
    files: list[str] = []

    def visit(directory: Path, prefix: str, above: frozenset[Path]) -> None:
        if (real := directory.resolve()) in above or len(above) > depth:
            return
        with reading(directory), os.scandir(directory) as entries:
            visible = [(entry.name, entry.is_dir()) for entry in entries if not is_hidden(entry.name)]
        for name, is_folder in visible:
            if is_folder:
                visit(directory / name, f"{prefix}{name}/", above | {real})
            else:
                files.append(prefix + name)

    visit(folder, "", frozenset())
    return sorted(files, key=file_id)


def list_files_near(folder: Path) -> list[str]:
    """For a guess. The folder may be a home folder, which is too large to search and may hold what cannot be read."""
    try:
        return list_files(folder, depth=3)
    except InputError:
        return []


def file_id(relative_path: str) -> str:
    """Return the same text on every system: macOS decomposes accents, and old file names need not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(relative_path).decode("utf-8", "backslashreplace"))
