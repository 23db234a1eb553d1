"""Carrying the options of `init`, and those that each site gave to `describe`, into the config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common.data.names import fold_column
from common.data.profile import Profile, site_name
from common.data.reading import Reading
from common.errors import InputError, suggest
from common.files import codec_name
from common.sections import keys_of
from common.settings import DataSettings


def encodings_by_path(by_site: Mapping[str, str], paths: Sequence[Path], test: Path | None) -> dict[Path, str]:
    """A site is called after its file or its folder, whichever tells it from the others."""
    named = {site_name(path.absolute().parent): path for path in paths}
    named |= {site_name(path): path for path in paths} | ({"test": test} if test else {})
    for site, encoding in by_site.items():
        codec_name(encoding)
        if site not in named:
            raise InputError(f'--encoding {site}={encoding}: there is no site "{site}". {suggest(site, named)}')
    return {named[site]: encoding for site, encoding in by_site.items()}


def with_options(profile: Profile, reading: Reading) -> Profile:
    """Apply --group and --id to a profile that a site sent. Its labels were counted there, and cannot change here."""
    columns = {fold_column(name): name for name in (*profile.columns, profile.id_column, profile.group_column) if name}
    if reading.label and fold_column(reading.label) in columns:
        raise InputError(
            f'The profile of {profile.site} takes "{profile.label_column}" as its label. Have that site run '
            f'`fedlnl describe` again, with --label "{reading.label}".'
        )
    update = {}
    for key in ("id", "group"):
        if name := getattr(reading, key):
            own = columns.get(fold_column(name)) or getattr(profile, f"{key}_column")
            update[f"{key}_column"] = own or (None if profile.columns or not profile.label_column else name)
    return profile.model_copy(update=update)


def check_obeyed(reading: Reading, profiles: Sequence[Profile], data: Mapping[str, Any]) -> None:
    for key in ("label", "id", "group"):
        used = {fold_column(name) for profile in profiles if (name := getattr(profile, f"{key}_column"))}
        if (name := getattr(reading, key)) and not (data.get(key) and fold_column(name) in used):
            raise InputError(
                f'--{key} "{name}" cannot be used, as not every site\'s data has that column. Leave the option out, '
                "or give each site's table or profile with it."
            )


def reading_keys(reading: Reading, profiles: Sequence[Profile], kind: str) -> dict[str, Any]:
    """Return the `data` keys by which every site's files are read as they were for its profile."""
    keys: dict[str, Any] = {}
    if shared := reading.encoding or next((profile.encoding for profile in profiles if profile.encoding), None):
        own = {profile.site: profile.encoding or "utf-8" for profile in profiles}
        others = {site: encoding for site, encoding in own.items() if codec_name(encoding) != codec_name(shared)}
        keys = {"encoding": shared} | ({"site_encodings": others} if others else {})
    for key in ("decimal", "date_order"):
        option = f"--{key.replace('_', '-')}"
        given = sorted({getattr(each, key) for each in (reading, *profiles)} - {"auto"})
        if len(given) > 1:
            raise InputError(
                f"{option} is {given[0]} for some sites and {given[1]} for others, and the config has one data.{key}. "
                "Have them save their files alike, or as Parquet or xlsx."
            )
        if given and key not in keys_of(DataSettings, kind):
            raise InputError(f"{option} is for tables, and this is {kind} data. Leave it out.")
        keys |= dict.fromkeys([key] if given else [], *given)
    return keys
