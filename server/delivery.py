"""The last exchange: every site gets the final model, writes its list and its report, and sends a few totals."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Message, RecordDict

from common.errors import short_list
from common.files import read_json, write_json
from common.models.architectures import find_architecture
from common.noise.audit import AuditSums
from common.protocol import messages
from common.protocol.messages import TALLY, tensors_in, values_in
from common.protocol.statistics import LARGEST, ArrayForm, ReplyForm
from common.scores.card import FIGURES, Card, score_tally
from common.scores.tally import ScoreTally
from common.settings import Settings
from common.work import Reminder, progress_logger
from server.reviews import review_totals
from server.roster import Member, Roster
from server.send import Send, fault_in
from server.task import Task

logger = logging.getLogger("fedlnl.server")

BySite = dict[str, dict[str, Any]]

_FORM = ReplyForm(numbers=("wrong_share", "corrected", "confirmed", "excluded", "skipped"), counts=("flagged",))
_POLL_SECONDS = 0.2
_SMALL_REHEARSAL_SITES, _SMALL_REHEARSAL_ROWS = 20, 5_000
_ALONE_SECONDS = 120  # well within a deployment's finish_timeout
NO_SCORES = dict.fromkeys(("scored_rows", "scored_on", *FIGURES))


def _tally_form(class_count: int) -> ReplyForm:
    empty = ScoreTally.empty(class_count)._asdict()
    return ReplyForm({TALLY: {name: ArrayForm(each.shape, "int32", 0, 2**31) for name, each in empty.items()}})


def closing_totals(request: RecordDict, class_count: int, send: Send) -> dict[str, Any]:
    """Under secure sums, all sites' last figures as those of one site, and their tally.

    They are asked for before the model is handed over, since a site that has it exits.
    """
    roster, audit = send.link.roster, [f"audit_{name}" for name in AuditSums._fields]
    assert roster.cohort
    counts = (
        "flagged",
        "corrected",
        "confirmed",
        "excluded",
        "skipped",
        "expected_left",
        "expecting",
        "audit_corrected",
    )
    form = replace(_tally_form(class_count), numbers=("wrong", *audit), counts=counts)
    requests = [Message(RecordDict(dict(request)), each.node_id, messages.CLOSING) for each in roster.members.values()]
    total, rows = send.total(requests, form), roster.cohort.all_rows
    figures: dict[str, Any] = {name: int(total.values[name]) for name in counts}
    if not figures.pop("expecting"):
        del figures["expected_left"]
    figures |= {"rows": rows, "held_out": roster.cohort.held_out, "wrong_share": total.values["wrong"] / rows}
    figures["audit_sums"] = [total.values[name] for name in audit] if total.values["audit_rows"] else None
    return {"totals": figures, "tally": {name: each.tolist() for name, each in total.arrays[TALLY].items()}}


class SiteScores:
    def __init__(self, class_count: int, positive: int | None) -> None:
        self._positive, self._pooled = positive, ScoreTally.empty(class_count)
        self._form = _tally_form(class_count)

    def take_in(self, member: Member, reply: RecordDict) -> Card:
        """Return a site's figures, and pool its tally. A site with few rows sends none."""
        if TALLY not in reply:
            return {}
        rows = member.all_rows
        if not (fault := self._form.fault(reply, rows)):
            tally = ScoreTally(**{name: each.long().numpy() for name, each in tensors_in(reply, TALLY).items()})
            fault = None if 0 < tally.rows <= rows and tally.adds_up() else "its tally does not add up"
        if fault:
            logger.warning("The scores of %s are left out: %s", member.name, fault)
            return {}
        unseen = values_in(reply).get("unseen") is True
        if unseen and member.held_out:
            self._pooled.add(tally)
        card = score_tally(tally, self._positive)
        rows_used = {"scored_rows": tally.rows, "scored_on": "unseen_rows" if unseen else "training_rows"}
        return rows_used | {key: card[key] for key in FIGURES}

    def pooled(self) -> Card:
        return score_tally(self._pooled, self._positive)

    def stored(self) -> dict[str, Any]:
        return {name: each.tolist() for name, each in self._pooled._asdict().items()} if self._pooled.rows else {}

    def restore(self, stored: dict[str, Any]) -> None:
        if stored:
            self._pooled = ScoreTally(**{name: np.array(each) for name, each in stored.items()})


def training_alone(settings: Settings, task: Task, roster: Roster) -> dict[str, Any]:
    """Return the values that tell the sites whether to train alone, and for how long at most."""
    if settings.federation.train_alone != "auto":
        return {"train_alone": settings.federation.train_alone}
    members = roster.members.values()
    small = (
        len(members) <= _SMALL_REHEARSAL_SITES
        and (roster.cohort.rows if roster.cohort else sum(member.rows for member in members)) <= _SMALL_REHEARSAL_ROWS
        and not find_architecture(settings.model, task.encoding).convolutional
    )
    return {"train_alone": roster.is_open or bool(settings.data.sites) or small, "alone_seconds": _ALONE_SECONDS}


class Delivery:
    def __init__(
        self, roster: Roster, request: RecordDict, scores: SiteScores, send: Send, warn: Callable[[], list[str]]
    ) -> None:
        self._roster, self._request, self._scores, self._send = roster, request, scores, send
        self._warn = warn

    @cached_property
    def warnings(self) -> list[str]:
        """Asked for late and only once, as a method's warnings depend on the sites that are in."""
        return self._warn()

    def to_members(self) -> BySite:
        """Ask the sites that are in, once. A site's totals are None if it did not finish."""
        totals = {name: _totals(member, {}) for name, member in sorted(self._roster.members.items())}
        for member, reply in self._hand_over(self._roster.members.values(), self._send.federation.finish_timeout):
            self._note(totals, member, reply)
        return totals

    def to_whoever_comes(self, record: Path) -> BySite:
        """Serve real sites until each has the model. `record` remembers who has, from one start to the next.

        If all have it already, the server was started for the sake of one that lost it, and waits for all.
        """
        rounds, timeout = self._send.server_round, self._send.federation.finish_timeout
        stored = read_json(record) if record.exists() else {}
        stored = stored if stored.get("rounds") == rounds else {}
        totals: BySite = {name: NO_SCORES | each for name, each in stored.get("sites", {}).items()}
        self._scores.restore(stored.get("tally", {}))
        if "warnings" in stored:
            self.warnings = stored["warnings"]
        served = set(totals) if set(self._roster.expected()) - set(totals) else set()
        deadline, reminder, tried = time.monotonic() + (timeout or math.inf), Reminder(at_once=True), set[int]()
        while (lacking := set(self._roster.expected()) - served) and (left := deadline - time.monotonic()) > 0:
            self._roster.refresh()
            fresh = [member for member in self._roster.members.values() if member.node_id not in tried]
            if not fresh:
                reminder.say(f"Waiting to hand the final model to {short_list(sorted(lacking))}")
                time.sleep(_POLL_SECONDS)
                continue
            tried.update(member.node_id for member in fresh)
            for member, reply in self._hand_over(fresh, left if timeout else None):
                # At once, because the site exits now, while another may still take long.
                served.add(member.name)
                self._note(totals, member, reply)
                shared = {"tally": self._scores.stored(), "warnings": self.warnings}
                write_json(record, {"rounds": rounds, "sites": totals} | shared)
                progress_logger.info("%s has the final model", member.name)
        members = self._roster.members
        return {name: totals.get(name) or _totals(members.get(name), {}) for name in sorted(self._roster.expected())}

    def _note(self, totals: BySite, member: Member, reply: Message) -> None:
        if self._roster.cohort:
            spent = values_in(reply.content).get("epsilon")
            is_sound = type(spent) is float and 0 <= spent <= LARGEST
            totals[member.name] = _totals(member, {}) | {"finished": True, "epsilon": spent if is_sound else None}
            return
        earlier = totals.get(member.name, NO_SCORES)
        # A site that is served again has the same rows and the same model, and must not count twice.
        scores = {key: earlier[key] for key in NO_SCORES} if earlier["scored_rows"] else None
        scores = scores or self._scores.take_in(member, reply.content)
        totals[member.name] = _totals(member, values_in(reply.content)) | scores
        totals[member.name] |= review_totals(member, reply.content)

    def _hand_over(self, members: Iterable[Member], timeout: float | None) -> Iterator[tuple[Member, Message]]:
        if self.warnings:  # Flower's count_bytes raises on an empty string
            lines = (warning.replace("\n", " ") for warning in self.warnings)
            self._request.config_records[messages.VALUES]["warnings"] = "\n".join(lines)
        requests = [Message(RecordDict(dict(self._request)), each.node_id, messages.FINISH) for each in members]
        send = replace(self._send, federation=self._send.federation.model_copy(update={"round_timeout": timeout}))
        check = partial(fault_in, ReplyForm() if self._roster.cohort else _FORM)
        return ((member, reply) for member, reply in send.stream(requests, check) if reply)


def _totals(member: Member | None, values: dict[str, Any]) -> dict[str, Any]:
    sizes = {"rows": member.all_rows if member else 0, "held_out": member.held_out if member else 0}
    return sizes | {key: values.get(key) for key in (*_FORM.counts, *_FORM.numbers)} | NO_SCORES
