"""How the server asks its sites: for a total, or for single replies. Only sound replies get through."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from flwr.app import ConfigRecord, Message, RecordDict

from common.errors import FedLNLError
from common.protocol import messages
from common.protocol.messages import values_in
from common.protocol.statistics import ReplyForm
from common.settings import FederationSettings
from server.link import Link
from server.roster import MOST_ASKED_AT_ONCE, Member
from server.totals import Aggregator, Total, add_up_replies, site_factors

logger = logging.getLogger("fedlnl.server")

TRIES_OF_A_DIVERGED_ROUND = 3
DIVERGENCE_REMEDY = "If training diverged, lower train.lr."
_LONGEST_PAUSE_SECONDS = 60

Check = Callable[[Member, RecordDict], str | None]
"""Says what is wrong with a reply, if anything."""


class TooFewReplies(FedLNLError):
    """A round fell short of `federation.min_replies`."""

    def __init__(self, text: str, good: int = 0, faults: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.good, self.faults = good, faults or {}


def has_diverged(fault: str) -> bool:
    return "NaN" in fault or "values outside" in fault


def pause_after(attempt: int) -> float:
    return min(1 << attempt, _LONGEST_PAUSE_SECONDS)


@dataclass
class Send:
    """Each call is one exchange. A strategy gets one of these for each attempt at a round."""

    link: Link
    federation: FederationSettings
    server_round: int
    accepted: dict[str, tuple[int, int]]
    """Each site's last accepted round and step, from whose state it goes on."""
    attempt: int | None = None
    """None outside a round, for questions that change no state and need no quorum."""
    _faults: list[dict[str, str]] = field(default_factory=list)
    """One for each exchange: by site, what was wrong with its reply, or ""."""

    def __call__(self, requests: Sequence[Message], form: ReplyForm, required: bool = True) -> dict[str, Message]:
        """Return the single replies by site, in site order. If they are `required`, too few of them end a round."""
        return _by_name(self.stream(requests, partial(fault_in, form), required))

    def total(
        self,
        requests: Sequence[Message],
        form: ReplyForm,
        required: bool = True,
        check: Check = lambda *_: None,
        at_once: int = MOST_ASKED_AT_ONCE,
    ) -> Total:
        """Return the total of what `form` declares. `check` may refuse a reply that has that form."""
        by_site = {member.name: (member.rows, request) for member, request in self.link.address(requests)}  # each once
        rows, requests = {name: each[0] for name, each in by_site.items()}, [each[1] for each in by_site.values()]
        asked_rows, cap = sum(rows.values()), self.federation.max_site_share if "rows" in form.counts else 1
        sites_weight = bool(form.means) and cap == 1  # who is capped depends on who replies, which no site knows
        for request in requests if sites_weight else ():
            request.content[messages.WEIGHTING] = ConfigRecord({"means": list(form.means), "rows": asked_rows})

        def fault(member: Member, reply: RecordDict) -> str | None:
            if miscounted := fault_in(ReplyForm(counts=form.counts), member, reply):
                return miscounted
            expected = form.weighted(values_in(reply)["rows"] / asked_rows) if sites_weight else form
            return fault_in(expected, member, reply) or check(member, reply)

        replies = self.stream(requests, fault, required, at_once)
        if form.means and not sites_weight:
            return add_up_replies(_by_name(replies), form, cap)
        aggregator = Aggregator(form, dict.fromkeys(rows, (1.0, 1.0)) if sites_weight else site_factors(rows, cap))
        for member, reply in replies:
            aggregator.receive(member.name, reply.content if reply else None)
        return aggregator.total(asked_rows)

    def stream(
        self, requests: Sequence[Message], check: Check, required: bool = False, at_once: int = MOST_ASKED_AT_ONCE
    ) -> Iterator[tuple[Member, Message | None]]:
        """Yield each site as it replies, with None if it is left out. Many sites are asked in turns."""
        self._faults.append(faults := dict[str, str]())
        addressed, step = self.link.address(requests), 0 if self.attempt is None else len(self._faults)  # from 1
        for start in range(0, len(addressed), at_once):
            turn, place = addressed[start : start + at_once], (self.server_round, self.attempt or 0, step)
            for member, reply in self.link.exchange(turn, place, self.accepted, self.federation.round_timeout):
                faults[member.name] = fault = reply if isinstance(reply, str) else check(member, reply.content) or ""
                if fault:
                    self._leave_out(member.name, fault)
                elif step and isinstance(reply, Message):
                    self.accepted.pop(member.name, None)
                    if values_in(reply.content).get(messages.KEEPS_STATE):
                        self.accepted[member.name] = self.server_round, step
                    if values_in(reply.content).get(messages.LOST_STATE):
                        logger.warning("Round %d: %s has lost its saved state", self.server_round, member.name)
                        self.link.lost_state.setdefault(member.name, self.server_round)
                yield member, None if fault or isinstance(reply, str) else reply
        if required and step:
            self._require(faults)

    def check_quorum(self) -> None:
        """For the whole round, in which one sound reply is enough for a site to count."""
        outcomes = [each for faults in self._faults for each in faults.items()]
        self._require(dict(outcomes) | {site: "" for site, fault in outcomes if not fault})

    def _leave_out(self, site: str, fault: str) -> None:
        logger.warning("Round %d: %s is left out: %s", self.server_round, site, fault)
        is_lasting = fault.startswith((messages.OUT_OF_MEMORY, messages.DAMAGED_STATE))
        if is_lasting and self.attempt is not None and not self.link.roster.is_open:
            # To go on without the site would quietly change a rehearsal's result.
            raise FedLNLError(f"Round {self.server_round} stopped at {site}: {fault}. No finished round is lost.")

    def _require(self, outcomes: dict[str, str]) -> None:
        roster, faults = self.link.roster, {site: fault for site, fault in sorted(outcomes.items()) if fault}
        good, needed = len(outcomes) - len(faults), min(len(outcomes), self.federation.quorum(len(roster.expected())))
        if good < needed:
            raise TooFewReplies(_shortfall(self.server_round, good, faults, needed, roster.is_open), good, faults)


def _by_name(replies: Iterable[tuple[Member, Message | None]]) -> dict[str, Message]:
    return dict(sorted({member.name: reply for member, reply in replies if reply}.items()))


def fault_in(form: ReplyForm, member: Member, reply: RecordDict) -> str | None:
    return form.fault(reply, member.all_rows)


def _shortfall(server_round: int, good: int, faults: dict[str, str], needed: int, repeated: bool) -> str:
    site, fault = next(iter(faults.items()))
    diverged = has_diverged(fault)
    sentences = [
        f"Round {server_round} has too few good replies: {good}, and federation.min_replies is {needed}.",
        f"{site} was left out: {fault}.",
        DIVERGENCE_REMEDY * diverged,
        "Fix the cause, and run the same command again." * (not diverged and not repeated),
        f"The checkpoint of round {server_round - 1} is intact." * (server_round > 1 and not repeated),
    ]
    return " ".join(filter(None, sentences))
