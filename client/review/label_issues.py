"""A site's labels, ranked from the most suspect. The list and its review page stay at the site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from client.review.page_rows import write_site_page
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


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray
    predicted: np.ndarray
    flagged: np.ndarray
    reviewed: np.ndarray
    wrong_share: float

    @cached_property
    def order(self) -> np.ndarray:
        return np.lexsort((self.reviewed, self.scores))


def rank_labels(site: Site, judgement: Judgement) -> Ranking:
    # A person has looked at these rows, and knows better than the model.
    reviewed = site.data.reviewed
    chances = np.where(reviewed, 1, judgement.chances)
    scores = chances if judgement.scores is None else np.where(reviewed, 1, judgement.scores)
    flagged = (chances < 0.5) & (judgement.predicted != site.data.rows.labels)
    wrong_share = 1 - chances.mean(dtype=np.float64)
    if judgement.wrong_share is not None:  # flags beyond the estimate would be the model's own mistakes
        unreviewed = wrong_share / max(1e-12, 1 - judgement.chances.mean(dtype=np.float64))
        corrected = (site.data.labels_before_review != site.data.raw.labels).mean()
        wrong_share = max(0, min(judgement.wrong_share * unreviewed, judgement.wrong_share - corrected))
        suspects = np.flatnonzero(flagged)
        flagged[suspects[np.argsort(scores[suspects], kind="stable")[round(wrong_share * len(scores)) :]]] = False
    return Ranking(scores, judgement.predicted, flagged, reviewed, float(wrong_share))


def write_label_issues(site: Site, ranking: Ranking, warnings: Sequence[str] = ()) -> None:
    """Write the list, the review page, and the rows that were skipped."""
    data, classes = site.data, site.classes

    def lines() -> Iterator[Sequence[object]]:
        yield COLUMNS
        columns = ranking.flagged, ranking.scores, data.raw.labels, ranking.predicted
        ranked = (column[ranking.order].tolist() for column in columns)
        for row, flagged, score, given, predicted in zip(ranking.order.tolist(), *ranked, strict=True):
            yield data.ids[row], flagged, f"{score:.6g}", classes[given], classes[predicted]

    plain = all(map(str.isascii, data.ids)) and all(map(str.isascii, classes))
    write_csv(site.out / "label_issues.csv", lines(), byte_order_mark=not plain)
    (site.out / "skipped.csv").unlink(missing_ok=True)
    if data.review.skipped:
        write_csv(site.out / "skipped.csv", [("id", "reason"), *data.review.skipped.items()], byte_order_mark=not plain)
    write_site_page(site, ranking, warnings)
