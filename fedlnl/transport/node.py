"""A warm Flower node: it answers a SuperLink's messages with the installed ClientApp."""

import time
from collections.abc import Callable, Iterator

from flwr.app import Context, Message

from fedlnl.transport.fleet import FleetSession
from fedlnl.transport.grid import new_context, with_content
from fedlnl.transport.packing import pack_content, unpack_content

App = Callable[[Message, Context], Message]

_SHORTEST_POLL, _LONGEST_POLL = 0.02, 0.5


def requests_from(session: FleetSession) -> Iterator[Message]:
    """Poll often just after a message, when the next is near, and less often the longer nothing comes."""
    pause = _SHORTEST_POLL
    while True:
        request = session.receive()
        if request is None:
            time.sleep(pause)
            pause = min(1.3 * pause, _LONGEST_POLL)
            continue
        request.content = unpack_content(request.content)
        yield request
        pause = _SHORTEST_POLL


def answer(app: App, request: Message) -> Message:
    return app(request, new_context(request.metadata.dst_node_id, request.metadata.run_id))


def deliver(session: FleetSession, reply: Message) -> bool:
    """Return whether the server still wanted the reply."""
    return session.send(with_content(reply, pack_content(reply.content)) if reply.has_content() else reply)
