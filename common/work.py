"""Long preparations: spread over the cores, with progress for whoever is listening."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

progress_logger = logging.getLogger("fedlnl.progress")
_SECONDS_BETWEEN_REPORTS = 10
_REMINDER_SECONDS, _LEAST_SECONDS = 30, 2


def in_batches(
    task: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    size: int,
    doing: str | None,
    threads: int = 0,
) -> Iterator[Result]:
    """Yield each item's result in order, with only a few batches in memory. `task` should release the GIL."""
    threads = threads or cpu_count()
    starts, running = deque(range(0, len(items), size)), deque[Future[Sequence[Result]]]()
    done, began = 0, time.monotonic()
    reported = began - _SECONDS_BETWEEN_REPORTS + 2
    with ThreadPoolExecutor(threads) as pool:
        while starts or running:
            while starts and len(running) <= threads:
                start = starts.popleft()
                running.append(pool.submit(task, items[start : start + size]))
            results = running.popleft().result()
            done, now = done + len(results), time.monotonic()
            if doing and now - reported > _SECONDS_BETWEEN_REPORTS:
                left = (now - began) / done * (len(items) - done)
                progress_logger.info("%s: %s of %s, %.0f s left", doing, f"{done:,}", f"{len(items):,}", left)
                reported = now
            yield from results


class Reminder:
    """Says what is being waited for: when that changes or has lasted, and not at every poll."""

    def __init__(self, at_once: bool = False) -> None:
        self._text, self._at_once, self._said = "", at_once, time.monotonic() - at_once * _LEAST_SECONDS

    def say(self, text: str) -> bool:
        """Return whether it was time to."""
        since = time.monotonic() - self._said
        if since > _REMINDER_SECONDS or (self._at_once and text != self._text and since >= _LEAST_SECONDS):
            progress_logger.info("%s", text)
            self._text, self._said = text, time.monotonic()
            return True
        return False
