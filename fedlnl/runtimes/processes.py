"""`runtime=processes`: a real SuperLink and one Flower node per site, on loopback."""

from fedlnl.runtimes.children import child_environment
from fedlnl.runtimes.hosting import hosting
from fedlnl.runtimes.stage import Stage
from fedlnl.runtimes.superlink import superlink
from server.loop import OnRound


def run_processes(stage: Stage, on_round: OnRound) -> None:
    with (
        superlink(stage, child_environment(stage.folder)) as link,
        hosting("nodes", stage, link.address, len(stage.site_names), {}) as nodes,
    ):
        link.train(on_round, others=[nodes])
