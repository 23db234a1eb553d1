"""The Flower ServerApp: the same one in every runtime."""

from pathlib import Path

from filelock import FileLock
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from common.settings import Settings
from server.loop import OnRound, RoundLoop
from server.roster import Expected
from server.task import Task


def build_server_app(
    settings: Settings, task: Task, out: Path, on_round: OnRound, expected: Expected | None = None
) -> ServerApp:
    """The app trains into the run folder `out`, and calls `on_round` at the start and after each round."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        # A server whose command was killed lives on for a moment, and must not meet its successor.
        with FileLock(out / "checkpoint" / ".lock"):
            RoundLoop(grid, settings, task, out, expected).run(on_round)

    return app
