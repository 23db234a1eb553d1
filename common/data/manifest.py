"""The table that lists a folder's files."""

from pathlib import Path

from common.data.folders import is_hidden
from common.data.table_files import TABLE_SUFFIXES
from common.errors import InputError, short_list

_MANIFEST_STEMS = ("labels", "manifest")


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
            f"{path} holds several tables: {short_list(each.name for each in candidates)}. Give the path of one."
        )
    return candidates[0] if candidates else None
