"""Messages between the local grid and one worker, with no copy of an array but the system's own."""

import pickle
import socket
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Self

from flwr.app import Message

from common.protocol.messages import WEIGHTS

FAMILY = "AF_UNIX" if hasattr(socket, "AF_UNIX") else "AF_INET"

_AFRESH, _GOING_ON = b"a", b"g"


class Channel:
    """Pickle moves large bytes straight between a file and their object, and sends only once what it has sent before.

    So weights that several of a worker's sites share cross once. Both ends are our own, and `connection` has proved it.
    """

    def __init__(self, connection: Connection) -> None:
        with connection, socket.socket(fileno=socket.dup(connection.fileno())) as line:
            self._reader, self._writer = line.makefile("rb"), line.makefile("wb")
        # Given `peek`, an Unpickler would read ahead into the next message.
        self._source = SimpleNamespace(
            **{name: getattr(self._reader, name) for name in ("read", "readinto", "readline")}
        )
        self._pickler, self._unpickler = pickle.Pickler(self._writer, 5), pickle.Unpickler(self._source)
        self._last_weights: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        self._writer.close()

    def send(self, message: Message) -> None:
        weights = message.content.get(WEIGHTS) if message.has_content() else None
        repeated = weights is not None and weights is self._last_weights
        if not repeated:
            self._pickler.clear_memo()
        self._last_weights = weights
        self._writer.write(_GOING_ON if repeated else _AFRESH)
        self._pickler.dump(message)
        self._writer.flush()

    def receive(self) -> Message:
        if self._reader.read(1) != _GOING_ON:
            self._unpickler = pickle.Unpickler(self._source)
        try:
            message: Message = self._unpickler.load()
        except pickle.UnpicklingError:
            raise EOFError("the other end died in mid-message") from None
        return message
