"""The last exchange: every site gets the final model, writes its list and its report, and sends a few totals."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from flwr.app import Message, RecordDict

from common.errors import short_list
from common.files import read_json, write_json
from common.models.architectures import find_architecture
from common.protocol import messages
from common.protocol.statistics import ReplyForm
from common.settings import Settings
from common.work import progress_logger
from server.link import OnReply
from server.roster import MOST_ASKED_AT_ONCE, Member, Roster
from server.site_scores import NO_SCORES, SiteScores
from server.task import Task
from server.transport import Reminder

Totals = dict[str, dict[str, Any]]
TimedAsk = Callable[[float | None, Sequence[Message], ReplyForm, OnReply], object]

_FORM = ReplyForm(numbers=("wrong_share", "corrected", "confirmed", "excluded", "skipped"), counts=("flagged",))
_POLL_SECONDS = 0.2
_SMALL_REHEARSAL_SITES, _SMALL_REHEARSAL_ROWS = 20, 5_000
_ALONE_SECONDS = 120  # well within a deployment's finish_timeout


def training_alone(settings: Settings, task: Task, members: Collection[Member], real: bool) -> dict[str, Any]:
    """Return the values that tell the sites whether to train alone, and for how long at most."""
    if settings.federation.train_alone != "auto":
        return {"train_alone": settings.federation.train_alone}
    small = (
        len(members) <= _SMALL_REHEARSAL_SITES
        and sum(member.rows for member in members) <= _SMALL_REHEARSAL_ROWS
        and not find_architecture(settings.model, task.encoding).convolutional
    )
    return {"train_alone": real or bool(settings.data.sites) or small, "alone_seconds": _ALONE_SECONDS}


class Finish:
    def __init__(
        self, roster: Roster, request: RecordDict, scores: SiteScores, ask: TimedAsk, warn: Callable[[], list[str]]
    ) -> None:
        self._roster, self._request, self._scores, self._ask = roster, request, scores, ask
        self._warn = warn

    @cached_property
    def warnings(self) -> list[str]:
        """Asked for late and only once, as a method's warnings depend on the sites that are in."""
        return self._warn()

    def with_members(self, timeout: float | None) -> Totals:
        """Ask the sites that are in, once. A site's totals are None if it did not finish."""
        totals = {name: _totals(member, {}) for name, member in sorted(self._roster.members.items())}

        def note(member: Member, reply: Message) -> None:
            self._note(totals, member, reply)

        members = list(self._roster.members.values())
        for start in range(0, len(members), MOST_ASKED_AT_ONCE):
            self._hand_over(members[start : start + MOST_ASKED_AT_ONCE], timeout, note)
        return totals

    def with_whoever_comes(self, record: Path, rounds: int, timeout: float | None) -> Totals:
        """Serve real sites until each has the model. `record` remembers who has, from one start to the next.

        If all have it already, the server was started for the sake of one that lost it, and waits for all.
        """
        stored = read_json(record) if record.exists() else {}
        stored = stored if stored.get("rounds") == rounds else {}
        totals: Totals = {name: NO_SCORES | each for name, each in stored.get("sites", {}).items()}
        self._scores.restore(stored.get("tally", {}))
        if "warnings" in stored:
            self.warnings = stored["warnings"]
        served = set(totals) if set(self._roster.expected()) - set(totals) else set()
        deadline, reminder, tried = time.monotonic() + (timeout or math.inf), Reminder(at_once=True), set[int]()

        def note(member: Member, reply: Message) -> None:
            # At once, because the site exits now, while another may still take long.
            served.add(member.name)
            self._note(totals, member, reply)
            shared = {"tally": self._scores.stored(), "warnings": self.warnings}
            write_json(record, {"rounds": rounds, "sites": totals} | shared)
            progress_logger.info("%s has the final model", member.name)

        while (lacking := set(self._roster.expected()) - served) and (left := deadline - time.monotonic()) > 0:
            self._roster.refresh()
            fresh = [member for member in self._roster.members.values() if member.node_id not in tried]
            if not fresh:
                reminder.say(f"Waiting to hand the final model to {short_list(sorted(lacking))}")
                time.sleep(_POLL_SECONDS)
                continue
            tried.update(member.node_id for member in fresh)
            self._hand_over(fresh, left if timeout else None, note)
        members = self._roster.members
        return {name: totals.get(name) or _totals(members.get(name), {}) for name in sorted(self._roster.expected())}

    def _note(self, totals: Totals, member: Member, reply: Message) -> None:
        earlier = totals.get(member.name, NO_SCORES)
        # A site that is served again has the same rows and the same model, and must not count twice.
        scores = {key: earlier[key] for key in NO_SCORES} if earlier["scored_rows"] else None
        totals[member.name] = _totals(member, messages.values_in(reply.content)) | (
            scores or self._scores.take_in(member, reply.content)
        )
        reply.content.pop(messages.TALLY, None)  # the exchange keeps its replies, and with many classes they are large

    def _hand_over(self, members: list[Member], timeout: float | None, note: OnReply) -> None:
        if self.warnings:  # Flower cannot measure an empty value
            lines = (warning.replace("\n", " ") for warning in self.warnings)
            self._request.config_records[messages.VALUES]["warnings"] = "\n".join(lines)
        requests = [Message(RecordDict(dict(self._request)), each.node_id, messages.FINISH) for each in members]
        self._ask(timeout, requests, _FORM, note)


def _totals(member: Member | None, values: dict[str, Any]) -> dict[str, Any]:
    sizes = (
        {"rows": member.rows + member.held_out, "held_out": member.held_out} if member else {"rows": 0, "held_out": 0}
    )
    return sizes | {key: values.get(key) for key in (*_FORM.counts, *_FORM.numbers)} | NO_SCORES
