"""Fewer objects on the wire.

A SuperLink moves each array as two objects, with one HTTP request for each: some 250 for a ResNet-18. Between our own
nodes and grids, a message's arrays therefore travel joined into one.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, cast

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fedlnl.transport.grid import OwnGrid, crash_reply_in_place_of, with_content


def pack_content(content: RecordDict, bodies: dict[tuple[int, ...], ArrayRecord] | None = None) -> RecordDict:
    """`bodies` lets messages that share their arrays share the joined one too."""
    bodies = {} if bodies is None else bodies
    records = {name: record for name, record in content.items() if isinstance(record, ArrayRecord)}
    key = tuple(map(id, records.values()))
    if key not in bodies:
        joined = b"".join(array.data for record in records.values() for array in record.values())
        bodies[key] = ArrayRecord({"joined": Array("uint8", (len(joined),), "bytes", joined)})
    head = {
        "values": {name: dict(record) for name, record in content.items() if name not in records},
        "arrays": {
            name: [[key, each.dtype, each.shape, each.stype, len(each.data)] for key, each in record.items()]
            for name, record in records.items()
        },
    }
    return RecordDict({"head": ConfigRecord({"json": json.dumps(head)}), "body": bodies[key]})


def unpack_content(content: RecordDict) -> RecordDict:
    packed: Any = content  # its typed views would make a cycle, which keeps the arrays in memory
    head, joined, offset = json.loads(packed["head"]["json"]), memoryview(packed["body"]["joined"].data), 0
    unpacked = RecordDict({name: ConfigRecord(values) for name, values in head["values"].items()})
    for name, arrays in head["arrays"].items():
        unpacked[name] = record = ArrayRecord()
        for key, dtype, shape, stype, size in arrays:
            if size < 0:
                raise ValueError("an array has a negative size")
            record[key] = array = Array(dtype, tuple(shape), stype, b"")
            array.data = cast(bytes, joined[offset : offset + size])  # a view, which the constructor would refuse
            offset += size
    return unpacked


class PackedGrid(OwnGrid):
    """Packs what goes through another grid."""

    def __init__(self, inner: Grid) -> None:
        self.set_run(inner.run)
        self._inner = inner
        self.before_poll: Callable[[], None] = lambda: None
        """May raise, to end a wait for nodes that will never answer."""

    def get_node_ids(self) -> Iterable[int]:
        return self._inner.get_node_ids()

    def get_nodes(self) -> Iterable[Any]:
        self.before_poll()
        return self._inner.get_nodes()

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        bodies: dict[tuple[int, ...], ArrayRecord] = {}
        packed = [with_content(each, pack_content(each.content, bodies)) for each in messages]
        return self._inner.push_messages(packed)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        self.before_poll()
        return [_unpacked(reply) for reply in self._inner.pull_messages(message_ids)]


def _unpacked(reply: Message) -> Message:
    if reply.has_content():
        try:
            reply.content = unpack_content(reply.content)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return crash_reply_in_place_of(reply, "its reply is malformed")
    return reply
