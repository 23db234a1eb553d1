"""Messages between the local grid and one worker."""

import pickle
import socket
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import IO, Any

from flwr.app import ArrayRecord, Message

FAMILY = "AF_UNIX" if hasattr(socket, "AF_UNIX") else "AF_INET"


class Channel:
    """Pickles straight to the socket, which copies no array. Both ends are our own, as `connection` has proved.

    A round's requests share their weights, so arrays that the last request had are not sent again.
    """

    def __init__(self, connection: Connection) -> None:
        with connection, socket.socket(fileno=socket.dup(connection.fileno())) as line:
            self._file: Any = line.makefile("rwb")
        self._last: dict[str, ArrayRecord] = {}

    def close(self) -> None:
        self._file.close()

    def send(self, message: Message) -> None:
        known = {id(record): name for name, record in self._last.items()} if _is_request(message) else {}
        (_Pickler(self._file, known) if known else pickle.Pickler(self._file, protocol=5)).dump(message)
        self._file.flush()
        self._remember(message)

    def receive(self) -> Message:
        try:
            self._remember(message := _Unpickler(self._file, self._last).load())
        except pickle.UnpicklingError:
            raise EOFError("the other end died in mid-message") from None
        return message

    def _remember(self, message: Message) -> None:
        if _is_request(message):
            self._last = {name: each for name, each in message.content.items() if isinstance(each, ArrayRecord)}


def _is_request(message: Message) -> bool:
    return not message.metadata.reply_to_message_id and message.has_content()


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], known: Mapping[int, str]) -> None:
        super().__init__(file, protocol=5)
        self._known = known

    def persistent_id(self, value: object) -> str | None:
        return self._known.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], known: Mapping[str, ArrayRecord]) -> None:
        super().__init__(file)
        self._known = known

    def persistent_load(self, name: str) -> ArrayRecord:
        return self._known[name]
