"""The one round loop: it gathers the sites, plays a strategy's rounds, and saves after each."""

import logging
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from flwr.app import Message
from flwr.serverapp import Grid

from common import messages
from common.classifier import Classifier
from common.data.matrix import write_matrix
from common.devices import seeded
from common.errors import FedLNLError, InputError, listing
from common.files import write_json
from common.messages import Job
from common.saved_model import SavedModel
from common.seeds import derive_seed
from common.settings import Settings
from server.checkpoints import Checkpoint, CheckpointFolder, Origin
from server.evaluation import Evaluator
from server.finish import finish_sites
from server.forms import ReplyForm
from server.link import Link, Replies
from server.results import Metrics, MetricsFile, summarise
from server.roster import Roster
from server.strategies import STRATEGIES
from server.strategies.fedavg import Briefing, MethodState, Strategy
from server.task import Task
from server.transport import Transport

logger = logging.getLogger("fedlnl.server")

OnRound = Callable[[Metrics], None]


class TooFewReplies(FedLNLError):
    """A round fell short of `federation.min_replies`."""


def build_strategy(settings: Settings, task: Task) -> Strategy:
    return STRATEGIES[settings.method.name](Briefing(settings, task.classes, task.validation, task.known_transition))


class RoundLoop:
    def __init__(self, grid: Grid, settings: Settings, task: Task, out: Path) -> None:
        """Gather the sites, and take up the run folder's checkpoint if it has one."""
        self._settings, self._task, self._out = settings, task, out
        self._strategy = build_strategy(settings, task)
        self._folder = CheckpointFolder(out / "checkpoint")
        self._transport = Transport(grid)
        self._roster = Roster(task, self._transport)
        restored = self._folder.load()
        if restored and restored.rounds > settings.federation.rounds:
            raise InputError(
                f"{out} has already trained {restored.rounds} rounds, more than federation.rounds="
                f"{settings.federation.rounds}. Ask for at least as many, or choose another --out."
            )
        self._roster.gather()
        self._origin = self._check_origin() if restored else self._new_origin()
        self._checkpoint = restored or Checkpoint(self._new_state())
        self._strategy.attach(self._checkpoint.state, self._roster.members)
        self._link = Link(self._transport, self._roster, self._origin.job_id, Job.of(settings), self._origin.scaling)
        self._evaluator = Evaluator(settings, task, self._origin.scaling, self._roster.members)

    def run(self, on_round: OnRound) -> None:
        history = self._checkpoint.history
        metrics_file = MetricsFile(self._out / "metrics.jsonl", history)
        self._strategy.summary()
        if history:
            logger.info("Resuming after round %d", len(history))
        on_round(history[-1] if history else {"round": 0})
        for server_round in range(len(history) + 1, self._settings.federation.rounds + 1):
            history.append(self._play(server_round))
            self._folder.save(self._checkpoint)
            metrics_file.append(history[-1])
            logger.info("Round %d: accuracy %s", server_round, history[-1]["accuracy"])
            on_round(history[-1])
        self._finish()

    def _fingerprints(self) -> dict[str, str]:
        fingerprints = {f"the data of {name}": member.fingerprint for name, member in self._roster.members.items()}
        fingerprints["the class list"] = messages.hash_classes(self._task.classes)
        fingerprints["the columns, image size or backbone"] = self._task.encoding.digest()
        return dict(sorted((fingerprints | self._task.fingerprints).items()))

    def _new_origin(self) -> Origin:
        origin = Origin(uuid.uuid4().hex, self._fingerprints(), self._task.scaling or self._roster.moments.scaling())
        origin.save(self._folder.origin_path)
        return origin

    def _check_origin(self) -> Origin:
        origin = Origin.load(self._folder.origin_path)
        if changed := [name for name, now in self._fingerprints().items() if origin.fingerprints.get(name) != now]:
            raise InputError(
                f"{self._out} was trained on other data. Changed since: {listing(changed)}. "
                "Restore the data, or choose another --out."
            )
        return origin

    def _new_state(self) -> MethodState:
        settings, cpu = self._settings, torch.device("cpu")
        with seeded(derive_seed(settings.seed, "weights"), cpu):
            weights = Classifier(settings.model, self._task.encoding, len(self._task.classes), cpu, "fp32").weights()
            weights |= self._task.first_weights
            return MethodState(settings.federation.rounds, weights, self._strategy.initial_arrays())

    def _play(self, server_round: int) -> Metrics:
        federation, transport, accepted = self._settings.federation, self._transport, self._checkpoint.accepted
        started, bytes_up, bytes_down = time.perf_counter(), transport.bytes_up, transport.bytes_down
        step = 0

        def send(requests: Sequence[Message], form: ReplyForm) -> dict[str, Message]:
            nonlocal step
            step += 1
            replies = self._link.exchange(requests, form, (server_round, 0, step), accepted, federation.round_timeout)
            needed = min(len(requests), federation.quorum(len(self._task.sites)))
            if len(replies.good) < needed:
                raise TooFewReplies(_shortfall(server_round, replies, needed))
            accepted.update(dict.fromkeys(replies.good, (server_round, step)))
            return replies.good

        trained = self._strategy.play_round(server_round, transport.grid, send)
        return {
            "round": server_round,
            **self._evaluator.scores(
                self._strategy.state.weights, partial(self._ask, server_round, federation.round_timeout)
            ),
            **trained,
            "seconds": round(time.perf_counter() - started, 4),
            "bytes_up": transport.bytes_up - bytes_up,
            "bytes_down": transport.bytes_down - bytes_down,
        }

    def _ask(
        self, server_round: int, timeout: float | None, requests: Sequence[Message], form: ReplyForm
    ) -> dict[str, Message]:
        """Exchange messages that change no state, and that need no quorum."""
        return self._link.exchange(requests, form, (server_round, 0, 0), self._checkpoint.accepted, timeout).good

    def _finish(self) -> None:
        settings, task, weights = self._settings, self._task, self._strategy.state.weights
        model = SavedModel(
            settings.model,
            task.classes,
            task.encoding,
            self._origin.scaling,
            weights,
            task.frozen_weights,
            settings.data.id,
        )
        model.save(self._out / "model")
        transition = self._strategy.transition()
        if transition is not None:
            write_matrix(self._out / "transition.csv", transition.numpy(), task.classes)
        ask = partial(self._ask, self._checkpoint.rounds, settings.federation.finish_timeout)
        confusion = self._evaluator.confusion(weights, ask)
        sites = finish_sites(self._roster.members, weights, transition, ask)
        summary = summarise(settings, task, self._checkpoint.history, confusion, transition, sites)
        write_json(self._out / "summary.json", summary)


def _shortfall(server_round: int, replies: Replies, needed: int) -> str:
    site, fault = next(iter(replies.faults.items()))
    diverged = "NaN" in fault or "values outside" in fault
    sentences = [
        f"Round {server_round} has too few good replies: {len(replies.good)}, and federation.min_replies is {needed}.",
        f"{site} was left out: {fault}.",
        "If training diverged, lower train.lr." if diverged else "Fix the cause, and run the same command again.",
        f"The checkpoint of round {server_round - 1} is intact." if server_round > 1 else "",
    ]
    return " ".join(sentences).strip()
