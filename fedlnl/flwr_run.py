"""A plain `flwr run`, on a SuperLink and nodes that the user started."""

import shlex
import time
from functools import lru_cache
from pathlib import Path

from flwr.app import Context, Message
from flwr.serverapp import Grid

from client.site import Site, build_site
from common.errors import FedLNLError
from common.protocol.messages import pack, values_in
from common.settings import Settings
from fedlnl.config.complete import complete_settings
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.datasets.scenario import Federation
from fedlnl.preparation import prepare
from fedlnl.reports.closing import closing_summary
from fedlnl.run_folder import default_folder
from fedlnl.training import run_training

NODE_COUNT = "node_count"
_NODE_CONFIG = "Start each of N nodes with --node-config 'partition-id=I num-partitions=N', where I runs from 0."


def serve(grid: Grid, context: Context) -> None:
    settings = _settings(str(context.run_config["overrides"]), _ask_node_count(grid))
    out = Path(str(context.run_config["out"]) or default_folder(settings)).absolute()
    run = run_training(settings, out, True, lambda workspace, observer: workspace.server_app(observer)(grid, context))
    print(closing_summary(run.summary, run.folder))


def tell_node_count(message: Message, context: Context) -> Message:
    configured = {"partition-id", "num-partitions"} <= context.node_config.keys()
    return Message(pack({"nodes": int(context.node_config["num-partitions"]) if configured else 0}), reply_to=message)


def find_site(context: Context) -> Site:
    """Build the scenario here too, from the same seed, so that nodes need share no files with the server."""
    settings, scenario, out = _scenario(
        str(context.run_config["overrides"]), int(context.node_config["num-partitions"]), str(context.run_config["out"])
    )
    task, name = scenario.task, scenario.task.sites[int(context.node_config["partition-id"])]
    return build_site(name, scenario.sites[name], task.classes, task.encoding, settings, out, threads=1)


def _ask_node_count(grid: Grid) -> int:
    """Ask the first node, because the others may still be on their way."""
    while not (nodes := list(grid.get_node_ids())):
        print("Waiting for a node to connect")
        time.sleep(2)
    (reply,) = grid.send_and_receive([Message(pack(), nodes[0], f"query.{NODE_COUNT}")])
    if reply.has_error():
        raise FedLNLError(f"A node cannot run fedlnl: {reply.error.reason}. Install it beside every node.")
    if not (nodes_expected := values_in(reply.content)["nodes"]):
        raise FedLNLError(f"A node does not know which site it is. {_NODE_CONFIG}")
    return int(nodes_expected)


def _settings(overrides: str, nodes: int) -> Settings:
    return complete_settings(resolve_settings(from_words([*shlex.split(overrides), f"partition.sites={nodes}"])))


@lru_cache(maxsize=1)
def _scenario(overrides: str, nodes: int, out: str) -> tuple[Settings, Federation, Path]:
    settings = _settings(overrides, nodes)
    folder = Path(out or default_folder(settings))
    return settings, prepare(settings, folder), folder
