"""One exchange over a Flower grid: push the requests, and collect what comes back in time."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from flwr.app import Message
from flwr.serverapp import Grid

from common.errors import printable
from common.protocol.messages import ENVELOPE, payload_bytes, values_in
from common.work import progress_logger

_POLL_SECONDS = 0.05
_REMINDER_SECONDS, _LEAST_SECONDS = 30, 2


class Reminder:
    """Says what is being waited for: when that changes or has lasted, and not at every poll."""

    def __init__(self, at_once: bool = False) -> None:
        self._text, self._at_once, self._said = "", at_once, time.monotonic() - at_once * _LEAST_SECONDS

    def say(self, text: str) -> None:
        since = time.monotonic() - self._said
        if since > _REMINDER_SECONDS or (self._at_once and text != self._text and since >= _LEAST_SECONDS):
            progress_logger.info("%s", text)
            self._text, self._said = text, time.monotonic()


class Transport:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.bytes_down = 0
        self.bytes_up = 0

    def exchange(
        self, requests: Sequence[Message], timeout: float | None, on_wait: Callable[[Iterable[int]], None]
    ) -> Iterator[tuple[int, Message | str]]:
        """Yield each request's node with its reply, or with the reason why it has none."""
        deadline = time.monotonic() + (timeout or math.inf)
        for request in requests:
            self.bytes_down += payload_bytes(request.content)
            if timeout:
                # Lets a request that is still queued at the deadline lapse, instead of holding up the next round.
                request.metadata.ttl = timeout + 1
        nodes = [request.metadata.dst_node_id for request in requests]
        ids = list(self.grid.push_messages(list(requests))) if requests else []
        waiting = {}
        for node, request, message_id in zip(nodes, requests, ids or [""] * len(requests), strict=True):
            if message_id:
                waiting[message_id] = node, request
            else:
                yield node, "it is not connected"
        # Flower's own send_and_receive sleeps for 3 s between polls.
        while waiting and (started := time.monotonic()) < deadline:
            replies = list(self.grid.pull_messages(waiting.keys()))
            for reply in replies:
                if answered := waiting.pop(reply.metadata.reply_to_message_id, None):
                    yield answered[0], self._check(answered[1], reply)
            if not replies:
                on_wait(node for node, _ in waiting.values())
                time.sleep(max(0.0, started + _POLL_SECONDS - time.monotonic()))
        for node, _ in waiting.values():
            yield node, f"it did not reply within {timeout:g} s"

    def _check(self, request: Message, reply: Message) -> Message | str:
        if reply.has_error():
            return printable(reply.error.reason or "it failed")
        self.bytes_up += payload_bytes(reply.content)
        if values_in(reply.content, ENVELOPE) != values_in(request.content, ENVELOPE):
            return "its reply belongs to another job or round"
        return reply
