"""The two queues beside the suspects: audit.csv, which measures, and next.csv, which teaches the model."""

from collections.abc import Iterator

import numpy as np

from client.site import Site
from common.data.spreadsheet import write_csv


def next_rows(site: Site, sureness: np.ndarray) -> np.ndarray:
    """Return the unreviewed rows that the model is least sure of first. It cannot learn from a held-out row."""
    data, order = site.data, site.sample.order
    rows = order[(order < len(order) - data.held_out) & ~data.reviewed[order]]
    return rows[sureness[rows].argsort(kind="stable")]


def write_queue(site: Site, name: str, rows: np.ndarray, byte_order_mark: bool) -> None:
    """The labels are those in the site's files, so that audit.csv is the same after a review."""

    def lines() -> Iterator[tuple[str, str]]:
        yield "id", "given_label"
        for row, label in zip(rows.tolist(), site.data.labels_before_review[rows].tolist(), strict=True):
            yield site.data.ids[row], site.classes[label]

    write_csv(site.out / name, lines(), byte_order_mark)
