"""Who is in the federation. Flower's node ids are random, so each node is asked for its site's name."""

import logging
import time
from dataclasses import dataclass

from flwr.app import Message, RecordDict

from common import messages
from common.errors import FedLNLError, listing
from server.forms import ArrayForm, ReplyForm
from server.moments import PooledMoments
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
    held_out: int = 0


class Roster:
    def __init__(self, task: Task, transport: Transport) -> None:
        self.members: dict[str, Member] = {}
        self.moments = PooledMoments()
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
            self.members[hello["name"]] = Member(
                hello["name"], node, hello["rows"], printable(hello["fingerprint"]), hello["held_out"]
            )
            self.moments.add(hello["name"], messages.tensors_in(reply.content, messages.ARRAYS))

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
        if hello.get("encoding") != self._task.encoding.digest():
            return "it has other columns, another image size or another backbone"
        rows, held_out = hello.get("rows"), hello.get("held_out")
        if not (type(rows) is type(held_out) is int and 0 < rows <= _MAX_SITE_ROWS and 0 <= held_out <= _MAX_SITE_ROWS):
            return "it gave no sensible row count"
        if "fingerprint" not in hello:
            return "it gave no fingerprint of its data"
        width = self._task.encoding.row_shape[-1:]
        lows = {"counts": 0, "sums": -1e100, "squares": 0}
        sums = {name: ArrayForm(width, "float64", low, 1e100) for name, low in lows.items()}
        return ReplyForm({messages.ARRAYS: sums}).fault(content, 0)
