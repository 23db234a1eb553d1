"""The two queues beside the suspects: audit.csv, which measures, and next.csv, which teaches the model."""

from collections.abc import Iterator

import numpy as np
import torch

from client.site import Site
from client.visit import Visit
from common.data.spreadsheet import write_csv
from common.models.last_layer import LastLayer, NoLastLayer
from common.noise.typical import most_typical

_MOST_CANDIDATES, _MOST_KNOWN, _MOST_TYPICAL = 800, 200, 150


def next_rows(visit: Visit, sureness: np.ndarray) -> np.ndarray:
    """Return the unreviewed rows: in turns one that the model is unsure of, and one that stands for many others.

    Where errors follow the data, the model is sure of them, and only the second kind finds them.
    """
    data, order = visit.site.data, visit.site.sample.order
    order = order[order < len(order) - data.held_out]  # the model cannot learn from a held-out row
    known, rows = order[data.reviewed[order]][:_MOST_KNOWN], order[~data.reviewed[order]]
    unsure, typical = rows[sureness[rows].argsort(kind="stable")], _typical(visit, known, rows[-_MOST_CANDIDATES:])
    in_turns = np.r_[np.column_stack([unsure[: len(typical)], typical]).ravel(), unsure[len(typical) :]]
    return in_turns[np.sort(np.unique(in_turns, return_index=True)[1])]


def _typical(visit: Visit, known: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    rows, wanted = np.r_[known, candidates], min(_MOST_TYPICAL, len(candidates) // 4)
    try:
        inputs = list(LastLayer.of(visit.classifier).inputs(visit.site.data.rows[rows])) if wanted else []
    except NoLastLayer:
        inputs = []
    return rows[most_typical(torch.cat(inputs), len(known), wanted)] if inputs else rows[:0]


def write_queue(site: Site, name: str, rows: np.ndarray, byte_order_mark: bool) -> None:
    """The labels are those in the site's files, so that audit.csv is the same after a review."""

    def lines() -> Iterator[tuple[str, str]]:
        yield "id", "given_label"
        for row, label in zip(rows.tolist(), site.data.labels_before_review[rows].tolist(), strict=True):
            yield site.data.ids[row], site.classes[label]

    write_csv(site.out / name, lines(), byte_order_mark)
