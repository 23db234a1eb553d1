"""Matching names as people and spreadsheets rewrite them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from common.data.spreadsheet import unprotect
from common.errors import InputError

MAX_CLASSES = 2_000
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0+)?")


def fold(name: str) -> str:
    """Return the form in which labels and categories are compared: letter case and spacing make no difference."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def fold_column(name: str) -> str:
    return fold(re.sub("[_-]", " ", name)) or name


def as_number(text: str) -> str | None:
    """Return a whole number as a spreadsheet saves it: 000123 and 123.0 both give 123."""
    match = _WHOLE_NUMBER.fullmatch(text)
    return match[1] if match else None


class NameIndex:
    """Finds a name's place in a list. `aliases` maps a site's own names to those of the list."""

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self._places = {fold(name): place for place, name in enumerate(names)}
        self._aliases = {fold(own): fold(shared) for own, shared in (aliases or {}).items()}
        self._numbers: dict[str | None, int | None] = {}
        for name, place in self._places.items():
            number = as_number(name)
            self._numbers[number] = None if number is None or number in self._numbers else place

    def find(self, name: str) -> int | None:
        key = fold(name)
        for candidate in (self._aliases.get(key), key, unprotect(key)):
            if candidate in self._places:
                return self._places[candidate]
        return self._numbers.get(as_number(key))


def check_classes(classes: Sequence[str], source: str) -> None:
    if len(classes) < 2:
        raise InputError(f"{source} has fewer than two classes. Name all the classes in data.classes.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check the labels.")
    seen: set[str] = set()
    for name in classes:
        if not fold(name):
            raise InputError(f"{source} has a class with a blank name. Give it a name.")
        if fold(name) in seen:
            raise InputError(f'{source} has the class "{name}" twice, letter case and spaces apart. Keep one.')
        seen.add(fold(name))
