"""`runtime=simulation`: Flower's simulation engine, on Ray."""

import site
import tempfile
from pathlib import Path

from common.files import write_text
from fedlnl.runtimes.children import child_environment
from fedlnl.runtimes.stage import Stage
from fedlnl.runtimes.superlink import superlink
from server.loop import OnRound


def run_simulation(stage: Stage, on_round: OnRound) -> None:
    workers, gpus = max(1, stage.resources.workers), stage.resources.gpus
    # Ray's "CPUs" are only slots: one for each worker, which then sets its own number of threads.
    federation = {
        "num-supernodes": len(stage.site_names),
        "init-args-num-cpus": workers,
        "init-args-num-gpus": gpus,
        "client-resources-num-cpus": 1,
        "client-resources-num-gpus": 1 / -(-workers // gpus) if gpus else 0.0,
    }
    # Ray's sockets need a short path, which the run folder may not have.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
        environment = ray_environment(child_environment(stage.folder), stage.folder / "home") | {"RAY_TMPDIR": scratch}
        with superlink(stage, environment, "--simulation") as link:
            settings = " ".join(f"{key}={value}" for key, value in federation.items())
            link.train(on_round, options=["--federation-config", settings])


def ray_environment(environment: dict[str, str], home: Path) -> dict[str, str]:
    """Keep Ray on loopback, and away from the clouds' metadata addresses.

    Ray has no switch for that probe, and skips it only if the home folder holds a cluster config. So it gets a home.
    """
    write_text(home / "ray_bootstrap_config.yaml", "{}\n")
    return {
        "PYTHONUSERBASE": site.getuserbase(),  # or packages installed with --user would move with the home
        **{name: value for name, value in environment.items() if name != "RAY_ADDRESS"},
        "HOME": str(home),
        "USERPROFILE": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
