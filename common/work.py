"""Long preparations: spread over the cores, with progress for whoever is listening."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Self, TypeVar

from joblib import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

progress_logger = logging.getLogger("fedlnl.progress")
_SECONDS_TO_THE_FIRST_REPORT, _SECONDS_BETWEEN_REPORTS = 2.0, 10.0
_REMINDER_SECONDS, _LEAST_SECONDS = 30, 2


class Countdown:
    """Says how much of some work is done, and how long the rest will take. The work may come in several parts."""

    def __init__(self, doing: str | None) -> None:
        self._doing = doing
        self._items = self._items_done = self._cost = self._cost_done = 0
        self._seconds, self._next_report = 0.0, _SECONDS_TO_THE_FIRST_REPORT

    def expect(self, items: int, cost: int | None = None) -> Self:
        """`cost` is in any unit that the time is proportional to."""
        self._items, self._cost = self._items + items, self._cost + (items if cost is None else cost)
        return self

    def advance(self, items: int, cost: int, seconds: float) -> None:
        self._items_done, self._cost_done = self._items_done + items, self._cost_done + cost
        self._seconds += seconds
        if self._doing and self._seconds >= self._next_report and self._cost_done < self._cost:
            left = time_left(self._seconds / self._cost_done * (self._cost - self._cost_done))
            progress_logger.info("%s: %s of %s, %s", self._doing, f"{self._items_done:,}", f"{self._items:,}", left)
            self._next_report = self._seconds + _SECONDS_BETWEEN_REPORTS


def time_left(seconds: float) -> str:
    return f"{timedelta(seconds=round(seconds))} left"


def in_threads(
    task: Callable[[Item], Result],
    batches: Sequence[Item],
    countdown: Countdown,
    size: Callable[[Item], tuple[int, int]],
    threads: int = 0,
) -> Iterator[Result]:
    """Yield each batch's result in order, with only a few in memory. `size` gives a batch's items and their cost."""
    threads = threads or cpu_count()
    waiting, running = deque(batches), deque[Future[Result]]()
    since, sizes = time.monotonic(), list[tuple[int, int]]()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            while waiting and len(running) <= threads:
                running.append(pool.submit(task, waiting.popleft()))
            result = running.popleft().result()
            sizes.append(size(batch))
            # Threads finish in waves. In the middle of one, work that is nearly done would not count.
            if len(sizes) == threads or not running:
                items, cost = map(sum, zip(*sizes, strict=True))
                countdown.advance(items, cost, (now := time.monotonic()) - since)
                since, sizes = now, []
            yield result


def in_batches(
    task: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    size: int,
    doing: str | None,
    threads: int = 0,
) -> Iterator[Result]:
    """Yield each item's result in order, with only a few batches in memory. `task` should release the GIL."""
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    countdown = Countdown(doing).expect(len(items))
    for results in in_threads(task, batches, countdown, lambda batch: (len(batch), len(batch)), threads):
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
