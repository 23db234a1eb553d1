"""Choose the start of each queue for the review page, and fetch those rows' previews."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from client.review.page import PageRow, write_review_page
from client.site import Site
from common.kinds import input_kind

_MOST_SUSPECTS, _UNFLAGGED_SUSPECTS = 1000, 20
_MOST_IN_OTHER_QUEUES = 300

Order = Sequence[int] | np.ndarray
"""Places in `site.data`, in the order of review."""


class Ranked(Protocol):
    @property
    def order(self) -> np.ndarray: ...
    @property
    def scores(self) -> np.ndarray: ...
    @property
    def predicted(self) -> np.ndarray: ...
    @property
    def flagged(self) -> np.ndarray: ...
    @property
    def wrong_share(self) -> float: ...


def write_site_page(
    site: Site,
    ranking: Ranked,
    warnings: Sequence[str] = (),
    audit: Order = (),
    next_rows: Order = (),
    queues: Mapping[str, str] | None = None,
) -> None:
    """The orders may be whole, with reviewed rows. `queues` says where earlier reviews were made, by id."""
    data, flagged = site.data, int(ranking.flagged.sum())

    def start(order: Order, most: int) -> list[int]:
        rows = np.asarray(order, int)
        return rows[~data.reviewed[rows]][:most].tolist()

    suspects = start(ranking.order, min(flagged + _UNFLAGGED_SUSPECTS, _MOST_SUSPECTS))
    audited, taught = start(audit, _MOST_IN_OTHER_QUEUES), start(next_rows, _MOST_IN_OTHER_QUEUES)
    shown = _page_rows(site, ranking, list(dict.fromkeys(suspects + audited + taught)))
    write_review_page(
        site.out / "review.html",
        site.name,
        site.classes,
        [shown[row] for row in suspects],
        len(data.ids),
        flagged,
        data.review.decisions,
        ranking.wrong_share,
        warnings,
        audit=[shown[row] for row in audited],
        next_rows=[shown[row] for row in taught],
        queues=queues,
    )


def _page_rows(site: Site, ranking: Ranked, rows: list[int]) -> dict[int, PageRow]:
    data = site.data
    ids, kind = [data.ids[row] for row in rows], input_kind(site.encoding)
    previews = kind.previews(
        data.raw[np.array(rows, int)], ids, site.encoding, data.source, site.data_settings, site.name
    )
    return {
        row: PageRow(
            id=data.ids[row],
            given=site.classes[data.raw.labels[row]],
            predicted=site.classes[ranking.predicted[row]],
            score=float(ranking.scores[row]),
            flagged=bool(ranking.flagged[row]),
            preview=preview,
        )
        for row, preview in zip(rows, previews, strict=True)
    }
