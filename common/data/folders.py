"""The files in a folder, as they are named on every system."""

import os
import unicodedata
from pathlib import Path

from common.files import reading

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def list_files(folder: Path) -> list[str]:
    """Return the paths of all visible files under a folder, with `/`. Links are followed, but not in circles."""
    files: list[str] = []

    def visit(directory: Path, prefix: str, above: frozenset[Path]) -> None:
        if (real := directory.resolve()) in above:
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


def file_id(relative_path: str) -> str:
    """Return the same text on every system: macOS decomposes accents, and old file names need not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(relative_path).decode("utf-8", "backslashreplace"))
