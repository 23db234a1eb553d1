"""Drafting `data.pixel_range`, from a sample of each site's images."""

import math
from collections import defaultdict
from collections.abc import Sequence

from common.data.profile import Draft, Profile
from common.errors import short_list
from common.kinds.image.levels import FLOATS, SIXTEEN_BITS, DeepValues, Range, shows
from common.kinds.image.remarks import range_text

_FORMATS_OWN = (FLOATS, SIXTEEN_BITS)
_MOST_UNLIKE = 8
"""How many times wider than a site's own range the shared one may be."""


class RangeTally:
    """The values that a site's images take, for floats and for whole numbers apart."""

    def __init__(self) -> None:
        self._seen: dict[Range | None, list[Range]] = defaultdict(list)
        self._windows = 0

    def add(self, deep: DeepValues | None, has_window: bool) -> None:
        self._windows += has_window
        if deep:
            self._seen[deep.nominal if deep.nominal in _FORMATS_OWN else None].append(deep.bulk())

    def ranges(self) -> list[Range]:
        if self._windows > sum(map(len, self._seen.values())):
            return []  # a range for the few would take the place of the many DICOM files' own windows
        unions = {nominal: _union(seen) for nominal, seen in self._seen.items()}
        return [each if each and _fills(own, each) else _round_outwards(own) for each, own in unions.items()]


def draft_pixel_range(sites: Sequence[Profile], draft: Draft) -> None:
    ranges = [each for site in sites for each in site.pixel_ranges]
    if all(each in _FORMATS_OWN for each in ranges):
        return
    low, high = _union(ranges)
    if all(high - low <= _MOST_UNLIKE * (own[1] - own[0]) for own in ranges):
        draft.data["pixel_range"] = [int(each) if each == int(each) else each for each in (low, high)]
        return
    draft.data["pixel_range"] = "per_image"
    found = short_list(f"{site.site} {range_text(each)}" for site in sites for each in site.pixel_ranges)
    draft.notes.append(
        f"No one pixel range suits all images ({found}), so each is scaled by its own. That loses how bright an "
        "image is. If brightness tells the classes apart, save all in the same units, and run `fedlnl init` again."
    )


def _union(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _fills(own: Range, nominal: Range) -> bool:
    return shows(nominal, own) and own[1] > nominal[1] / 4 and own[1] - own[0] > nominal[1] / _MOST_UNLIKE


def _round_outwards(values: Range) -> Range:
    """Leave room for brighter images, and tell no single pixel's value."""
    low, high = values
    step = 2.0 ** math.ceil(math.log2(((high - low) or abs(high) or 1) / 8))
    return math.floor(low / step) * step, (math.floor(high / step) + 1) * step
