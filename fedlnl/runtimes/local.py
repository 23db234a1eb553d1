"""`runtime=local`: a Flower grid of our own, with the sites on warm worker processes. No service, port or Ray."""

import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Listener

from flwr.app import Message

from fedlnl.runtimes.children import Child, child_environment, python_module, running
from fedlnl.runtimes.flower_internals import OwnGrid, crash_reply, new_context
from fedlnl.runtimes.site_host import FIRST_NODE_ID, KEY_VARIABLE, local_sites
from fedlnl.runtimes.stage import Stage
from server.app import build_server_app
from server.loop import OnRound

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
        self._host = host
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

    def feed(self, connection: Connection) -> None:
        """Keep one worker busy until it dies or the grid is closed."""
        with connection:
            while message := self._requests.get():
                if time.time() > message.metadata.created_at + message.metadata.ttl:
                    self._replies.put(crash_reply(message, "the request waited too long for a free worker"))
                    continue
                try:
                    connection.send(message)
                    self._replies.put(connection.recv())
                except (EOFError, OSError):
                    reason = "its worker died, perhaps for lack of memory; lower runtime.workers"
                    self._replies.put(crash_reply(message, reason))
                    return
            self._requests.put(None)

    def close(self) -> None:
        self._requests.put(None)


def run_local(stage: Stage, on_round: OnRound) -> None:
    with _grid(stage) as grid:
        build_server_app(stage.settings, stage.task(), stage.out, on_round)(grid, new_context())


@contextmanager
def _grid(stage: Stage) -> Iterator[LocalGrid]:
    sites, workers = len(stage.site_names), stage.resources.workers
    if workers == 0:
        yield InProcessGrid(sites, local_sites(stage, worker=0))
        return
    # Not multiprocessing's own pool: forking the caller is unsafe, and spawning it needs a __main__ guard.
    key = secrets.token_bytes(16)
    with Listener(authkey=key, backlog=workers) as listener:
        command = python_module("fedlnl.runtimes.site_host", "workers", stage.folder, listener.address, workers)
        environment = child_environment(stage.folder) | {KEY_VARIABLE: key.hex()}
        with running("The sites' workers", command, environment, stage.folder, stage.out / "runtime.log") as host:
            grid = WorkerGrid(sites, host)

            def admit() -> None:
                with suppress(OSError, EOFError):  # the run ended before this worker was up
                    grid.feed(listener.accept())

            for _ in range(workers):
                threading.Thread(target=admit, daemon=True).start()
            try:
                yield grid
            finally:
                grid.close()
