"""Where the server and the sites run. Every runtime carries the same two Flower apps and the same messages."""

from collections.abc import Callable

from fedlnl.runtimes.local import run_local
from fedlnl.runtimes.processes import run_processes
from fedlnl.runtimes.simulation import run_simulation
from fedlnl.workspace import Workspace
from server.app import Observer

Runtime = Callable[[Workspace, Observer], None]
RUNTIMES: dict[str, Runtime] = {"local": run_local, "simulation": run_simulation, "processes": run_processes}
