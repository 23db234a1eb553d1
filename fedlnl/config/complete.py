"""The last step of resolving settings, and the only one that reads data: guess what a site's files need."""

import logging
from pathlib import Path
from typing import Any

from common.data.names import check_classes, fold_column, tidy
from common.data.reading import Reading
from common.errors import InputError
from common.kinds import FILE_KINDS
from common.settings import DataSettings, Settings
from fedlnl.config.draft import describe_alike, draft_data
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_values, load_yaml

logger = logging.getLogger("fedlnl")

_GUESSED = ("classes", "label", "id", "columns", "image_size", "column_names")


def complete_settings(settings: Settings, out: Path | None = None) -> Settings:
    """Fill in what `init` would have drafted, when images or a table come without a config.

    A run that the first release began in the folder `out` keeps that release's guesses.
    """
    data = settings.data
    if data.name not in FILE_KINDS:
        return settings
    if not (data.path or data.sites or data.classes):
        raise InputError(f"data={data.name} needs data.path or data.sites.NAME. `fedlnl init` drafts a config for it.")
    if not all(getattr(data, key) for key in ("classes", *FILE_KINDS[data.name].needed_keys)):
        if settings.privacy.epsilon:
            raise InputError(
                "privacy.epsilon does not cover guessing the classes and columns from the data. Declare them in a "
                "config. `fedlnl init` drafts one, whose content then counts as public."
            )
        values = settings.as_dict()
        values["data"] |= _first_release_guesses(data, out) or _guess_missing(data)
        settings = resolve_settings(from_values(values))
    check_classes(settings.data.classes or [], "data.classes", same=tidy)
    return settings


def _first_release_guesses(data: DataSettings, out: Path | None) -> dict[str, Any]:
    if not out or not (out / "checkpoint").is_dir() or not (config := out / "config.yaml").is_file():
        return {}
    if load_yaml(config).get("format_version") != "1":
        return {}
    stored = resolve_settings({}, config).as_dict()["data"]
    return {
        key: stored[key] for key in _GUESSED if stored["name"] == data.name and key in stored and not getattr(data, key)
    }


def _guess_missing(data: DataSettings) -> dict[str, Any]:
    paths = [path for path in (data.path, *data.sites.values()) if path]
    if not paths:
        raise InputError("The config lacks the classes, or what the data looks like. Draft it with `fedlnl init`.")
    own_encodings = {path: own for site, own in data.site_encodings.items() if (path := data.sites.get(site))}
    profiles = describe_alike(paths, Reading.of(data), data.name, own_encodings)
    no_features = {fold_column(name) for name in (data.given, data.group) if name}
    for profile in profiles:
        for name in [name for name in profile.columns if fold_column(name) in no_features]:
            del profile.columns[name]
    draft = draft_data(profiles)
    guessed = {key: value for key, value in draft.data.items() if not getattr(data, key)}
    if "label" in guessed:
        logger.warning('Taking the column "%s" as the label. If it is another, set data.label.', guessed["label"])
    return guessed
