"""From settings that hold data frames to settings that name files."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from common.data.cache import cache_folder, digest
from common.errors import InputError
from common.settings import check_site_name
from common.work import progress_logger
from fedlnl.config.sources import Flat, from_file
from fedlnl.frames import Origin, by_site, id_column, save_frames, with_ids
from fedlnl.onboarding.init import write_config
from fedlnl.reports.progress import showing_notices

logger = logging.getLogger("fedlnl")

_SITES, _CORRECTIONS = "data.sites.", "data.corrections"
_OTHERS = ("data.test", "data.validation", "data.path")


def settle_frames(flat: Flat, config: Path | None, progress: bool) -> tuple[Flat, Path | None, dict[str, Origin]]:
    """Return the settings with paths, their config file, and where each site's rows came from."""
    given = {key: each for key, each in flat.items() if isinstance(each, pd.DataFrame | pd.Series)}
    if not given:
        return flat, config, {}
    flat = {key: each for key, each in flat.items() if key not in given}
    reviews = {key: given.pop(key) for key in list(given) if key.startswith(_CORRECTIONS)}
    known, origins = (from_file(config) if config else {}) | flat, dict[str, Origin]()
    if given:
        paths, origins, flat["data.id"] = _save_tables(given, known)
        flat |= {key: str(path) for key, path in paths.items()}
        if not config and not ("data.classes" in flat and any(key.startswith("data.columns.") for key in flat)):
            config = _draft(flat, progress)
        elif "data.name" not in known:
            flat["data.name"] = "table"
    if reviews:
        sites = {key.removeprefix(_SITES): None for key in known | flat if key.startswith(_SITES)} | origins
        named = {key.removeprefix(f"{_CORRECTIONS}."): each for key, each in reviews.items()}
        saved = save_corrections(reviews.get(_CORRECTIONS, named), sites or _named_in(reviews))
        flat |= {f"{_CORRECTIONS}.{site}": [str(path)] for site, path in saved.items()}
    return flat, config, origins


def save_corrections(corrections: Any, sites: Mapping[str, Origin | None]) -> dict[str, Path]:
    return save_frames(by_site(corrections, sites), cache_folder() / "corrections")


def _named_in(reviews: Flat) -> dict[str, None]:
    """A scenario's sites are not in the settings. It checks their names itself."""
    if (frame := reviews.get(_CORRECTIONS)) is not None:
        return dict.fromkeys(frame["site"].astype(str) if "site" in frame else ())
    return dict.fromkeys(key.removeprefix(f"{_CORRECTIONS}.") for key in reviews)


def _save_tables(frames: Flat, known: Flat) -> tuple[dict[str, Path], dict[str, Origin], str]:
    for key, frame in frames.items():
        if not isinstance(frame, pd.DataFrame) or not (key in _OTHERS or key.startswith(_SITES)):
            raise InputError(f"{key} cannot take that. Give a data frame as data.sites.NAME, data.test or data.path.")
        if key.startswith(_SITES):
            try:
                check_site_name(key.removeprefix(_SITES))
            except ValueError as error:
                raise InputError(str(error)) from None
    if not known.get("data.label"):
        raise InputError('Data frames need the name of their label column. Add it: data={..., "label": "outcome"}.')
    names, id_name = {key: key.rpartition(".")[2] for key in frames}, known.get("data.id") or id_column(frames)
    tables = {
        key: with_ids(frame, id_name, known["data.label"], f"The frame {names[key]}") for key, frame in frames.items()
    }
    paths = save_frames({names[key]: table for key, (table, _) in tables.items()}, cache_folder() / "tables")
    origins = {names[key]: origin for key, (_, origin) in tables.items() if key.startswith(_SITES)}
    return {key: paths[name] for key, name in names.items()}, origins, id_name


def _draft(flat: Flat, progress: bool) -> Path | None:
    """Draft as `init` does, beside the saved frames. One data set to split is guessed at later, like a file."""
    sites = {key.removeprefix(_SITES): Path(path) for key, path in flat.items() if key.startswith(_SITES) and path}
    if not sites or any(path.stem != name for name, path in sites.items()):
        flat.setdefault("data.name", "table")
        return None
    test, options = (
        flat.get("data.test"),
        {key: flat[f"data.{key}"] for key in ("group", "decimal", "date_order") if f"data.{key}" in flat},
    )
    folder = next(path.parent for path in sites.values() if path.is_relative_to(cache_folder()) or len(sites) == 1)
    config = folder / f"{digest(flat['data.label'], flat['data.id'], options, sites, test)}.yaml"
    said = write_config(
        list(sites.values()), Path(test) if test else None, flat["data.label"], flat["data.id"], config, **options
    )
    with showing_notices(progress):
        progress_logger.info("%s", said.rpartition("\nWrote ")[0])
        if flat.get("privacy.epsilon"):
            logger.warning(
                "The classes and categories were drafted from the data. privacy.epsilon does not cover them."
            )
    return config
