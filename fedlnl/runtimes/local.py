"""`runtime=local`: a Flower grid of our own, with the sites on warm worker processes. No service, port or Ray."""

import json
import logging
import os
import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Client, Listener
from pathlib import Path

from flwr.app import Message

from client.app import build_client_app
from common.devices import MEMORY_REMEDY
from fedlnl.supervision.children import Child, socket_folder
from fedlnl.supervision.host import hosting
from fedlnl.transport.channel import FAMILY, Channel
from fedlnl.transport.grid import OwnGrid, crash_reply, new_context
from fedlnl.transport.node import answer
from fedlnl.workspace import Workspace
from server.app import Observer

logger = logging.getLogger("fedlnl")

FIRST_NODE_ID = 2  # 1 is the server's
_WAIT_SECONDS = 0.1


class LocalGrid(OwnGrid):
    def __init__(self, sites: int) -> None:
        super().__init__()
        self._node_ids = range(FIRST_NODE_ID, FIRST_NODE_ID + sites)

    def get_node_ids(self) -> range:
        return self._node_ids


class InProcessGrid(LocalGrid):
    """Answers one message at a time in the calling process, where a debugger or a profiler sees it."""

    def __init__(self, sites: int, answer: Callable[[Message], Message]) -> None:
        super().__init__(sites)
        self._answer = answer
        self._requests: deque[Message] = deque()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._requests = deque(messages)
        return [self.assign_id(message) for message in self._requests]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._answer(self._requests.popleft())] if self._requests else []


class WorkerGrid(LocalGrid):
    """Hands each message to the next free worker. Any worker can stand for any site."""

    def __init__(self, sites: int, host: Child) -> None:
        super().__init__(sites)
        self._host, self._closed = host, False
        self._requests: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            ids.append(self.assign_id(message))
            self._requests.put(message)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Return the next reply, which may be a late one to an earlier exchange."""
        try:
            return [self._replies.get(timeout=_WAIT_SECONDS)]
        except queue.Empty:
            self._host.check()
            return []

    def feed(self, channel: Channel) -> None:
        """Keep one worker busy until it dies or the grid is closed."""
        while message := self._requests.get():
            if time.time() > message.metadata.created_at + message.metadata.ttl:
                self._replies.put(crash_reply(message, "the request waited too long for a free worker"))
                continue
            try:
                channel.send(message)
                self._replies.put(channel.receive())
            except (EOFError, OSError):
                if not self._closed:
                    logger.warning("A worker died, perhaps for lack of memory. If so, %s", MEMORY_REMEDY)
                    self._requests.put(message)  # another takes it, so the round stays whole
                return
        self._requests.put(None)

    def close(self) -> None:
        self._closed = True
        self._requests.put(None)


def run_local(workspace: Workspace, observer: Observer) -> None:
    with _grid(workspace) as grid:
        workspace.server_app(observer)(grid, new_context())


@contextmanager
def _grid(workspace: Workspace) -> Iterator[LocalGrid]:
    sites, workers = len(workspace.site_names), workspace.resources.workers
    if workers == 0:
        yield InProcessGrid(sites, local_sites(workspace, worker=0))
        return
    # Not multiprocessing's own pool: forking the caller is unsafe, and spawning it needs a __main__ guard.
    key, folder = secrets.token_bytes(16), workspace.folder
    with (
        socket_folder() as sockets,
        Listener(
            f"{sockets}/workers" if FAMILY == "AF_UNIX" else None, family=FAMILY, authkey=key, backlog=workers
        ) as listener,
        hosting(serve_as_worker, folder, json.dumps(listener.address), workers, workspace.log, key.hex()) as host,
    ):
        grid = WorkerGrid(sites, host)

        def admit() -> None:
            # The run may end before this worker is up.
            with suppress(OSError, EOFError), closing(Channel(listener.accept())) as channel:
                grid.feed(channel)

        for _ in range(workers):
            threading.Thread(target=admit, daemon=True).start()
        try:
            yield grid
        finally:
            grid.close()


def local_sites(workspace: Workspace, worker: int) -> Callable[[Message], Message]:
    """Return a function that answers for whichever site a message is addressed to."""
    app = build_client_app(lambda context: workspace.site(context.node_id - FIRST_NODE_ID, worker))
    return lambda message: answer(app, message)


def serve_as_worker(folder: Path, address: str, worker: int) -> None:
    reply_to, place = local_sites(Workspace(folder), worker), json.loads(address)
    with suppress(EOFError, ConnectionError):
        key = bytes.fromhex(os.environ["FEDLNL_KEY"])
        channel = Channel(Client(place if isinstance(place, str) else tuple(place), authkey=key))
        while True:
            channel.send(reply_to(channel.receive()))
