"""The server's line to its sites: it stamps each request, and lets only sound replies through."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from flwr.app import ConfigRecord, Message

from common.errors import short_list
from common.protocol import messages
from common.protocol.messages import Envelope, Job, Tensors
from common.protocol.statistics import ReplyForm
from server.roster import Member, Roster
from server.transport import Reminder, Transport

logger = logging.getLogger("fedlnl.server")

OnReply = Callable[[Member, Message], None]


@dataclass(frozen=True)
class Replies:
    good: dict[str, Message]
    """By site, in the order of the sites' names."""
    faults: dict[str, str]


class Link:
    def __init__(self, transport: Transport, roster: Roster, job_id: str, job: Job, scaling: Tensors) -> None:
        self._transport = transport
        self._roster = roster
        self._job_id = job_id
        self._job = ConfigRecord({"json": job.model_dump_json(exclude_unset=True)})
        self._scaling = messages.to_record(scaling)

    def exchange(
        self,
        requests: Sequence[Message],
        form: ReplyForm,
        place: tuple[int, int, int],
        accepted: dict[str, tuple[int, int]],
        timeout: float | None,
        on_good: OnReply | None = None,
    ) -> Replies:
        """`place` is the round, attempt and step; `accepted` holds each site's last accepted round and step."""
        server_round, attempt, step = place
        members = {member.node_id: member for member in self._roster.members.values()}
        for request in requests:
            accepted_round, accepted_step = accepted.get(members[request.metadata.dst_node_id].name, (0, 0))
            envelope = Envelope(
                job=self._job_id,
                round=server_round,
                attempt=attempt,
                step=step,
                accepted_round=accepted_round,
                accepted_step=accepted_step,
            )
            request.content[messages.ENVELOPE] = ConfigRecord(envelope.model_dump())
            request.content[messages.JOB] = self._job
            request.content[messages.SCALING] = self._scaling
        good, faults = {}, {}
        reminder = Reminder()

        def on_wait(nodes: Iterable[int]) -> None:
            if self._roster.is_open:
                reminder.say(
                    f"Round {server_round}: waiting for {short_list(sorted(members[node].name for node in nodes))}"
                )

        # The largest first, so that no worker is left alone with one at the end.
        ordered = sorted(requests, key=lambda request: -members[request.metadata.dst_node_id].rows)
        for node, reply in self._transport.exchange(ordered, timeout, on_wait):
            member = members[node]
            fault = reply if isinstance(reply, str) else form.fault(reply.content, member.rows + member.held_out)
            if fault:
                faults[member.name] = fault
                logger.warning("Round %d: %s is left out: %s", server_round, member.name, fault)
            elif isinstance(reply, Message):
                good[member.name] = reply
                if on_good:
                    on_good(member, reply)
        return Replies(dict(sorted(good.items())), dict(sorted(faults.items())))
