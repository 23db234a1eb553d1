"""How a ServerApp that Flower started reports to the command that waits for it: one JSON line per event."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.errors import FedLNLError, InputError
from fedlnl.supervision.children import Child
from server.app import Observer


class _Forwarder(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def send(self, **event: Any) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")

    def emit(self, record: logging.LogRecord) -> None:
        self.send(kind="log", logger=record.name, level=record.levelno, text=self.format(record))


@contextmanager
def reporting(path: Path) -> Iterator[Observer]:
    """Report the block's log, rounds and outcome."""
    forwarder, logger = _Forwarder(path), logging.getLogger("fedlnl")
    logger.setLevel(logging.INFO)
    logger.addHandler(forwarder)
    try:
        yield (observer := Observer(lambda metrics: forwarder.send(kind="round", metrics=metrics)))
    except Exception as error:
        text = str(error) if isinstance(error, FedLNLError | OSError) else f"The server failed with {error!r}."
        forwarder.send(kind="failed", text=text, bad_input=isinstance(error, InputError))
        raise
    else:
        forwarder.send(kind="finished", summary=observer.summary)
    finally:
        logger.removeHandler(forwarder)


class Follower:
    """Replays the events in this process, as if the server ran here."""

    def __init__(self, path: Path, observer: Observer) -> None:
        path.write_bytes(b"")
        self._path, self._observer, self._offset = path, observer, 0

    def follow(self, *processes: Child) -> None:
        """Return once the server has finished. A process that ends before that is a failure."""
        while not self._catch_up():
            try:
                for process in processes:
                    process.check()
            except FedLNLError:
                if self._catch_up():  # its last events may have come just now
                    return
                raise
            time.sleep(0.1)

    def _catch_up(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for event in map(json.loads, lines):
            match event["kind"]:
                case "log":
                    logging.getLogger(event["logger"]).log(event["level"], "%s", event["text"])
                case "round":
                    self._observer.on_round(event["metrics"])
                case "failed":
                    raise (InputError if event["bad_input"] else FedLNLError)(event["text"])
                case "finished":
                    self._observer.summary = event["summary"]
                    return True
        return False
