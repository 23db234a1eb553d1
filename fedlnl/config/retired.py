"""Keys that a release offered, and that no longer belong to their method. They stay accepted."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from common.settings import MethodOptions


class _Plus(MethodOptions):
    # These two still set the server optimiser's constants.
    stride: Annotated[float, Field(ge=1)] = 3.0
    averaging: NonNegativeFloat = 0.08
    # These have no effect.
    freeze_after: PositiveFloat = 3.0
    extrapolation: Annotated[float, Field(ge=0, le=5)] = 1.5
    revival: bool = True
    site_matrices: bool = True


_RETIRED: dict[str, type[MethodOptions]] = {"fedlnl_plus": _Plus}


def retired_defaults(method: str) -> dict[str, Any]:
    return _RETIRED.get(method, MethodOptions)().model_dump()


def without_retired_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Check a method's retired keys, and keep only those that someone has changed."""
    retired = _RETIRED.get(options["name"], MethodOptions)
    current = {key: value for key, value in options.items() if key not in retired.model_fields}
    return current | retired.model_validate(options).model_dump(exclude_defaults=True)
