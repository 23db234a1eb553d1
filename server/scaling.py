"""The features' scaling: from the sites' sums or, for robust numbers, from their counts between the server's edges."""

from collections.abc import Mapping

import numpy as np
import torch
from flwr.app import Message

from common.data.encoding import Encoding
from common.data.histograms import Histogram, first_edges
from common.errors import FedLNLError
from common.kinds import row_kind
from common.protocol import messages
from common.protocol.messages import Tensors
from common.protocol.statistics import ArrayForm, ReplyForm
from server.roster import Member
from server.send import Send

_MOST_PASSES = 10
"""Ordinary columns take two or three. A wild value beside a large offset takes most of these."""


def find_scaling(encoding: Encoding, moments: Tensors, members: Mapping[str, Member], send: Send) -> Tensors:
    if encoding.numbers != "robust":
        return moments
    width = len(encoding.columns)  # any features of texts follow, and keep their moments
    columns = {name: values[:width] for name, values in moments.items()}
    robust = _survey(columns, row_kind(encoding).standardised(encoding)[:width], members, send)
    return robust | {name: torch.cat([robust[name], values[width:]]) for name, values in moments.items()}


def pooled_moments(by_site: Mapping[str, Tensors]) -> Tensors:
    """Each site gives counts, sums, and squares about its own mean."""
    sites = [by_site[name] for name in sorted(by_site)]
    counts, sums, squares = (np.array([site[key].numpy() for site in sites]) for key in ("counts", "sums", "squares"))
    between_sites = counts * (sums / np.maximum(counts, 1) - sums.sum(0) / np.maximum(counts.sum(0), 1)) ** 2
    return mean_and_deviation(counts.sum(0), sums.sum(0), (squares + between_sites).sum(0))


def mean_and_deviation(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> Tensors:
    """The squares are about the mean. A feature without values is left as it is."""
    mean, std = sums / np.maximum(counts, 1), np.sqrt(squares / np.maximum(counts, 1))
    # A constant feature is only centred. Its deviation is rounding error, which must not be blown up.
    std[std <= 1e-12 * np.abs(mean) + 1e-30] = 1
    return {"mean": torch.from_numpy(mean), "std": torch.from_numpy(std)}


def _survey(moments: Tensors, is_number: list[bool], members: Mapping[str, Member], send: Send) -> Tensors:
    """Return the centre, scale, knots and offset of each column, for `RobustFeatures`."""
    starts = zip(moments["mean"].tolist(), moments["std"].tolist(), is_number, strict=True)
    edges = [first_edges(mean, deviation) if wanted else np.zeros(1) for mean, deviation, wanted in starts]
    answering = list(members.values())
    for _ in range(_MOST_PASSES):
        histograms, answering = _count(edges, answering, send)
        finer = [each.finer_edges() for each in histograms]
        if sum(map(len, finer)) == sum(map(len, edges)):
            break
        edges = finer
    by_figure = zip(*(each.summary() for each in histograms), strict=True)
    names = "mean", "std", "knots", "offset"
    return {name: torch.from_numpy(np.array(each, np.float64)) for name, each in zip(names, by_figure, strict=True)}


def _count(edges: list[np.ndarray], members: list[Member], send: Send) -> tuple[list[Histogram], list[Member]]:
    """Return each column's counts, and the sites that gave them."""
    ends = np.cumsum([len(each) for each in edges])
    record = messages.to_record({"edges": torch.from_numpy(np.concatenate(edges)), "ends": torch.from_numpy(ends)})

    def form(rows: int) -> ReplyForm:
        return ReplyForm({messages.ARRAYS: {"counts": ArrayForm((int(ends[-1]),), "int64", 0, rows)}})

    requests = [Message(messages.pack(arrays=record), member.node_id, messages.COLUMNS) for member in members]
    total = send.total(requests, form(2**40), check=lambda member, reply: form(member.rows).fault(reply, 0))
    if not total.sites:
        raise FedLNLError("No site counted its columns' values. Fix the cause, and run the same command again.")
    by_column = zip(edges, np.split(total.arrays[messages.ARRAYS]["counts"].numpy(), ends[:-1]), strict=True)
    # A cohort's site may have come back under another node id.
    answered = [send.link.roster.members[name] for name in total.sites]
    return [Histogram(own, counts[:-1]) for own, counts in by_column], answered
