"""The two components that `flwr run` loads.

`runtime=simulation` submits them with the run config `workspace`, the folder that it has prepared. Under a plain
`flwr run` there is none, and each side builds the scenario from `overrides`, with one site for each node.
"""

from functools import lru_cache
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from client.app import build_client_app
from client.site import Site
from fedlnl import flwr_run
from fedlnl.supervision.events import reporting
from fedlnl.supervision.malloc import keep_freed_memory
from fedlnl.workspace import Workspace

_workspace = lru_cache(maxsize=1)(Workspace)  # a process serves one run, and is asked with every message


def _find_site(context: Context) -> Site:
    keep_freed_memory()
    if "workspace" in context.run_config:
        return _workspace(Path(str(context.run_config["workspace"]))).site(int(context.node_config["partition-id"]))
    return flwr_run.find_site(context)


server_app = ServerApp()
client_app = build_client_app(_find_site)
client_app.query(flwr_run.NODE_COUNT)(flwr_run.tell_node_count)


@server_app.main()
def _serve(grid: Grid, context: Context) -> None:
    if "workspace" not in context.run_config:
        flwr_run.serve(grid, context)
        return
    workspace = _workspace(Path(str(context.run_config["workspace"])))
    with reporting(workspace.folder / "events.jsonl") as observer:
        workspace.server_app(observer)(grid, context)
