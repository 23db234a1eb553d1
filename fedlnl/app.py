"""The two components that `flwr run` loads.

`fedlnl train` submits them with the run config `stage`, the folder that it has prepared. Under a plain `flwr run`
there is none, and each side builds the scenario from `overrides`, with one site for each node.
"""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from client.app import build_client_app
from client.site import Site
from common.memory import keep_freed_memory
from fedlnl.runtimes import flwr_run
from fedlnl.runtimes.events import reporting
from fedlnl.runtimes.packing import PackedGrid
from fedlnl.runtimes.stage import open_stage
from server.app import build_server_app


def _find_site(context: Context) -> Site:
    keep_freed_memory()
    if "stage" in context.run_config:
        return open_stage(Path(str(context.run_config["stage"]))).site(int(context.node_config["partition-id"]))
    return flwr_run.find_site(context)


server_app = ServerApp()
client_app = build_client_app(_find_site)
client_app.query(flwr_run.NODE_COUNT)(flwr_run.tell_node_count)


@server_app.main()
def _serve(grid: Grid, context: Context) -> None:
    if "stage" not in context.run_config:
        flwr_run.serve(grid, context)
        return
    stage = open_stage(Path(str(context.run_config["stage"])))
    if stage.settings.runtime.name == "processes":
        grid = PackedGrid(grid)
    with reporting(stage.folder / "events.jsonl") as on_round:
        build_server_app(stage.settings, stage.task(), stage.out, on_round)(grid, context)
