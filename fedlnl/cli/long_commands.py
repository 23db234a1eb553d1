"""What the long commands share: Ctrl-C, which the entry point treats like SIGTERM, and their slow imports."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def resumable(how: str = "resumes from the last finished round") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"Interrupted. The same command {how}.", file=sys.stderr)
        raise typer.Exit(130) from None


@contextmanager
def importing_quickly() -> Iterator[None]:
    """PyTorch's import makes a million lasting objects, which the collector would search again and again.

    Some imports swallow an interruption, or abort on it. Nothing has begun yet, so it simply ends the process.
    """

    def end(*_: object) -> None:
        os.write(2, b"Interrupted.\n")
        os._exit(130)

    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    handlers = {each: signal.signal(each, end) for each, handler in handlers.items() if callable(handler)}
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for each, handler in handlers.items():
            signal.signal(each, handler)
