"""From labels as they are written to classes, with a word on each that is merged or dropped."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from decimal import Decimal

from common.data import numbers
from common.data.names import fold, natural_order, same_label
from common.errors import InputError, count, short_list

_DASHES = ("-", "–", "—")
_LIST = re.compile(r"""\[\s*["'\d].*[,\s].*\]""")


def merge_labels(counts: Iterable[Mapping[str, int]]) -> tuple[dict[str, int], list[str]]:
    """Add up the spellings of each label, under the commonest, or a number's plainest. Return a note of them too."""
    spellings: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for each in counts:
        for text, rows in each.items():
            spellings[same_label(text)][text] += rows
    totals, merged = {}, []
    for key, texts in spellings.items():
        name, *others = sorted(
            texts, key=lambda text: (isinstance(key, Decimal) and _plainness(text), -texts[text], text)
        )
        totals[name] = texts.total()
        if others:
            merged.append(" = ".join(f'"{text}"' for text in (name, *others)))
    note = (
        f"Labels that differ only in letter case, spaces or the way of writing a number are merged: "
        f"{short_list(merged, 10)}. If they are different classes, list each in data.classes."
    )
    return dict(sorted(totals.items(), key=lambda item: natural_order(item[0]))), [note] if merged else []


def _plainness(number: str) -> tuple[bool, int]:
    return not re.fullmatch(r"-?\d+(\.\d+)?", number), len(number)


def means_no_label(text: str) -> bool:
    return fold(text) in numbers.MISSING


def is_minus(text: str, others: Collection[str]) -> bool:
    """Beside a plus, a dash is a test's result, and not the lack of one."""
    return text in _DASHES and any(re.fullmatch(r"\d?\++|\+/?-|±", other) for other in others)


def blank_labels_message(where: str, counts: Mapping[str, int]) -> str:
    listed = short_list(f'"{text}" ({count(rows, "row")})' for text, rows in counts.items())
    return (
        f"{where}: {listed} is taken as a missing label, so those rows are skipped. If it is a class, add it to "
        "data.classes."
    )


def several_labels_notes(labels: Collection[str], where: str) -> list[str]:
    """Refuse cells that are plainly lists of labels, and point out those that may be."""
    known = set(map(fold, labels))
    words = [label for label in labels if not isinstance(same_label(label), Decimal)]  # 1,5 may be one and a half
    parts = {label: [fold(part) for part in re.split(r"[;,|\n]", label) if part.strip()] for label in words}
    orders = Counter(frozenset(each) for each in set(map(tuple, parts.values())) if len(set(each)) > 1)
    if lists := [label for label in words if orders[frozenset(parts[label])] > 1 or _LIST.fullmatch(label)]:
        raise InputError(
            f'{where}: the cells seem to hold several labels each, such as "{lists[0][:80]}". That is not supported: '
            "each row has one class. Keep the main label of each row, or make a yes-or-no column for one label and "
            "name it with --label."
        )
    joined = [
        label
        for label in words
        for pieces in (set(re.split(r"\s*[;,|/+&]\s*", fold(label))), set(fold(label).split()))
        if len(pieces) > 1 and pieces <= known
    ]
    note = (
        f'{where}: cells such as "{short_list(joined[:1])}" seem to hold several labels each. That is not supported, '
        "so each combination is taken as a class of its own."
    )
    return [note] if joined else []
