"""A real deployment on loopback: the commands as processes, and a relay that stands for the network between them."""

import os
import socket
import socketserver
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress

from support import FEDLNL, draft, metrics, people, train_sites, wait_until, write_table

from fedlnl.deploy.provision import provision
from fedlnl.supervision.children import free_port
from fedlnl.transport.address import Address

EXACT = ("threads=1", "device=cpu")


class Process:
    def __init__(self, words, log, patch="", env=None, typed=""):
        """`patch` is Python code that runs before the command, to make a site misbehave."""
        start = [sys.executable, "-c", f"{textwrap.dedent(patch)}\nfrom fedlnl.cli.main import main\nmain()"]
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self._log = log
        with log.open("wb") as file:
            arguments = [*(start if patch else [FEDLNL]), *map(str, words)]
            self.popen = subprocess.Popen(
                arguments,
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=environment | (env or {}),
            )
        with self.popen.stdin as keyboard:
            keyboard.write(typed.encode())

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text, seconds=90):
        with suppress(AssertionError):
            wait_until(lambda: text in self.output or self.popen.poll() is not None, seconds)
        assert text in self.output, self.output

    def exits(self, code=0, seconds=180):
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(seconds)
        assert self.popen.returncode == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Deployment:
    def __init__(self, folder, names=("north", "south"), relayed=False, method="fedlnl_plus", rows=90, config=None):
        """With `config`, the folder already holds a table for each site."""
        self.folder, self.bundles, self.run, self.port = folder, folder / "bundles", folder / "run", free_port()
        self.relay = Relay(self.port) if relayed else None
        self._processes = []
        self.data, self.config = {name: folder / f"{name}.csv" for name in names}, config
        if not config:
            for seed, name in enumerate(names):
                write_table(self.data[name], people(rows + 30 * seed, seed, 0.2, f"secret-{name}-")[0])
            self.config = draft(folder, *self.data.values(), label="status", id="record")
            self.config.write_text(self.config.read_text().replace("method: auto", f"method: {method}"))
        self.address = Address("127.0.0.1", self.relay.port if relayed else self.port)
        provision(self.config, self.address, names, self.bundles, None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
        if self.relay:
            self.relay.close()

    def start(self, *words, **options):
        self._processes.append(Process(words, self.folder / f"{len(self._processes)}-{words[0]}.log", **options))
        return self._processes[-1]

    def server(self, *words, out=None, **options):
        where = "--listen", f"127.0.0.1:{self.port}", "--out", out or self.run
        return self.start("server", self.bundles / "server", *EXACT, "precision=fp32", *words, *where, **options)

    def site(self, name, *words, **options):
        where = "--data", self.data[name], "--out", self.folder / name
        return self.start("site", self.bundles / name, *EXACT, *words, *where, **options)

    def reaches(self, rounds):
        with suppress(AssertionError):
            wait_until(lambda: len(metrics(self.run)) >= rounds, 120)
        assert len(metrics(self.run)) >= rounds, "\n".join(process.output for process in self._processes)

    def rehearsal(self, *words):
        return train_sites(self.config, self.folder / "rehearsal", *words).folder


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to one loopback port, also when they come as a proxy's CONNECT."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.target, self.port, self.tunnels = target, self.server_address[1], 0
        self.cuts, self.is_cut, self.bytes_a_second = 0, False, None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self):
        """Swallow everything, as a dead link does. Connections that met the cut stay dead."""
        self.cuts, self.is_cut = self.cuts + 1, True

    def heal(self):
        self.is_cut = False

    def close(self):
        self.shutdown()
        self.server_close()


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        self._cuts = None if self.server.is_cut else self.server.cuts
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as target:
            if self.request.recv(7, socket.MSG_PEEK) == b"CONNECT":
                self.request.recv(65536)
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                self.server.tunnels += 1
            threading.Thread(target=self._copy, args=(target, self.request), daemon=True).start()
            self._copy(self.request, target)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(4096):
                if self._cuts == self.server.cuts:
                    sink.sendall(data)
                if self.server.bytes_a_second:
                    time.sleep(len(data) / self.server.bytes_a_second)
            if self._cuts == self.server.cuts:
                sink.shutdown(socket.SHUT_RDWR)
