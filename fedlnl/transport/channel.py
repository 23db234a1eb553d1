"""Messages between the local grid and one worker."""

import pickle
import socket
from multiprocessing.connection import Connection

from flwr.app import Message

FAMILY = "AF_UNIX" if hasattr(socket, "AF_UNIX") else "AF_INET"


class Channel:
    """Pickles straight to the socket, which copies no array. Both ends are our own, as `connection` has proved."""

    def __init__(self, connection: Connection) -> None:
        with connection, socket.socket(fileno=socket.dup(connection.fileno())) as line:
            self._file = line.makefile("rwb")

    def close(self) -> None:
        self._file.close()

    def send(self, message: Message) -> None:
        pickle.dump(message, self._file, protocol=5)
        self._file.flush()

    def receive(self) -> Message:
        try:
            return pickle.load(self._file)
        except pickle.UnpicklingError:
            raise EOFError("the other end died in mid-message") from None
