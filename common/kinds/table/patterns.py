"""Regular expressions for all the spellings that count as a category, for a runtime that cannot fold letter case."""

import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import permutations

from common.data.names import as_number, fold, same_value, tidy
from common.data.numbers import MISSING
from common.data.spreadsheet import unprotect

_LONGEST_KNOT = 8
"""In a longer run of letters such as "sss", the ways to write it with "ß" are too many to list."""


def category_patterns(categories: Sequence[str]) -> list[tuple[str, int]]:
    """Return RE2 patterns, each with the place that `category_places` gives its matches. The last match counts."""
    folded, valued = Counter(map(fold, categories)), Counter(map(same_value, categories))
    patterns = [("|".join(_spelled(text, True) for text in MISSING), len(categories) + 1)]
    for place, text in enumerate(categories):
        forms = [("'?" if unprotect(f"'{text}") == text else "") + _spelled(text, folded[fold(text)] == 1)]
        if valued[same_value(text)] == 1:
            forms += _same_values(text)
        patterns.append(("|".join(forms), place))
    return [(f"{_space()}*(?:{pattern}){_space()}*", place) for pattern, place in patterns]


def _same_values(text: str) -> list[str]:
    if number := as_number(fold(text)):
        return [f"0*{number}(?:[.,]0+)?"]
    if moment := re.fullmatch(r"(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d))?", str(same_value(text))):
        time = rf"(?:[tT]|{_space()}+){moment[2] or '00:00:00'}(?:\.0+)?"
        return [moment[1] + (time if moment[2] else f"(?:{time})?")]
    return []


def _spelled(text: str, in_any_case: bool) -> str:
    words = _reduced(tidy(text), in_any_case).split()
    return f"{_space()}+".join(
        "".join(_knot(knot, in_any_case) for knot in _knots(word, in_any_case)) for word in words
    )


def _reduced(text: str, in_any_case: bool) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFC", text).casefold() if in_any_case else text)


@cache
def _characters(in_any_case: bool) -> dict[str, list[str]]:
    """List the other characters that reduce to a text: "ss" has ß and ẞ."""
    found = defaultdict(list)
    for character in map(chr, range(0x30000)):
        if (reduced := _reduced(character, in_any_case)) != character:
            found[reduced].append(character)
    return dict(found)


def _knots(word: str, in_any_case: bool) -> Iterable[str]:
    """Cut a word wherever no single character could stand for the letters on both sides."""
    known, start = _characters(in_any_case), 0
    for end in range(1, len(word) + 1):
        spans = (word[low:high] for low in range(max(start, end - 3), end) for high in range(end + 1, low + 5))
        is_tied = end < len(word) and (unicodedata.combining(word[end]) or any(span in known for span in spans))
        if not is_tied or end - start == _LONGEST_KNOT:
            yield word[start:end]
            start = end


def _knot(knot: str, in_any_case: bool) -> str:
    """An accent above and one below may come in either order."""
    has_accents = len(knot) == 3 and all(map(unicodedata.combining, knot[1:]))
    orders = ["".join(each) for each in permutations(knot)] if has_accents else [knot]
    alike = [each for each in orders if unicodedata.normalize("NFD", each) == knot]
    return _any_of(_tilings(each, in_any_case) for each in alike or [knot])


def _tilings(text: str, in_any_case: bool) -> str:
    known = _characters(in_any_case)
    heads = {length: known.get(text[:length], []) for length in range(1, len(text) + 1)} | {
        1: [*text[:1], *known.get(text[:1], [])]
    }
    return text and _any_of(
        _one_of(each) + _tilings(text[length:], in_any_case) for length, each in heads.items() if each
    )


def _any_of(patterns: Iterable[str]) -> str:
    listed = list(patterns)
    return listed[0] if len(listed) == 1 else f"(?:{'|'.join(listed)})"


def _one_of(characters: Iterable[str]) -> str:
    return "[" + "".join(each if each.isalnum() else f"\\x{{{ord(each):x}}}" for each in characters) + "]"


@cache
def _space() -> str:
    return _one_of(filter(str.isspace, map(chr, range(sys.maxunicode + 1))))
