"""A table's scaling, from a few exchanges in which the sites count their values between the server's edges."""

import logging
from collections.abc import Mapping

import numpy as np
import torch
from flwr.app import Message

from common.errors import FedLNLError
from common.kinds.table.histograms import Histogram, first_edges
from common.protocol import messages
from common.protocol.messages import Tensors
from common.protocol.statistics import ArrayForm, ReplyForm
from server.roster import MOST_ASKED_AT_ONCE, Member
from server.transport import Transport

logger = logging.getLogger("fedlnl.server")

_MOST_PASSES = 10
"""Ordinary columns take two or three. A wild value beside a large offset takes most of these."""


def survey_columns(
    moments: Tensors, is_number: list[bool], members: Mapping[str, Member], transport: Transport, timeout: float | None
) -> Tensors:
    """Return the centre, scale, knots and offset of each column, for `RobustFeatures`."""
    starts = zip(moments["mean"].tolist(), moments["std"].tolist(), is_number, strict=True)
    edges = [first_edges(mean, deviation) if wanted else np.zeros(1) for mean, deviation, wanted in starts]
    answering = list(members.values())
    for _ in range(_MOST_PASSES):
        histograms, answering = _count(edges, answering, transport, timeout)
        finer = [each.finer_edges() for each in histograms]
        if sum(map(len, finer)) == sum(map(len, edges)):
            break
        edges = finer
    by_figure = zip(*(each.summary() for each in histograms), strict=True)
    names = "mean", "std", "knots", "offset"
    return {name: torch.from_numpy(np.array(each, np.float64)) for name, each in zip(names, by_figure, strict=True)}


def _count(
    edges: list[np.ndarray], members: list[Member], transport: Transport, timeout: float | None
) -> tuple[list[Histogram], list[Member]]:
    """Return each column's counts, and the sites that gave them."""
    ends = np.cumsum([len(each) for each in edges])
    record = messages.to_record({"edges": torch.from_numpy(np.concatenate(edges)), "ends": torch.from_numpy(ends)})
    total, answering = np.zeros(ends[-1], np.int64), []
    for start in range(0, len(members), MOST_ASKED_AT_ONCE):
        asked = {member.node_id: member for member in members[start : start + MOST_ASKED_AT_ONCE]}
        requests = [Message(messages.pack(arrays=record), node, messages.COLUMNS) for node in asked]
        for node, reply in transport.exchange(requests, timeout, lambda _: None):
            form = ReplyForm({messages.ARRAYS: {"counts": ArrayForm(total.shape, "int64", 0, asked[node].rows)}})
            fault = reply if isinstance(reply, str) else form.fault(reply.content, 0)
            if isinstance(reply, Message) and not fault:
                total += messages.tensors_in(reply.content, messages.ARRAYS)["counts"].numpy()
                answering.append(asked[node])
            else:
                logger.warning("%s is left out of the columns' scaling: %s", asked[node].name, fault)
    if not answering:
        raise FedLNLError("No site counted its columns' values. Fix the cause, and run the same command again.")
    by_column = zip(edges, np.split(total, ends[:-1]), strict=True)
    return [Histogram(own, counts[:-1]) for own, counts in by_column], answering
