"""Methods and models from other installed packages, found through entry points and imported when first used."""

import logging
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar, cast

from common.errors import InputError

METHODS, MODELS = "fedlnl.methods", "fedlnl.models"

Part = TypeVar("Part")

_KINDS = {METHODS: ("Method", "strategy"), MODELS: ("Architecture", "build")}


@cache
def _entries(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


class Installed(Mapping[str, Any]):
    """A group's objects by name, or one attribute of each."""

    def __init__(self, group: str, attribute: str | None = None) -> None:
        self._group, self._attribute = group, attribute

    def __getitem__(self, name: str) -> Any:
        entry, (kind, mark) = _entries(self._group)[name], _KINDS[self._group]
        try:
            loaded = entry.load()
        except Exception as error:
            raise InputError(
                f'The plug-in "{name}" ({entry.value}) cannot be loaded: {error!r}. Mend or uninstall its package.'
            ) from None
        if not hasattr(loaded, mark):
            raise InputError(f'The plug-in "{name}" ({entry.value}) must be a fedlnl.{kind}. Mend its entry point.')
        return getattr(loaded, self._attribute) if self._attribute else loaded

    def __contains__(self, name: object) -> bool:
        return name in _entries(self._group)

    def __iter__(self) -> Iterator[str]:
        return iter(_entries(self._group))

    def __len__(self) -> int:
        return len(_entries(self._group))


def registry(own: dict[str, Part], group: str, attribute: str | None = None) -> MutableMapping[str, Part]:
    """Our own names come first, so no package can replace what they mean."""
    return ChainMap(own, cast(MutableMapping[str, Part], Installed(group, attribute)))


def working(parts: Mapping[str, Part]) -> Iterator[Part]:
    """Yield all that can be loaded: a broken plug-in must not stop a run that does not use it."""
    for name in parts:
        try:
            yield parts[name]
        except InputError as error:
            logging.getLogger("fedlnl").info("%s", error)
