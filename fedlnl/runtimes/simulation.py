"""`runtime=simulation`: Flower's simulation engine, on Ray."""

import math
import site
import socket
from pathlib import Path

import tomli_w

from common.errors import FedLNLError
from common.files import write_text
from common.protocol.messages import PACKAGE_VERSION
from fedlnl.supervision.children import child_environment, free_port, running, socket_folder, wait_for_port
from fedlnl.supervision.events import Follower
from fedlnl.transport.address import Address
from fedlnl.workspace import Workspace
from server.app import Observer


def run_simulation(workspace: Workspace, observer: Observer) -> None:
    address = workspace.settings.runtime.address
    with socket_folder() as scratch:
        environment = ray_environment(child_environment(workspace.folder), workspace.folder / "home")
        environment |= only_the_named_gpu(workspace.named_gpu, environment)
        if address:
            _check_cluster(address)
            del environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # the cluster must reach this machine
        environment |= {"RAY_ADDRESS": address} if address else {"RAY_TMPDIR": scratch}
        _submit(workspace, environment, observer)


def only_the_named_gpu(index: int | None, environment: dict[str, str]) -> dict[str, str]:
    """Ray shows each site one card, as its first. So the others are hidden from Ray, and sites take what they get."""
    if index is None:
        return {}
    visible = environment.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[index].strip() if visible else str(index)}


def _submit(workspace: Workspace, environment: dict[str, str], observer: Observer) -> None:
    """Start a SuperLink on a free loopback port, hand it the job with `flwr run`, and follow that to its end."""
    folder, port, follower = workspace.folder, free_port(), Follower(workspace.folder / "events.jsonl", observer)
    connection = {"default": "here", "here": {"address": f"127.0.0.1:{port}", "insecure": True}}
    write_text(Path(environment["FLWR_HOME"], "config.toml"), tomli_w.dumps({"superlink": connection}))
    # The app holds no code. It only names the installed components and the workspace.
    components = {"serverapp": "fedlnl.app:server_app", "clientapp": "fedlnl.app:client_app"}
    app = {"publisher": "fedlnl", "components": components, "config": {"workspace": str(folder)}}
    project = {"name": "fedlnl", "version": PACKAGE_VERSION, "description": "fedlnl", "license": "Apache-2.0"}
    write_text(folder / "app/pyproject.toml", tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}}))
    start = ["flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", str(port), "--simulation"]
    nodes = " ".join(f"{key}={value}" for key, value in federation_config(workspace).items())
    run = ["flwr", "run", "app", "here", "--stream", "--federation-config", nodes]
    # At Flower's own level, the log would gain a line for every poll of every node.
    with running("The SuperLink", start, environment | {"FLWR_LOG_LEVEL": "WARNING"}, folder, workspace.log) as link:
        wait_for_port(port, link)
        with running("The server", run, environment, folder, workspace.log) as job:
            follower.follow(link, job)


def federation_config(workspace: Workspace) -> dict[str, float]:
    """Say what each site takes. On a cluster, Flower starts as many sites side by side as then fit."""
    runtime, resources, workers = workspace.settings.runtime, workspace.resources, max(1, workspace.resources.workers)
    share = runtime.gpus_per_site
    if share == "auto":
        share = 1 / math.ceil(workers / resources.gpus) if resources.gpus else 0.0
    config = {"num-supernodes": len(workspace.site_names), "client-resources-num-gpus": float(share)}
    if runtime.address:
        return config | {"client-resources-num-cpus": resources.threads}
    # Here Ray's "CPUs" are only slots: one for each worker, which then sets its own number of threads.
    return config | {
        "client-resources-num-cpus": 1,
        "init-args-num-cpus": workers,
        "init-args-num-gpus": resources.gpus,
    }


def _check_cluster(text: str) -> None:
    """Ray itself would retry for many minutes."""
    if text == "auto":
        return
    address = Address.parse(text)
    try:
        socket.create_connection((address.host, address.port), timeout=10).close()
    except OSError as error:
        raise FedLNLError(
            f"No Ray cluster answers at {text}: {error}. Give the address that `ray start --head` printed."
        ) from None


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
