"""Flower's own commands: a SuperLink on a free loopback port, and the job that is submitted to it."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import tomli_w

from common.errors import FedLNLError
from common.files import write_text
from common.protocol.messages import PACKAGE_VERSION
from fedlnl.supervision.children import Child, running
from fedlnl.supervision.events import Follower
from server.app import Observer

_CONNECTION = "fedlnl"
_START_SECONDS = 120
_STATUS_SECONDS = 15


class SimulationLink:
    def __init__(self, folder: Path, log: Path, environment: dict[str, str], port: int, process: Child) -> None:
        self.address = f"127.0.0.1:{port}"
        self._folder, self._log, self._environment, self._process = folder, log, environment, process
        connections = {"superlink": {"default": _CONNECTION, _CONNECTION: {"address": self.address, "insecure": True}}}
        write_text(Path(environment["FLWR_HOME"]) / "config.toml", tomli_w.dumps(connections))

    def train(self, observer: Observer, *options: str) -> None:
        """Submit the workspace's job and follow it to its end."""
        follower = Follower(self._folder / "events.jsonl", observer)
        run_id = self._flwr("run", str(self._write_app()), _CONNECTION, *options)["run-id"]
        next_status = time.monotonic() + _STATUS_SECONDS
        while True:
            gone = follower.server_pid is not None and not _is_alive(follower.server_pid)
            if follower.server_pid is None and time.monotonic() > next_status:
                gone = self._flwr("list", _CONNECTION, "--run-id", run_id)["runs"][0]["status"].startswith("finished")
                next_status = time.monotonic() + _STATUS_SECONDS
            follower.catch_up()
            if follower.finished:
                return
            if gone:
                self._save_flower_log(run_id)
                raise FedLNLError(f"The server stopped unexpectedly. See {self._log}.")
            self._process.check()
            time.sleep(0.1)

    def _write_app(self) -> Path:
        """Write a Flower app that holds no code: it only names the installed components and the workspace."""
        app = {
            "publisher": "fedlnl",
            "components": {"serverapp": "fedlnl.app:server_app", "clientapp": "fedlnl.app:client_app"},
            "config": {"workspace": str(self._folder)},
        }
        project = {"name": "fedlnl", "version": PACKAGE_VERSION, "description": "fedlnl", "license": "Apache-2.0"}
        folder = self._folder / "app"
        write_text(folder / "pyproject.toml", tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}}))
        return folder

    def _command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["flwr", *arguments],
            env=self._environment,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_START_SECONDS,
        )

    def _flwr(self, *arguments: str) -> dict[str, Any]:
        done = self._command(*arguments, "--format", "json")
        try:
            answer: dict[str, Any] = json.loads(done.stdout)
        except json.JSONDecodeError:
            answer = {"error-message": done.stdout + done.stderr}
        if not answer.get("success"):
            raise FedLNLError(f"`flwr {arguments[0]}` failed: {answer.get('error-message')}")
        return answer

    def _save_flower_log(self, run_id: str) -> None:
        with self._log.open("a", encoding="utf-8") as log:
            log.write(self._command("log", run_id, _CONNECTION, "--show").stdout)


@contextmanager
def simulating(folder: Path, log: Path, environment: dict[str, str]) -> Iterator[SimulationLink]:
    port = free_port()
    command = ["flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", str(port), "--simulation"]
    # At Flower's own level, the log would gain a line for every poll of every node.
    quiet = environment | {"FLWR_LOG_LEVEL": "WARNING"}
    with running("The SuperLink", command, quiet, folder, log) as process:
        wait_for_port(port, process)
        yield SimulationLink(folder, log, environment, port, process)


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


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
