"""What to tell a person about how their images were read. The texts name files, so they stay at the site."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.data.encoding import PixelRange
from common.errors import count, short_list
from common.kinds.image.levels import Remark

_REMEDY = "Set data.pixel_range to the values that mean black and white; `fedlnl init` drafts it."


def remark_messages(
    remarks: Sequence[int] | np.ndarray, ids: Sequence[Any], pixel_range: PixelRange | None, remedy: str = _REMEDY
) -> dict[str, str]:
    """Return a message for each sort of remark that some image has."""
    scale = "their format's pixel range (0 to 65,535, or 0 to 1 for floats)"
    used = f"the pixel range {range_text(pixel_range)} (data.pixel_range)" if isinstance(pixel_range, tuple) else scale
    texts = {
        Remark.PAGES: (
            "with several pages or frames, of which only the first is read",
            "If the others matter, save each as a file of its own.",
        ),
        Remark.RESCALED: (
            f"that would be blank or clipped in {scale}, and are scaled from the first of 0 to 255, 4,095 and 65,535 "
            "that shows each",
            remedy,
        ),
        Remark.STRETCHED: (
            "that fit no usual pixel range, and are each scaled from their own lowest to their highest value, which "
            "loses how bright they are",
            remedy,
        ),
        Remark.FLAT: (f"with only a few of the 256 grey levels in {used}", remedy),
        Remark.CLIPPED: (f"with most pixels outside {used}, which become black or white", remedy),
        Remark.NOT_FINITE: ("with NaN or infinite pixels, which become black or white", "Fill them if they matter."),
    }
    messages = {}
    for remark, (what, advice) in texts.items():
        if rows := np.flatnonzero(np.asarray(remarks, np.uint8) & remark.value).tolist():
            examples = short_list((ids[row] for row in rows), 3)
            messages[f"image_{str(remark.name).lower()}"] = f"{count(len(rows), 'image')} {what}: {examples}. {advice}"
    return messages


def range_text(values: Sequence[float]) -> str:
    return f"{values[0]:,g} to {values[1]:,g}"
