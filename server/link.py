"""The server's line to its sites, over any Flower grid: it stamps requests, and collects what comes back in time."""

import math
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from common.errors import printable, short_list
from common.protocol import messages
from common.protocol.messages import CohortNote, Envelope, Job, values_in
from common.work import Reminder
from server.roster import Member, Roster

_POLL_SECONDS = 0.05

Place = tuple[int, int, int]
"""The round, the attempt and the step."""


class Link:
    def __init__(self, grid: Grid, roster: Roster, job: Job) -> None:
        self.grid, self.roster, self.job = grid, roster, job
        roster.privacy, roster.greeting = job.privacy, self._greeting
        self.bytes_down = self.bytes_up = 0
        self.job_id, self.scaling = uuid.uuid4().hex, messages.to_record({})
        """A new run's, until the loop has the run's identity."""
        self.lost_state: dict[str, int] = {}
        """The checkpoint's."""
        self.withholds_reviews = False
        self._job = ConfigRecord({"json": job.model_dump_json(exclude_unset=True)})

    def _greeting(self) -> RecordDict:
        envelope = ConfigRecord(Envelope(job=self.job_id, round=0).model_dump())
        return RecordDict({**messages.pack(), messages.ENVELOPE: envelope, messages.JOB: self._job})

    def _about_the_cohort(self) -> dict[str, ConfigRecord]:
        if not (cohort := self.roster.cohort):
            return {}
        keys = dict.fromkeys(cohort.sites, "") | {name: member.key for name, member in self.roster.members.items()}
        note = CohortNote(keys=keys, withheld_columns=cohort.withheld_columns, withheld_classes=cohort.withheld_classes)
        return {messages.COHORT: ConfigRecord({"json": note.model_dump_json()})}

    def address(self, requests: Iterable[Message]) -> list[tuple[Member, Message]]:
        """Pair each request with its site. The largest comes first, so that the slowest does not start last."""
        members = {member.node_id: member for member in self.roster.members.values()}
        pairs = ((members[request.metadata.dst_node_id], request) for request in requests)
        return sorted(pairs, key=lambda pair: (-pair[0].rows, pair[0].name))

    def exchange(
        self,
        requests: Sequence[tuple[Member, Message]],
        place: Place,
        accepted: Mapping[str, tuple[int, int]],
        timeout: float | None,
    ) -> Iterator[tuple[Member, Message | str]]:
        """Yield each site with its reply as that comes, or with the reason why it has none."""
        deadline, reminder, waiting = time.monotonic() + (timeout or math.inf), Reminder(), {}
        about_the_cohort = self._about_the_cohort()
        for member, request in requests:
            request.content.update(about_the_cohort)
            self._stamp(request, place, accepted.get(member.name, (0, 0)), timeout)
            if (reviews := self.roster.cohort or member).set_aside or reviews.trusted:
                request.content[messages.SET_ASIDE] = ConfigRecord({"reviews": self.withholds_reviews})
        ids = list(self.grid.push_messages([request for _, request in requests]))
        for (member, request), message_id in zip(requests, ids or [""] * len(requests), strict=True):
            if message_id:
                waiting[message_id] = member, request
            else:
                yield member, "it is not connected"
        # Flower's own send_and_receive sleeps for 3 s between polls.
        while waiting:
            started, replies = time.monotonic(), deque(self.grid.pull_messages(waiting.keys()))
            is_idle = not replies
            while replies:
                if answered := waiting.pop(replies[0].metadata.reply_to_message_id, None):
                    yield answered[0], self._check(answered[1], replies[0])
                replies.popleft()
            if started > deadline and (is_idle or not self.roster.is_open):  # real sites' replies have waited for us
                break
            if is_idle:
                if self.roster.is_open:
                    names = sorted(member.name for member, _ in waiting.values())
                    reminder.say(f"Round {place[0]}: waiting for {short_list(names)}")
                time.sleep(max(0.0, started + _POLL_SECONDS - time.monotonic()))
        for member, _ in waiting.values():
            yield member, f"it did not reply within {timeout:g} s"

    def _stamp(self, request: Message, place: Place, accepted: tuple[int, int], timeout: float | None) -> None:
        numbers = zip(("round", "attempt", "step", "accepted_round", "accepted_step"), (*place, *accepted), strict=True)
        request.content[messages.ENVELOPE] = ConfigRecord(Envelope(job=self.job_id, **dict(numbers)).model_dump())
        request.content[messages.JOB], request.content[messages.SCALING] = self._job, self.scaling
        self.bytes_down += messages.payload_bytes(request.content)
        request.metadata.created_at = time.time()
        if timeout:  # a request that is still queued at the deadline lapses, and does not hold up the next round
            request.metadata.ttl = timeout + 1

    def _check(self, request: Message, reply: Message) -> Message | str:
        if reply.has_error():
            return printable(reply.error.reason or "it failed")
        self.bytes_up += messages.payload_bytes(reply.content)
        if values_in(reply.content, messages.ENVELOPE) != values_in(request.content, messages.ENVELOPE):
            return "its reply belongs to another job or round"
        return reply
