"""Starting the host of a run's workers or nodes.

A new Python needs seconds to import PyTorch. So the `fedlnl` command forks a spare copy of itself, after its imports
and before it has started a thread pool or touched a GPU. A caller of the Python API may have done either.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path

from fedlnl.runtimes import site_host
from fedlnl.runtimes.children import Child, child_environment, python_module, running
from fedlnl.runtimes.keeper import end_descendants
from fedlnl.runtimes.stage import Stage

_spares: list[tuple[multiprocessing.process.BaseProcess, Connection]] = []


@contextmanager
def keeping_a_spare() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_stand_by, args=(theirs, ours))
    process.start()
    theirs.close()
    _spares.append((process, ours))
    try:
        yield
    finally:
        _spares.clear()
        ours.close()
        process.join()


@contextmanager
def hosting(role: str, stage: Stage, address: str, count: int, secrets: dict[str, str]) -> Iterator[Child]:
    """Run `count` workers or nodes for the length of the block. They get `secrets` in their environment."""
    name, log = f"The sites' {role}", stage.out / "runtime.log"
    environment, arguments = child_environment(stage.folder) | secrets, (role, str(stage.folder), address, str(count))
    if not _spares:
        with running(name, python_module(site_host.__name__, *arguments), environment, stage.folder, log) as host:
            yield host
        return
    process, pipe = _spares.pop()
    try:
        pipe.send((arguments, environment, log))
        yield Child(name, lambda: process.exitcode, log)
    finally:
        pipe.close()
        process.join()


def _stand_by(pipe: Connection, parents_end: Connection) -> None:
    """The system closes the pipe however the command dies, and then nothing is left behind."""
    parents_end.close()
    os.setsid()  # to survive a signal to the command's process group, and clean up after it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        arguments, environment, log = pipe.recv()
    except EOFError:
        return
    with Path(log).open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    os.environ.update(environment)
    living = {process.sentinel for process in site_host.start(*arguments)}
    while living and pipe not in (ready := wait([pipe, *living])):
        living.difference_update(ready)
    end_descendants()
