"""Child processes: their environment, and a way to start them that leaves none behind."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from common.errors import FedLNLError
from common.files import private_log

QUIET_FLOWER = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
_LONGEST_SOCKET_FOLDER = 16
_START_SECONDS = 120


def child_environment(folder: Path) -> dict[str, str]:
    """Return an environment in which children contact nobody, and keep their files in `folder`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    direct = ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy"), os.environ.get("NO_PROXY")]))
    # Children start in another folder, from which relative entries would lead nowhere.
    modules = [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return {
        **inherited,
        **QUIET_FLOWER,
        "FLWR_HOME": str(folder / "flower"),
        # Flower starts its own commands by their bare names.
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(modules),
        "PYTHONSAFEPATH": "1",  # keeps a user's own client.py or server.py off the path
        "PYTHONUNBUFFERED": "1",
        "NO_PROXY": direct,
        "no_proxy": direct,
    }


def socket_folder() -> tempfile.TemporaryDirectory[str]:
    """A socket's path may have 104 bytes. Ray needs 75 of them, and on macOS $TMPDIR takes 49."""
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER or not os.access("/tmp", os.W_OK)
    return tempfile.TemporaryDirectory(prefix="fl", dir=None if is_short else "/tmp", ignore_cleanup_errors=True)


def python_module(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


class Child:
    def __init__(self, role: str, exit_code: Callable[[], int | None], log: Path) -> None:
        self._role, self._exit_code, self._log = role, exit_code, log

    def check(self) -> None:
        """Raise if the child has ended."""
        if self._exit_code() is not None:
            raise FedLNLError(f"{self._role} stopped unexpectedly. See {self._log}, then run the same command again.")


@contextmanager
def running(role: str, command: Sequence[str], environment: Mapping[str, str], cwd: Path, log: Path) -> Iterator[Child]:
    """Run a command for the length of the block, with its output added to `log`."""
    # Windows would look for it on the parent's PATH, and not on the child's.
    command = [shutil.which(command[0], path=environment.get("PATH")) or command[0], *command[1:]]
    with private_log(log).open("ab") as output:
        # In a session of its own, the reaper survives a signal to our process group and can clean up after it.
        reaper = subprocess.Popen(
            python_module("fedlnl.supervision.reaper", *command),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )
    try:
        yield Child(role, reaper.poll, log)
    finally:
        reaper.communicate(b"\n")  # a line ends it too, should a fork of ours still hold the pipe open


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for_port(port: int, process: Child) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        process.check()
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise FedLNLError(f"The SuperLink did not open its port within {_START_SECONDS} s. Is the machine overloaded?")
