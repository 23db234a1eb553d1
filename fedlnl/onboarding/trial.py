"""Trying a drafted config on the data that it was drafted from."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from client.data.labelled import read_labelled
from common.data.problems import Problems
from common.errors import InputError
from common.settings import Settings
from fedlnl.config.resolve import resolve_settings


def settings_of(text: str, name: str) -> Settings:
    """Read the draft as `check` and `train` will read its file."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, name)).write_text(text, encoding="utf-8")
        return resolve_settings({}, file)


def try_on(paths: Mapping[str, Path], settings: Settings) -> Problems:
    """Do all that `check` does to read each site's data, short of opening a file for each row."""
    problems = Problems()
    for site, path in paths.items():
        own = Problems()
        try:
            read_labelled(path, settings.data, site, own, thorough=True, skim=True)
        except InputError as error:
            own.error("unreadable", str(error))
        problems.found += own.found
    return problems
