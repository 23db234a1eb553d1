"""The last exchange: every site gets the final model, writes its label list, and reports a few totals."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flwr.app import Message

from common import messages
from common.classifier import Tensors
from common.errors import listing
from common.files import read_json, write_json
from common.work import progress_logger
from server.forms import ReplyForm
from server.link import OnReply
from server.roster import MOST_ASKED_AT_ONCE, Member, Roster
from server.transport import Reminder

Totals = dict[str, dict[str, Any]]
TimedAsk = Callable[[float | None, Sequence[Message], ReplyForm, OnReply], object]

_FORM = ReplyForm(numbers=("wrong_share", "corrected", "confirmed", "excluded", "skipped"), counts=("flagged",))
_POLL_SECONDS = 0.2


class Finish:
    def __init__(self, roster: Roster, weights: Tensors, arrays: Tensors, ask: TimedAsk) -> None:
        self._roster, self._ask = roster, ask
        self._groups = {
            messages.WEIGHTS: messages.to_record(weights),
            messages.ARRAYS: messages.to_record(arrays),
        }

    def with_members(self, timeout: float | None) -> Totals:
        """Ask the sites that are in, once. A site's totals are None if it did not finish."""
        totals = {name: _totals(member, {}) for name, member in sorted(self._roster.members.items())}

        def note(member: Member, reply: Message) -> None:
            totals[member.name] = _totals(member, messages.values_in(reply.content))

        members = list(self._roster.members.values())
        for start in range(0, len(members), MOST_ASKED_AT_ONCE):
            self._hand_over(members[start : start + MOST_ASKED_AT_ONCE], timeout, note)
        return totals

    def with_whoever_comes(self, record: Path, rounds: int, timeout: float | None) -> Totals:
        """Serve real sites until each has the model. `record` remembers who has, from one start to the next.

        If all have it already, the server was started for the sake of one that lost it, and waits for all.
        """
        stored = read_json(record) if record.exists() else {}
        totals: Totals = stored["sites"] if stored.get("rounds") == rounds else {}
        served = set(totals) if set(self._roster.expected()) - set(totals) else set()
        deadline, reminder, tried = time.monotonic() + (timeout or math.inf), Reminder(at_once=True), set[int]()

        def note(member: Member, reply: Message) -> None:
            # At once, because the site exits now, while another may still take long.
            served.add(member.name)
            totals[member.name] = _totals(member, messages.values_in(reply.content))
            write_json(record, {"rounds": rounds, "sites": totals})
            progress_logger.info("%s has the final model", member.name)

        while (lacking := set(self._roster.expected()) - served) and (left := deadline - time.monotonic()) > 0:
            self._roster.refresh()
            fresh = [member for member in self._roster.members.values() if member.node_id not in tried]
            if not fresh:
                reminder.say(f"Waiting to hand the final model to {listing(sorted(lacking))}")
                time.sleep(_POLL_SECONDS)
                continue
            tried.update(member.node_id for member in fresh)
            self._hand_over(fresh, left if timeout else None, note)
        members = self._roster.members
        return {name: totals.get(name) or _totals(members.get(name), {}) for name in sorted(self._roster.expected())}

    def _hand_over(self, members: list[Member], timeout: float | None, note: OnReply) -> None:
        requests = [Message(messages.pack(None, **self._groups), each.node_id, messages.FINISH) for each in members]
        self._ask(timeout, requests, _FORM, note)


def _totals(member: Member | None, values: dict[str, Any]) -> dict[str, Any]:
    sizes = (
        {"rows": member.rows + member.held_out, "held_out": member.held_out} if member else {"rows": 0, "held_out": 0}
    )
    return sizes | {key: values.get(key) for key in (*_FORM.counts, *_FORM.numbers)}
