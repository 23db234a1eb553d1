"""What follows from the settings' fields, by dotted key."""

from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from common.sections import Mark
from common.settings import Settings

SECTIONS: dict[str, Any] = {name: each.annotation for name, each in Settings.model_fields.items() if each.is_required()}
GROUPS = tuple(name for name, section in SECTIONS.items() if "name" in section.model_fields)
"""The sections that have choices."""
FIELDS: dict[str, FieldInfo] = Settings.model_fields | {
    f"{section}.{name}": each for section, model in SECTIONS.items() for name, each in model.model_fields.items()
}


def _types_in(annotation: Any) -> list[Any]:
    return [
        get_origin(annotation) or annotation,
        *(each for inner in get_args(annotation) for each in _types_in(inner)),
    ]


@cache
def _types_of(owner: str) -> list[Any]:
    return _types_in(FIELDS[owner].annotation) if owner in FIELDS else []


def owner_of(key: str) -> str:
    """A key such as data.sites.north belongs to data.sites."""
    return ".".join(key.split(".")[:2])


def map_depth(key: str) -> int:
    """Return how many levels of names that users choose lie under the key's owner."""
    return _types_of(owner_of(key)).count(dict)


def holds_path(key: str) -> bool:
    """Any method's file is under method.path, since words are read before the method is known."""
    return key == "method.path" or Path in _types_of(owner_of(key))


def holds_list(key: str) -> bool:
    return list in _types_of(owner_of(key))


def may_change(key: str) -> bool:
    owners = key.partition(".")[0], owner_of(key)
    return any(Mark.RESUMABLE in FIELDS[owner].metadata for owner in owners if owner in FIELDS)
