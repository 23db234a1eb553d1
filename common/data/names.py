"""Matching names as people and spreadsheets rewrite them."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal

from common.data.spreadsheet import unprotect
from common.errors import InputError

MAX_CLASSES = 2_000
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0+)?")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_AS_ASCII = {ord("−"): "-"} | {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}  # full-width letters too
_EXPONENT = re.compile(r"\d(\.\d{1,18})?e\+\d\d")
_MOMENT = re.compile(r"^(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(\.0+)?$")


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold(name: str) -> str:
    """Return the form in which labels and categories are compared: letter case and spacing make no difference."""
    return tidy(name).casefold()


def fold_column(name: str) -> str:
    return fold(name.replace("_", " ").replace("-", " ")) or name


def natural_order(name: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", fold(name)))]


def as_number(text: str) -> str | None:
    """Return a whole number as a spreadsheet saves it: 000123 and 123.0 both give 123."""
    # Parquet's long ids were once read like this, and corrections files hold them. Excel's 1.2E+13 has lost digits.
    if _EXPONENT.fullmatch(text):
        text = format(Decimal(text), "f")
    match = _WHOLE_NUMBER.fullmatch(text)
    return match[1] if match else None


def same_value(name: str) -> str:
    """Return one key for all spellings of a category or an id: any letter case, whole number or midnight."""
    return as_number(tidy(name)) or _MOMENT.sub(r"\1 \2", fold(name)).removesuffix(" 00:00:00")


def same_label(name: str) -> Hashable:
    """As `same_value`, but for any number: 1, 01, +1 and 1e0 are alike, and so are 0.5 and 0,50."""
    key = fold(name).translate(_AS_ASCII)
    if _THOUSANDS.fullmatch(key):  # 1,000 may be one or a thousand
        return key
    return Decimal(key.replace(",", ".")) if _NUMBER.fullmatch(key) else same_value(key)


class NameIndex:
    """Finds a name's place in a list. `aliases` maps a site's own names to those of the list.

    A name that is spelled as in the list always has its place. Another spelling has one if only one name fits.
    """

    def __init__(
        self,
        names: Iterable[str],
        aliases: Mapping[str, str] | None = None,
        same: Callable[[str], Hashable] = same_value,
    ) -> None:
        listed = [(name, place) for place, name in enumerate(names)]
        self._tiers = [(key, _unambiguous(listed, key)) for key in (tidy, fold, same)]
        mapped = [(own, place) for own, shared in (aliases or {}).items() if (place := self.find(shared)) is not None]
        self._tiers = [(key, places | _unambiguous(mapped, key)) for key, places in self._tiers]
        # A site that maps "a" means "A" too, unless the list itself tells the two apart.
        if len(set(map(fold, (name for name, _ in listed)))) == len(listed):
            self._tiers[0] = (tidy, _unambiguous(mapped, tidy))

    def find(self, name: str) -> int | None:
        found = (places.get(key(each)) for key, places in self._tiers for each in (name, unprotect(name)))
        return next((place for place in found if place is not None), None)


def _unambiguous(named: Iterable[tuple[str, int]], key: Callable[[str], Hashable]) -> dict[Hashable, int | None]:
    places: dict[Hashable, int | None] = {}
    for name, place in named:
        if places.setdefault(key(name), place) != place:
            places[key(name)] = None
    return places


def check_classes(classes: Sequence[str], source: str, same: Callable[[str], str] = fold) -> None:
    """With `same=tidy`, classes may differ in letter case alone, which only a `NameIndex` tells apart."""
    if len(classes) < 2:
        raise InputError(f"{source} has fewer than two classes. Name all the classes in data.classes.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check the labels.")
    seen: set[str] = set()
    for name in classes:
        if not fold(name):
            raise InputError(f"{source} has a class with a blank name. Give it a name.")
        if same(name) in seen:
            raise InputError(f'{source} has the class "{name}" twice, letter case and spaces apart. Keep one.')
        seen.add(same(name))
