"""A profile as the file that a site reads, approves and sends."""

import json
from pathlib import Path

import yaml
from pydantic import ValidationError

from common.data.profile import FEWEST_ROWS_SHOWN, Profile
from common.errors import InputError
from common.files import FORMAT_VERSION, check_format, reading
from common.kinds import FILE_KINDS
from fedlnl.config.sources import load_yaml


def is_profile(path: Path) -> bool:
    """A profile may have any name, so it is known by its first lines."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    with reading(path):
        if path.is_dir():
            return False
        with path.open("rb") as file:
            return b"fedlnl_profile" in file.read(-1 if path.suffix.lower() == ".json" else 1000)


def load_profile(path: Path) -> Profile:
    content = load_yaml(path)
    if "fedlnl_profile" not in content:
        raise InputError(f"{path} is not a profile. Make one at the site, with `fedlnl describe`.")
    check_format(path, content.pop("fedlnl_profile"))
    if content.get("kind") not in [*FILE_KINDS]:
        raise InputError(f"{path}, kind: it must be {' or '.join(FILE_KINDS)}. Run `fedlnl describe` again.")
    try:
        return Profile.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path}, {where}: {fault['msg']}. Correct it, or run `fedlnl describe` again.") from None


def profile_text(profile: Profile, path: Path) -> str:
    content = {"fedlnl_profile": FORMAT_VERSION, **profile.model_dump(exclude_defaults=True)}
    if path.suffix.lower() == ".json":
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    heading = (
        "# This file is all that the coordinator needs to know about your data. Read it before you send it.\n"
        f"# It leaves out values that fewer than {FEWEST_ROWS_SHOWN} people have. You may delete more, or a column.\n"
    )
    return heading + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def hide_rare_labels(profile: Profile) -> Profile:
    shown = {name: rows for name, rows in profile.labels.items() if rows >= FEWEST_ROWS_SHOWN}
    shown = {name: rows for name, rows in shown.items() if name not in profile.rare_labels}
    hidden = sum(profile.labels.values()) - sum(shown.values())
    return profile.model_copy(update={"labels": shown, "rows_with_hidden_labels": hidden})
