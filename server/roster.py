"""Who is in the federation. Flower's node ids are random, so each node is asked for its site's name."""

import logging
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from common.data.encoding import Encoding
from common.errors import FedLNLError, count, printable, short_list
from common.protocol import messages
from common.protocol.statistics import MOST_ROWS, ArrayForm, ReplyForm
from common.settings import PrivacySettings
from common.work import Reminder, progress_logger
from server.cohort import Cohort
from server.task import Task

logger = logging.getLogger("fedlnl.server")

Expected = Callable[[], Collection[str]]
"""Returns the names of the sites that may take part now."""

MOST_ASKED_AT_ONCE = 500
"""When every site is asked, it is in turns, so that memory does not grow with their number."""

_REHEARSAL_JOIN_SECONDS = 600
_POLL_SECONDS = 0.05
_NOTICE_SECONDS = 30


@dataclass(frozen=True)
class Member:
    name: str
    node_id: int
    rows: int
    fingerprint: str
    held_out: int = 0
    set_aside: int = 0
    """Audited rows, which are not among `rows`."""
    trusted: int = 0
    """The reviewed rows that the refit can learn from."""
    reviews: str = ""
    """A fingerprint of which rows are reviewed."""
    withholds_scores: bool = False
    """By its policy, as it holds out few rows."""
    key: str = ""
    """Its public key for secure sums."""
    shares_noise: bool = False

    @property
    def all_rows(self) -> int:
        return self.rows + self.set_aside + self.held_out


class Roster:
    def __init__(self, task: Task, grid: Grid, expected: Expected | None = None) -> None:
        """With `expected`, sites may come and go, as real ones do. Without, they are the task's, from start to end."""
        self.members: dict[str, Member] = {}
        self.feature_sums: dict[str, messages.Tensors] = {}
        self._admitted = expected or (lambda: task.sites)
        self.cohort: Cohort | None = None
        self.privacy = PrivacySettings()
        self.greeting: Callable[[], RecordDict] = messages.pack
        """The link sets both, so that a site knows the job before it sends anything."""
        self.is_open = expected is not None
        self.admit: Callable[[Member], str | None] = lambda member: None
        """A last check of a joining site, which returns the reason for a refusal."""
        self.trusts_reviews = True
        """Not in a run that was begun before reviews did more than overwrite labels."""
        self._task, self._grid = task, grid
        self._seen: set[int] = set()
        self._hellos: dict[str, int] = {}
        self._key_names: dict[int, str] = {}
        self._refused: dict[str, str] = {}

    def expected(self) -> Collection[str]:
        """Return the names of the sites that may take part now."""
        return set(self._admitted()).intersection(self.cohort.sites) if self.cohort else self._admitted()

    def greet_again(self, sites: Collection[str]) -> None:
        """Have them join anew, in case one has a new key."""
        self._seen -= {self.members.pop(name).node_id for name in sites if name in self.members}

    def gather_cohort(self) -> None:
        def everyone(admitted: int) -> int:
            if self.cohort and admitted < len(self.cohort.sites):
                raise FedLNLError(
                    f"This job needs {short_list(sorted({*self.cohort.sites} - {*self.expected()}))}, which is no "
                    "longer admitted. To keep the model so far, set federation.rounds to the rounds that are done. "
                    "To go on without that site, start a new run with another --out."
                )
            return admitted

        self.gather(everyone, patience=0) if self.is_open else self.gather_all()

    def has_all(self, patience: float) -> bool:
        """Wait up to so many seconds for the whole cohort."""
        assert self.cohort
        deadline = time.monotonic() + patience
        while len(self.members) < len(self.cohort.sites) and (self._hellos or time.monotonic() < deadline):
            time.sleep(_POLL_SECONDS)
            self.refresh()
        return len(self.members) == len(self.cohort.sites)

    def gather_all(self) -> None:
        """Wait for every site of a rehearsal."""
        started, reminder = time.monotonic(), Reminder()
        while True:
            self.refresh()
            if len(self.members) == len(self._task.sites):
                return
            missing = sorted(set(self._task.sites) - set(self.members))
            all_answered = len(self._seen) >= len(self._task.sites) and not self._hellos
            if all_answered or time.monotonic() - started > _REHEARSAL_JOIN_SECONDS:
                why = next((f"{name}: {fault}." for name, fault in self._refused.items()), "The log says why.")
                raise FedLNLError(f"These sites did not join: {short_list(missing)}. {why}")
            reminder.say(f"Waiting for {short_list(missing)} to join")
            time.sleep(_POLL_SECONDS)

    def gather(self, quorum: Callable[[int], int], patience: float) -> None:
        """Wait for a quorum of real sites, and up to `patience` seconds longer for the rest.

        While there is any patience, a site that has connected and is still preparing its data is waited for.
        """
        reminder, since = Reminder(at_once=True), None
        while True:
            self.refresh()
            expected = set(self.expected())
            if (needed := max(1, quorum(len(expected)))) > len(expected):
                raise FedLNLError(
                    f"A round needs {count(needed, 'site')}, and {len(expected)} are admitted. Lower "
                    "federation.min_replies or add a site, then start the server again. No finished round is lost."
                )
            preparing = {self._key_names[node] for node in self._hellos.values()}
            absent = expected - set(self.members) - set(self._refused) - preparing
            since = (since or time.monotonic()) if len(self.members) >= needed else None
            if since and not (patience and (preparing or (absent and time.monotonic() - since < patience))):
                return
            states = {
                "not connected": absent,
                "preparing its data": preparing,
                "refused": expected & set(self._refused),
            }
            waiting = "; ".join(f"{short_list(sorted(names))} ({state})" for state, names in states.items() if names)
            text = f"{count(len(self.members), 'site')} in, {needed} needed. Waiting for {waiting or 'more'}"
            if reminder.say(text) and self.members:
                self._grid.push_messages(
                    Message(messages.pack({"text": text}), each.node_id, messages.NOTICE, ttl=_NOTICE_SECONDS)
                    for each in self.members.values()
                )
            time.sleep(_POLL_SECONDS)

    def refresh(self) -> None:
        """Greet new nodes, take in their answers and drop the nodes that have gone, without waiting for any."""
        self._key_names = {node.node_id: node.name for node in self._grid.get_nodes()}
        for name in [name for name, member in self.members.items() if member.node_id not in self._key_names]:
            logger.warning("%s has disconnected", name)
            del self.members[name]
        if new := sorted(self._key_names.keys() - self._seen)[: MOST_ASKED_AT_ONCE - len(self._hellos)]:
            ids = self._grid.push_messages([Message(self.greeting(), node, messages.HELLO) for node in new])
            self._hellos |= {message_id: node for message_id, node in zip(ids, new, strict=True) if message_id}
        self._seen = self._seen.intersection(self._key_names).union(new)
        self._hellos = {message_id: node for message_id, node in self._hellos.items() if node in self._seen}
        while self._hellos and (replies := list(self._grid.pull_messages(self._hellos.keys()))):
            for reply in replies:
                if node := self._hellos.pop(reply.metadata.reply_to_message_id, None):
                    self._take_in(node, reply)

    def _take_in(self, node: int, reply: Message) -> None:
        hello = {} if reply.has_error() else messages.values_in(reply.content)
        name = self._key_names[node] or printable(hello.get("name", f"Node {node}"))
        fault = printable(reply.error.reason) if reply.has_error() else self._fault(name, reply.content)
        if not fault:
            fault = self.admit(member := self._member(name, node, hello))
        if fault:
            logger.warning("%s cannot join: %s", name, fault)
            self._refused[name] = fault
            if self.is_open:
                self._grid.push_messages([Message(messages.pack({"reason": fault}), node, messages.REFUSED)])
            return
        self._refused.pop(name, None)
        self.members[name] = member
        self.feature_sums[name] = messages.tensors_in(reply.content, messages.ARRAYS)
        if self.is_open:
            progress_logger.info("%s is in%s", name, f", with {count(member.all_rows, 'row')}" * bool(member.rows))

    def _member(self, name: str, node: int, hello: dict[str, Any]) -> Member:
        member = Member(name, node, 0, printable(hello["fingerprint"]))
        if self.privacy.has_cohort:
            if self.privacy.secure_sums:
                return replace(member, key=hello["key"], shares_noise=bool(hello.get("shares_noise")))
            return member
        withholds = bool(hello.get("withholds_scores"))
        member = replace(member, rows=hello["rows"], held_out=hello["held_out"], withholds_scores=withholds)
        if not (self.trusts_reviews and "reviews" in hello):
            return member
        aside, trusted, reviews = hello["set_aside"], hello["trusted"], printable(hello["reviews"])
        return replace(member, rows=member.rows - aside, set_aside=aside, trusted=trusted, reviews=reviews)

    def _fault(self, name: str, content: RecordDict) -> str | None:
        hello = messages.values_in(content)
        if hello.get("protocol") != messages.PROTOCOL_VERSION:
            return messages.protocol_mismatch(hello.get("version"), hello.get("protocol"), messages.PROTOCOL_VERSION)
        if hello.get("name") != name:
            return "it uses the key of one site and the bundle of another"
        if name not in self.expected():
            return "this job's sites were fixed without it" if self.cohort else "no site of this run has that name"
        if name in self.members:
            return "another node has joined under that name"
        if hello.get("classes") != messages.hash_classes(self._task.classes):
            return "it has another class list"
        if hello.get("encoding") != self._task.encoding.digest():
            return "it has other columns, another image size or another backbone"
        # A rehearsal's sites hold no encoder: they are handed their features.
        if self.is_open and self._task.frozen_weights and hello.get("frozen_weights") != self._task.frozen_digest:
            return "its encoder's weights differ from the server's, so one of the two bundles must be copied again"
        if "fingerprint" not in hello:
            return "it gave no fingerprint of its data"
        if self.privacy.has_cohort:
            is_keyed = isinstance(key := hello.get("key"), str) and re.fullmatch("[0-9a-f]{64}", key)
            return "it gave no key for secure sums" if self.privacy.secure_sums and not is_keyed else None
        rows, held_out = hello.get("rows"), hello.get("held_out")
        if not (type(rows) is type(held_out) is int and 0 < rows <= MOST_ROWS and 0 <= held_out <= MOST_ROWS):
            return "it gave no sensible row count"
        if "reviews" in hello and ReplyForm(counts=("set_aside", "trusted")).fault(content, rows):
            return "it gave no sensible count of reviewed rows"
        if "reviews" in hello and hello["set_aside"] == rows:
            return "it has no row left to train on"
        return ReplyForm({messages.ARRAYS: feature_sums_form(self._task.encoding)}).fault(content, 0)


def feature_sums_form(encoding: Encoding) -> dict[str, ArrayForm]:
    lows = {"counts": 0, "sums": -1e100, "squares": 0}
    return {key: ArrayForm(encoding.row_shape[-1:], "float64", low, 1e100) for key, low in lows.items()}
