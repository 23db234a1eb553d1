"""From values of more than 8 bits to the 256 levels that a model sees."""

import enum
from dataclasses import dataclass

import numpy as np

from common.data.encoding import PixelRange

Range = tuple[float, float]
"""The values that become black and white."""

FLOATS: Range = (0, 1)
SIXTEEN_BITS: Range = (0, 65535)
_USUAL_RANGES: tuple[Range, ...] = ((0, 255), (0, 4095), SIXTEEN_BITS)
_FEW_LEVELS = 17
_VALUES_SAMPLED = 2**18


class Remark(enum.IntFlag):
    """What a person should know about how an image was read."""

    PAGES = enum.auto()
    RESCALED = enum.auto()
    STRETCHED = enum.auto()
    FLAT = enum.auto()
    CLIPPED = enum.auto()
    NOT_FINITE = enum.auto()


@dataclass(frozen=True)
class DeepValues:
    """An image's values, as (H, W) or (H, W, 3)."""

    values: np.ndarray
    nominal: Range
    """The range that its format stands for."""
    is_inverted: bool = False

    def finite(self) -> np.ndarray:
        return self.values[np.isfinite(self.values)] if self.values.dtype.kind == "f" else self.values.ravel()

    def extremes(self) -> Range:
        finite = self.finite()
        return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)

    def bulk(self) -> Range:
        """Return the range of the values without a few hot pixels, unless those are all that there is to see."""
        finite = self.finite()
        sample = finite[:: 1 + finite.size // _VALUES_SAMPLED].astype(float) if finite.size else [0]
        low, high = np.quantile(sample, [0.001, 0.999], method="nearest").tolist()
        return (low, high) if low < high else self.extremes()


def choose_range(deep: DeepValues, given: PixelRange | None) -> tuple[Range, Remark]:
    """One range for all images keeps their brightness comparable, so an image's own is the last resort."""
    own = low, high = deep.extremes()
    remarks = Remark.NOT_FINITE if deep.finite().size < deep.values.size else Remark(0)
    usual = (each for each in _USUAL_RANGES if not 0 < _levels(each, high - low) < _FEW_LEVELS)
    chosen = given or next((each for each in (deep.nominal, *usual) if shows(each, own)), None)
    if not isinstance(chosen, tuple):
        return deep.bulk() if low < high else (low, low + 1), remarks if given else remarks | Remark.STRETCHED
    if not given and chosen != deep.nominal:
        remarks |= Remark.RESCALED
    if ((deep.values < chosen[0]) | (deep.values > chosen[1])).mean() > 0.5:
        remarks |= Remark.CLIPPED
    elif 0 < _levels(chosen, high - low) < _FEW_LEVELS:
        remarks |= Remark.FLAT
    return chosen, remarks


def to_levels(deep: DeepValues, chosen: Range) -> np.ndarray:
    low, high = chosen
    exact: type = np.float32 if deep.values.dtype.itemsize <= 2 or chosen == deep.nominal else np.float64
    with np.errstate(over="ignore"):
        levels = np.nan_to_num((deep.values.astype(exact) - low) * (255 / (high - low))).round().clip(0, 255)
    return (255 - levels if deep.is_inverted else levels).astype(np.uint8)


def shows(candidate: Range, own: Range) -> bool:
    """Whether a range neither clips an image by more than a filter's overshoot, nor leaves it blank."""
    (low, high), spread = own, own[1] - own[0]
    if max(0, candidate[0] - low) + max(0, high - candidate[1]) > spread / 5:
        return False
    return own == (0, 0) or _levels(candidate, spread or abs(high)) >= 0.999


def _levels(chosen: Range, spread: float) -> float:
    return 255 * spread / (chosen[1] - chosen[0])
