"""The Flower ServerApp: the same one in every runtime."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from common.files import lock_folder
from common.settings import Settings
from server.loop import OnRound, RoundLoop
from server.results import Metrics
from server.roster import Expected
from server.task import Task


class Observer:
    """Whoever started the server. It hears of the start and of each round, and is left with the summary."""

    summary: Metrics

    def __init__(self, on_round: OnRound) -> None:
        self.on_round = on_round


def build_server_app(
    settings: Settings, task: Task, out: Path, observer: Observer, expected: Expected | None = None
) -> ServerApp:
    """The app trains into the run folder `out`."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        # A server whose command was killed lives on for a moment, and must end before the next one starts.
        with lock_folder(out / "checkpoint"):
            observer.summary = RoundLoop(grid, settings, task, out, expected).run(observer.on_round)

    return app
