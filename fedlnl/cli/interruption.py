"""Ctrl-C, and SIGTERM, which the entry point treats alike."""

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
