"""A site's labels, ranked from the most suspect. The list and its review page stay at the site."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from client.review.page_rows import write_site_page
from client.review.queues import write_queue
from client.site import Site
from common.data.spreadsheet import write_csv

COLUMNS = ("id", "is_label_issue", "label_score", "given_label", "predicted_label")


@dataclass(frozen=True)
class Judgement:
    """A method's view of all of a site's rows, the held-out ones too."""

    chances: np.ndarray
    """That each row's given label is true."""
    predicted: np.ndarray
    scores: np.ndarray | None = None
    """From 0 to 1, if the method ranks by something other than the chances."""
    wrong_share: float | None = None
    """Before any review. 0 without evidence, and then nothing is flagged. With None, the chances alone decide."""
    sureness: np.ndarray | None = None
    """Of each row's class, whatever its label, on any scale."""
    informed_chances: np.ndarray | None = None
    """The chances by what reviews have taught, which rank the labels if there are any."""


def sureness_of(logits: np.ndarray) -> np.ndarray:
    """Return the lead of the likeliest class over the next."""
    top = np.partition(logits, -2, axis=1)
    return top[:, -1] - top[:, -2]


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray
    predicted: np.ndarray
    flagged: np.ndarray
    reviewed: np.ndarray
    wrong_share: float
    sureness: np.ndarray

    @cached_property
    def order(self) -> np.ndarray:
        return np.lexsort((self.reviewed, self.scores))


def rank_labels(site: Site, judgement: Judgement, audited: Mapping[str, Any] | None = None) -> Ranking:
    # A person has looked at these rows, and knows better than the model.
    reviewed = site.data.reviewed
    chances = np.where(
        reviewed, 1, judgement.chances if judgement.informed_chances is None else judgement.informed_chances
    )
    scores = chances if judgement.scores is None else np.where(reviewed, 1, judgement.scores)
    flagged = (chances < 0.5) & (judgement.predicted != site.data.rows.labels)
    wrong_share = expected = 1 - chances.mean(dtype=np.float64)
    if judgement.wrong_share is not None:  # flags beyond the estimate would be the model's own mistakes
        doubts = 1 - judgement.chances.astype(np.float64)
        unreviewed = doubts[~reviewed].sum() / max(1e-12, doubts.sum())
        corrected = (site.data.labels_before_review != site.data.raw.labels).mean()
        wrong_share = max(0, min(judgement.wrong_share * unreviewed, judgement.wrong_share - corrected))
        if audited:  # it is evidence for what the chances expect, as far as it found as much
            found, low, high = np.array([audited["wrong_left"], *audited["wrong_left_range"]]) / len(scores)
            wrong_share = np.clip(max(wrong_share, min(expected, found)), low, high)
        suspects = np.flatnonzero(flagged)
        flagged[suspects[np.argsort(scores[suspects], kind="stable")[round(wrong_share * len(scores)) :]]] = False
    sureness = np.abs(judgement.chances - 0.5) if judgement.sureness is None else judgement.sureness
    return Ranking(scores, judgement.predicted, flagged, reviewed, float(wrong_share), sureness)


def write_label_issues(
    site: Site,
    ranking: Ranking,
    taught: np.ndarray,
    warnings: Sequence[str] = (),
    audited: Mapping[str, Any] | None = None,
) -> None:
    """Write the three queues, the review page, and the rows that were skipped. `taught` is next.csv's order."""
    data, classes = site.data, site.classes

    def lines() -> Iterator[Sequence[object]]:
        yield COLUMNS
        columns = ranking.flagged, ranking.scores, data.raw.labels, ranking.predicted
        ranked = (column[ranking.order].tolist() for column in columns)
        for row, flagged, score, given, predicted in zip(ranking.order.tolist(), *ranked, strict=True):
            yield data.ids[row], flagged, f"{score:.6g}", classes[given], classes[predicted]

    plain = all(map(str.isascii, data.ids)) and all(map(str.isascii, classes))
    write_csv(site.out / "label_issues.csv", lines(), byte_order_mark=not plain)
    with suppress(OSError):  # there is none, or Excel has it open
        (site.out / "skipped.csv").unlink()
    if data.review.skipped:
        write_csv(site.out / "skipped.csv", [("id", "reason"), *data.review.skipped.items()], byte_order_mark=not plain)
    write_queue(site, "audit.csv", site.sample.order, byte_order_mark=not plain)
    write_queue(site, "next.csv", taught, byte_order_mark=not plain)
    write_site_page(site, ranking, warnings, site.sample.order, taught, data.review.queues, audited)
