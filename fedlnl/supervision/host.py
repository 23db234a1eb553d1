"""The host: a process that has imported PyTorch once, and forks a run's workers or nodes.

A new Python needs seconds for that import. So the `fedlnl` command forks the host in advance, after its own imports
and before it has started a thread pool or touched a GPU. A caller of the Python API may have done either, and gets a
new Python.
"""

import gc
import logging
import multiprocessing
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path

from common.files import private_log
from fedlnl.supervision.children import Child, child_environment, python_module, running
from fedlnl.supervision.malloc import keep_freed_memory
from fedlnl.supervision.reaper import end_descendants

Serve = Callable[[Path, str, int], None]

_preforked: list[tuple[multiprocessing.process.BaseProcess, Connection]] = []


@contextmanager
def preforked_host() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_wait_for_work, args=(theirs, ours))
    # Until the host has a session of its own, a terminal's Ctrl-C would reach it too.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    process.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    theirs.close()
    _preforked.append((process, ours))
    try:
        yield
    finally:
        _preforked.clear()
        ours.close()
        process.join()


@contextmanager
def hosting(serve: Serve, folder: Path, address: str, count: int, log: Path, key: str = "") -> Iterator[Child]:
    """Run `serve(folder, address, number)` in `count` processes during the block. They find `key` in FEDLNL_KEY."""
    name, environment = "The sites' processes", child_environment(folder) | {"FEDLNL_KEY": key}
    arguments = f"{serve.__module__}:{serve.__name__}", str(folder), address, str(count)
    if not _preforked:
        with running(name, python_module(__name__, *arguments), environment, folder, log) as host:
            yield host
        return
    process, pipe = _preforked.pop()
    try:
        pipe.send((arguments, environment, log))
        yield Child(name, lambda: process.exitcode, log)
    finally:
        pipe.close()
        process.join()


def _wait_for_work(pipe: Connection, parents_end: Connection) -> None:
    """The system closes the pipe however the command dies, and then nothing is left behind."""
    parents_end.close()
    os.setsid()  # to survive a signal to the command's process group, and clean up after it
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    try:
        arguments, environment, log = pipe.recv()
    except EOFError:
        return
    with private_log(Path(log)).open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    os.environ.update(environment)
    living = {process.sentinel for process in _fork_children(*arguments)}
    while living and pipe not in (ready := wait([pipe, *living])):
        living.difference_update(ready)
    end_descendants()


def _fork_children(function: str, folder: str, address: str, count: str) -> list[multiprocessing.Process]:
    serve = pkgutil.resolve_name(function)
    logging.getLogger("fedlnl").addHandler(logging.StreamHandler())
    keep_freed_memory()
    gc.freeze()  # or each child's collector would touch, and so copy, every page of imported objects
    # Forking is safe because nothing here has started a thread or touched a GPU.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    processes = [
        context.Process(target=serve, args=(Path(folder), address, number))  # type: ignore[attr-defined]
        for number in range(int(count))
    ]
    for process in processes:
        process.start()
    return processes


if __name__ == "__main__":
    for child in _fork_children(*sys.argv[1:]):
        child.join()
