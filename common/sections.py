"""What settings are made of. A field is the one owner of its key: its type, default, meaning and marks."""

from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Auto = Literal["auto"]
Share = Annotated[float, Field(ge=0, le=1)]


class Mark(Enum):
    RESUMABLE = "A resume may change it."
    AT_SITES = "The sites' bundles hold it."
    RETIRED = "It is still accepted, and a run records it only if it is changed."


class For:
    """Marks a key that only some choices of its group take. One that is named by keyword has a default of its own."""

    def __init__(self, *choices: str, **own_defaults: Any) -> None:
        self.choices, self.own_defaults = (*choices, *own_defaults), own_defaults


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class MethodOptions(Section, extra="ignore"):
    """Base of the `method.*` keys that one strategy or trainer reads. The other side's keys are ignored."""


def keys_of(section: type[Section], choice: str = "") -> dict[str, Any]:
    """Return the keys that a choice takes, with their defaults."""
    defaults = {}
    for name, each in section.model_fields.items():
        takers = next((mark for mark in each.metadata if isinstance(mark, For)), For(choice))
        if choice in takers.choices and not each.is_required():
            defaults[name] = takers.own_defaults.get(choice, each.get_default())
    return defaults


def marked(section: type[Section], mark: Mark) -> list[str]:
    return [name for name, each in section.model_fields.items() if mark in each.metadata]
