"""What the long commands share: Ctrl-C, which the entry point treats like SIGTERM, and their slow imports."""

import gc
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
    """PyTorch's import makes a million lasting objects, which the collector would search again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
