"""Who is in the federation. Flower's node ids are random, so each node is asked for its site's name."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from flwr.app import Message, RecordDict

from common import messages
from common.classifier import Tensors
from common.errors import FedLNLError, listing
from common.models import Shape
from server.forms import ArrayForm, ReplyForm
from server.task import Task
from server.transport import Transport, printable

logger = logging.getLogger("fedlnl.server")

_MAX_SITE_ROWS = 10**9
_JOIN_SECONDS = 600
_REMINDER_SECONDS = 30


@dataclass(frozen=True)
class Member:
    name: str
    node_id: int
    rows: int
    fingerprint: str


class Roster:
    def __init__(self, task: Task, transport: Transport) -> None:
        self.members: dict[str, Member] = {}
        self.moments = PooledMoments(task.shape)
        self._task = task
        self._expected = set(task.sites)
        self._transport = transport
        self._greeted: set[int] = set()

    def gather(self) -> None:
        """Wait until every site has joined."""
        started = reminded = time.monotonic()
        while True:
            self._greet_new_nodes()
            missing = sorted(self._expected - set(self.members))
            if not missing:
                return
            if len(self._greeted) >= len(self._expected) or time.monotonic() - started > _JOIN_SECONDS:
                raise FedLNLError(f"These sites did not join: {listing(missing)}. The log says why.")
            if time.monotonic() - reminded > _REMINDER_SECONDS:
                logger.warning("Waiting for %s to join", listing(missing))
                reminded = time.monotonic()
            time.sleep(0.1)

    def _greet_new_nodes(self) -> None:
        nodes = sorted(set(self._transport.grid.get_node_ids()) - self._greeted)
        self._greeted.update(nodes)
        requests = [Message(messages.pack(), node, messages.HELLO) for node in nodes]
        for request, reply in self._transport.exchange(requests, None):
            node = request.metadata.dst_node_id
            if isinstance(reply, str):
                logger.warning("Node %d cannot join: %s", node, reply)
                continue
            hello = messages.values_in(reply.content)
            if fault := self._fault(reply.content):
                logger.warning("%s cannot join: %s", printable(hello.get("name")), fault)
                continue
            self.members[hello["name"]] = Member(hello["name"], node, hello["rows"], printable(hello["fingerprint"]))
            self.moments.add(hello["name"], hello["rows"], messages.tensors_in(reply.content, messages.ARRAYS))

    def _fault(self, content: RecordDict) -> str | None:
        hello = messages.values_in(content)
        if hello.get("protocol") != messages.PROTOCOL_VERSION:
            return f"it runs fedlnl {printable(hello.get('version'))}, and the server {messages.PACKAGE_VERSION}"
        if not isinstance(hello.get("name"), str) or hello["name"] not in self._expected:
            return "no site of this run has that name"
        if hello["name"] in self.members:
            return "another node has joined under that name"
        if hello.get("classes") != messages.hash_classes(self._task.classes):
            return "it has another class list"
        if hello.get("shape") != list(self._task.shape):
            return f"its rows have shape {printable(hello.get('shape'))}, not {list(self._task.shape)}"
        if type(hello.get("rows")) is not int or not 0 < hello["rows"] <= _MAX_SITE_ROWS or "fingerprint" not in hello:
            return "it gave no sensible row count and fingerprint"
        width = self._task.shape[-1:]
        sums = {"sums": ArrayForm(width, "float64", -1e100, 1e100), "squares": ArrayForm(width, "float64", 0, 1e100)}
        return ReplyForm({messages.ARRAYS: sums}).fault(content, hello["rows"])


class PooledMoments:
    """The mean and deviation of each feature or colour channel over all sites."""

    def __init__(self, shape: Shape) -> None:
        self._values_per_row = math.prod(shape[:-1])
        self._sites: dict[str, tuple[int, np.ndarray, np.ndarray]] = {}

    def add(self, site: str, rows: int, sums: Tensors) -> None:
        self._sites[site] = rows * self._values_per_row, sums["sums"].numpy(), sums["squares"].numpy()

    def scaling(self) -> Tensors:
        parts = [self._sites[name] for name in sorted(self._sites)]
        total = sum(size for size, _, _ in parts)
        mean = _add(sums for _, sums, _ in parts) / total
        std = np.sqrt(_add(squares + size * (sums / size - mean) ** 2 for size, sums, squares in parts) / total)
        # A constant feature is only centred. Its deviation is rounding error, which must not be blown up.
        std[std <= 1e-12 * np.abs(mean) + 1e-30] = 1
        return {"mean": torch.from_numpy(mean).float(), "std": torch.from_numpy(std).float()}


def _add(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(arrays))
