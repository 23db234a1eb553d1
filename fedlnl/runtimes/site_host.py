"""The process that imports PyTorch once, and then forks a run's workers or Flower nodes."""

import gc
import json
import logging
import multiprocessing
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message

from client.app import build_client_app
from common.memory import keep_freed_memory
from fedlnl.runtimes.channel import Channel
from fedlnl.runtimes.flower_internals import FleetSession, new_context
from fedlnl.runtimes.node import answer, deliver, requests_from
from fedlnl.runtimes.stage import Stage

KEY_VARIABLE = "FEDLNL_WORKER_KEY"
FIRST_NODE_ID = 2  # 1 is the server's


def local_sites(stage: Stage, worker: int) -> Callable[[Message], Message]:
    """Return a function that answers for whichever of the stage's sites a message is addressed to."""
    app = build_client_app(lambda context: stage.site(context.node_id - FIRST_NODE_ID, worker))
    return lambda message: app(message, new_context(message.metadata.dst_node_id))


def serve_as_worker(folder: Path, address: str, worker: int) -> None:
    reply_to = local_sites(Stage(folder), worker)
    place, key = json.loads(address), bytes.fromhex(os.environ[KEY_VARIABLE])
    with (
        suppress(EOFError, ConnectionError),
        Channel(Client(place if isinstance(place, str) else tuple(place), authkey=key)) as channel,
    ):
        while True:
            channel.send(reply_to(channel.receive()))


def serve_as_node(folder: Path, address: str, number: int) -> None:
    site = Stage(folder).site(number, worker=number)
    app = build_client_app(lambda _: site)
    with FleetSession(f"http://{address}", ec.generate_private_key(ec.SECP256R1())) as session:
        session.register()
        session.activate(heartbeat_seconds=30)
        for request in requests_from(session):
            deliver(session, answer(app, request))


def start(role: str, folder: str, address: str, count: str) -> list[multiprocessing.Process]:
    logging.getLogger("fedlnl").addHandler(logging.StreamHandler())
    keep_freed_memory()
    gc.freeze()  # or each child's collector would touch, and so copy, every page of imported objects
    # Forking is safe because nothing here has started a thread or touched a GPU.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    serve = {"workers": serve_as_worker, "nodes": serve_as_node}[role]
    processes = [
        context.Process(target=serve, args=(Path(folder), address, number))  # type: ignore[attr-defined]
        for number in range(int(count))
    ]
    for process in processes:
        process.start()
    return processes


if __name__ == "__main__":
    for started in start(*sys.argv[1:]):
        started.join()
