"""Which spellings are one category, and which categories a profile may show."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

import pandas as pd

from common.data import numbers
from common.data.names import fold, natural_order, same_value, tidy
from common.data.profile import FEWEST_ROWS_SHOWN

MAX_CATEGORIES = 500
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+", re.IGNORECASE)


def filled_cells(cells: pd.Series) -> pd.Series:
    """Drop the missing cells. But "-" is a category beside "+", and so is "NA" among other pairs of capitals."""
    missing = numbers.is_missing(cells)
    others = cells[~missing]
    if others.isin(("+", "++")).any():
        missing = missing & ~cells.isin(("-", "–"))
    if others.nunique() > 1 and others.str.fullmatch("[A-Z]{2}").all():
        missing = missing & (cells != "NA")
    return cells[~missing]


def spellings(counts: Mapping[str, int], key: Callable[[str], Hashable] = fold) -> list[list[str]]:
    """Group the spellings of each category, the commonest first. In genotypes, such as Aa, letter case counts."""
    is_genotype = all(map(_GENOTYPE.fullmatch, counts))
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[tidy(text) if is_genotype else key(text)].append(text)
    return list(groups.values())


def shown_values(counts: Mapping[str, int]) -> dict[str, int]:
    totals = Counter({group[0]: sum(counts[text] for text in group) for group in spellings(counts)})
    shown = [(text, total) for text, total in totals.most_common(MAX_CATEGORIES) if total >= FEWEST_ROWS_SHOWN]
    return dict(sorted(shown, key=lambda item: natural_order(item[0])))


def shared_spellings(sites: Collection[Mapping[str, int]]) -> list[list[str]]:
    """Join the sites' categories. One site's 7.0 is another's 7, unless a site has both, as it may with codes."""
    totals: Counter[str] = Counter()
    for values in sites:
        totals.update(values)
    apart = {key for values in sites for key, uses in Counter(map(same_value, values)).items() if uses > 1}
    return spellings(totals, lambda text: fold(text) if same_value(text) in apart else (same_value(text),))


def merged(groups: Iterable[list[str]]) -> list[str]:
    return [" = ".join(f'"{text[:60]}"' for text in group[:4]) for group in groups if len(group) > 1]
