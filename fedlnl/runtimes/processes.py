"""`runtime=processes`: a real SuperLink and one Flower node per site, on loopback."""

from fedlnl.runtimes.children import child_environment, python_module, running
from fedlnl.runtimes.stage import Stage
from fedlnl.runtimes.superlink import superlink
from server.loop import OnRound


def run_processes(stage: Stage, on_round: OnRound) -> None:
    environment = child_environment(stage.folder)
    with superlink(stage, environment) as link:
        command = python_module("fedlnl.runtimes.site_host", "nodes", stage.folder, link.address, len(stage.site_names))
        with running("The sites' nodes", command, environment, stage.folder, stage.out / "runtime.log") as nodes:
            link.train(on_round, others=[nodes])
