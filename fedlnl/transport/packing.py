"""A message on the wire: the length of its head, that head as JSON, and then its arrays' bytes."""

import json
import time
from collections.abc import Iterator
from typing import Any, cast

from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, Metadata, RecordDict
from flwr.app.message import make_message

_LENGTH_BYTES, _ALIGNMENT = 8, 64
_PIECE_BYTES = 2**18
"""A timeout holds for one piece, so even a line of 10 kB/s carries a message of any size."""
_TTL_SECONDS = 365 * 86_400
"""The server keeps the time itself."""

Parts = list[bytes | memoryview]


def pack_message(message: Message) -> Parts:
    """The parts share the message's memory, so a model that goes to many sites is held once."""
    known = message.metadata
    head: dict[str, Any] = {"type": known.message_type, "id": known.message_id, "node": known.dst_node_id}
    head |= {"run": known.run_id, "error": message.error.reason if message.has_error() else None}
    records = dict(message.content) if message.has_content() else {}
    arrays = {name: record for name, record in records.items() if isinstance(record, ArrayRecord)}
    head["values"] = {name: dict(record) for name, record in records.items() if name not in arrays}
    head["arrays"] = {
        name: [[key, each.dtype, each.shape, each.stype, len(each.data)] for key, each in record.items()]
        for name, record in arrays.items()
    }
    text = json.dumps(head).encode()
    text += b" " * (-(_LENGTH_BYTES + len(text)) % _ALIGNMENT)
    parts: Parts = [len(text).to_bytes(_LENGTH_BYTES, "big") + text]
    for record in arrays.values():
        for array in record.values():
            parts += [array.data, bytes(-len(array.data) % _ALIGNMENT)]
    return parts


def in_pieces(parts: Parts) -> Iterator[bytes]:
    """Yield pieces of one size, since each costs a write however small it is."""
    piece, size = list[memoryview](), 0
    for part in (memoryview(each) for each in parts):
        while part:
            piece.append(taken := part[: _PIECE_BYTES - size])
            part, size = part[len(taken) :], size + len(taken)
            if size == _PIECE_BYTES:
                yield b"".join(piece)
                piece, size = [], 0
    if size:
        yield b"".join(piece)


def unpack_request(body: memoryview) -> Message:
    head, content = _unpack(body)
    metadata = Metadata(head["run"], head["id"], 1, head["node"], "", "", time.time(), _TTL_SECONDS, head["type"])
    return make_message(metadata, content)


def unpack_reply(body: memoryview, request: Message) -> Message:
    """Raise whatever a site's bytes make of the parsers."""
    head, content = _unpack(body)
    return Message(content if head["error"] is None else Error(2, str(head["error"])), reply_to=request)


def _unpack(body: memoryview) -> tuple[dict[str, Any], RecordDict]:
    offset = _LENGTH_BYTES + int.from_bytes(body[:_LENGTH_BYTES], "big")
    head = json.loads(bytes(body[_LENGTH_BYTES:offset]))
    content = RecordDict({name: ConfigRecord(values) for name, values in head["values"].items()})
    for name, arrays in head["arrays"].items():
        content[name] = record = ArrayRecord()
        for key, dtype, shape, stype, size in arrays:
            if size < 0:
                raise ValueError("an array has a negative size")
            record[key] = array = Array(dtype, tuple(shape), stype, b"")
            array.data = cast(bytes, body[offset : offset + size])  # a view, which the constructor would refuse
            offset += size + -size % _ALIGNMENT
    return head, content
