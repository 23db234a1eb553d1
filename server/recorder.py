"""Puts each finished round on disk: its checkpoint first, and then its line of metrics.jsonl."""

import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from server.checkpoints import Checkpoint, CheckpointFolder

logger = logging.getLogger("fedlnl.server")


class RoundRecorder:
    """The disk takes as long as a small round does, so the next round can be played meanwhile, but only that one."""

    def __init__(self, folder: CheckpointFolder, metrics: Path) -> None:
        self._folder, self._metrics, self._writer = folder, metrics, ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()
        self._wait()

    def record(self, checkpoint: Checkpoint, wait: bool) -> None:
        content, line = self._folder.serialise(checkpoint), json.dumps(checkpoint.history[-1])
        said = f"Round {checkpoint.rounds}: accuracy {checkpoint.history[-1]['accuracy']}"
        self._wait()
        self._pending = self._writer.submit(self._write, content, line, said)
        if wait:
            self._wait()

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _write(self, content: bytes, line: str, said: str) -> None:
        self._folder.write(content)
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
        logger.info("%s", said)
