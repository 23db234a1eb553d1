"""The one round loop: it gathers the sites, plays a strategy's rounds, and saves after each."""

import itertools
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path

import torch
from flwr.app import RecordDict
from flwr.serverapp import Grid

from common.data.reading import Reading
from common.devices import seeded
from common.errors import InputError
from common.files import write_text
from common.models.architectures import OWN_ARCHITECTURES
from common.models.classifier import Classifier, starting_from
from common.models.last_layer import LastLayer, NoLastLayer
from common.models.saved_model import SavedModel
from common.protocol import messages
from common.protocol.messages import Job, Tensors, pack, to_record
from common.refit.result import Refit
from common.scores.card import positive_class
from common.seeds import derive_seed
from common.settings import Settings
from server.checkpoints import Checkpoint, CheckpointFolder
from server.delivery import Delivery, SiteScores, training_alone
from server.evaluation import Evaluator
from server.identity import RunIdentity
from server.link import Link
from server.matrix_file import write_matrix
from server.refit import RefitQuery
from server.results import Metrics, summarise
from server.reviews import review_warnings
from server.roster import Expected, Roster
from server.scaling import find_scaling
from server.send import Send, TooFewReplies
from server.strategies import STRATEGIES
from server.strategies.fedavg import Briefing, MethodState, Strategy
from server.task import Task
from server.verdict import EvidenceQuery, Verdict, enough_sites, label_warnings

logger = logging.getLogger("fedlnl.server")

OnRound = Callable[[Metrics], None]

_LONGEST_PAUSE_SECONDS = 60


def build_strategy(settings: Settings, task: Task) -> Strategy:
    briefing = Briefing(settings, task.classes, task.validation, task.known_transition, task.encoding)
    return STRATEGIES[settings.method.name](briefing)


class RoundLoop:
    def __init__(self, grid: Grid, settings: Settings, task: Task, out: Path, expected: Expected | None) -> None:
        """Gather the sites, and take up the run folder's checkpoint if it has one.

        With `expected`, the sites are real ones: they may come and go, and a round that falls short is repeated.
        """
        self._strategy = build_strategy(settings, task)
        if (networks := self._strategy.networks) > 1:
            settings = settings.model_copy(update={"model": settings.model.model_copy(update={"networks": networks})})
        self._settings, self._task, self._out = settings, task, out
        self._folder = CheckpointFolder(out / "checkpoint")
        self._roster = Roster(task, grid, expected)
        self._link = Link(grid, self._roster, Job.of(settings))
        # A plug-in's model may have no layer to refit, and must then learn its reviews in the rounds.
        has_layer = bool(task.encoding.backbone) or settings.model.name in OWN_ARCHITECTURES
        self._link.withholds_reviews = has_layer and not self._strategy.scores_unseen_rows
        self._restore()
        if self._checkpoint.rounds > settings.federation.rounds:
            raise InputError(
                f"{out} has already trained {self._checkpoint.rounds} rounds, more than federation.rounds="
                f"{settings.federation.rounds}. Ask for at least as many, or choose another --out."
            )
        self._identity = self._gather()
        self._link.job_id, self._link.scaling = self._identity.job_id, to_record(self._identity.scaling)
        self._evaluator = Evaluator(settings, task, self._identity.scaling, self._roster.members)
        self._strategy.validate = self._evaluator.validate
        self._strategy.validation_loss = self._evaluator.validation_loss
        self._strategy.weigh_evidence = self._weigh_evidence

    def run(self, on_round: OnRound) -> Metrics:
        """Return the summary."""
        history = self._checkpoint.history
        # From the checkpoint's history, so that a resume neither repeats nor loses a round.
        write_text(path := self._out / "metrics.jsonl", "".join(json.dumps(each) + "\n" for each in history))
        self._strategy.summary()
        if history:
            logger.info("Resuming after round %d", len(history))
        on_round(history[-1] if history else {"round": 0})
        for server_round in range(len(history) + 1, self._settings.federation.rounds + 1):
            metrics = self._play_until_answered(server_round) if self._roster.is_open else self._play(server_round, 0)
            self._checkpoint.history.append(metrics)
            if server_round == self._settings.federation.rounds:
                self._reach_verdict()
            self._folder.save(self._checkpoint)
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(metrics) + "\n")
            logger.info("Round %d: accuracy %s", server_round, metrics["accuracy"])
            on_round(metrics)
        return self._finish()

    def _restore(self) -> None:
        self._checkpoint = self._folder.load() or Checkpoint(self._new_state())
        self._strategy.attach(self._checkpoint.state, self._roster.members)
        self._strategy.label_verdict = Verdict.of(self._checkpoint.verdict) if self._checkpoint.verdict else None

    def _new_state(self) -> MethodState:
        settings, task, cpu = self._settings, self._task, torch.device("cpu")
        with seeded(derive_seed(settings.seed, "weights"), cpu):
            weights = Classifier(settings.model, task.encoding, len(task.classes), cpu, "fp32").weights()
            return MethodState(
                settings.federation.rounds, starting_from(weights, task.first_weights), self._strategy.initial_arrays()
            )

    def _gather(self) -> RunIdentity:
        roster, federation, path = self._roster, self._settings.federation, self._folder.identity_path
        identity = RunIdentity.load(path) if self._checkpoint.rounds else None
        roster.trusts_reviews = not identity or identity.trusts_reviews
        if not roster.is_open:
            roster.gather_all()
        if identity:
            identity.check(self._task, roster.members)
            roster.admit = identity.admit
        if roster.is_open and self._checkpoint.rounds < federation.rounds:
            roster.gather(federation.quorum, federation.join_timeout)
        if not identity:
            scaling = self._task.scaling or find_scaling(self._task.encoding, roster, self._send(0))
            identity = RunIdentity.create(path, self._task, roster.members, scaling)
        roster.admit = identity.admit
        return identity

    def _play_until_answered(self, server_round: int) -> Metrics:
        """Repeat a round until enough sites have answered. Each attempt starts from the checkpoint."""
        for attempt in itertools.count():
            self._roster.gather(self._settings.federation.quorum, patience=0)
            try:
                return self._play(server_round, attempt)
            except TooFewReplies as shortfall:
                logger.warning("%s It will be repeated.", shortfall)
            self._restore()
            time.sleep(min(2**attempt, _LONGEST_PAUSE_SECONDS))
        raise AssertionError

    def _play(self, server_round: int, attempt: int) -> Metrics:
        federation, link, strategy = self._settings.federation, self._link, self._strategy
        started, bytes_up, bytes_down = time.perf_counter(), link.bytes_up, link.bytes_down
        strategy.label_verdict, self._checkpoint.verdict, was_early = None, {}, not strategy.may_memorise()
        self._checkpoint.refit = {}
        strategy.state.extend_schedule(server_round, federation.rounds)
        send = Send(link, federation, server_round, self._checkpoint.accepted, attempt)
        trained = strategy.play_round(server_round, link.grid, send)
        send.check_quorum()
        if was_early and strategy.may_memorise():
            self._folder.save_early(strategy.model_weights())
        due = server_round % federation.evaluate_every == 0 or server_round == federation.rounds
        scores = self._score(server_round) if due else {"accuracy": None, "balanced_accuracy": None}
        return {
            "round": server_round,
            **scores,
            **trained,
            "seconds": round(time.perf_counter() - started, 4),
            "bytes_up": link.bytes_up - bytes_up,
            "bytes_down": link.bytes_down - bytes_down,
        }

    def _send(self, server_round: int) -> Send:
        return Send(self._link, self._settings.federation, server_round, self._checkpoint.accepted)

    def _score(self, server_round: int) -> Metrics:
        scores, self._checkpoint.confusion = self._evaluator.score(self._weights(), self._send(server_round))
        return scores

    def _weights(self) -> Tensors:
        """Return the method's model, with the refitted layer if there is one."""
        weights, refit = self._strategy.model_weights(), Refit.of(self._checkpoint.refit)
        return LastLayer.of(self._evaluator.classifier).written(weights, refit.layers[-1]) if refit else weights

    def _weigh_evidence(self) -> Verdict | None:
        strategy, sites = self._strategy, enough_sites(self._roster.members, self._settings.seed)
        send = self._send(self._checkpoint.rounds)
        query = EvidenceQuery(sites, len(self._task.classes), strategy.final_arrays(), send)
        return query.conclude(strategy.model_weights(), self._folder.load_early() if strategy.may_memorise() else {})

    def _reach_verdict(self) -> None:
        """A method may choose its model by the verdict on the labels, which is then scored again."""
        strategy, checkpoint, before = self._strategy, self._checkpoint, self._strategy.model_weights()
        strategy.label_verdict, checkpoint.refit = self._weigh_evidence(), {}
        checkpoint.verdict = strategy.label_verdict.tensors() if strategy.label_verdict else {}
        if not all(torch.equal(before[name], each) for name, each in strategy.model_weights().items()):
            checkpoint.history[-1] |= self._score(checkpoint.rounds)
        if any(member.trusted for member in self._roster.members.values()):
            self._refit()

    def _refit(self) -> None:
        members, checkpoint = self._roster.members, self._checkpoint
        reviewed = [member for _, member in sorted(members.items()) if member.trusted]
        try:
            layer = LastLayer.of(self._evaluator.classifier)
        except NoLastLayer:
            return
        sites = list(dict.fromkeys(reviewed + enough_sites(members, self._settings.seed)))
        query = RefitQuery(sites, layer, self._send(checkpoint.rounds))
        request = pack(weights=self._strategy.model_weights(), **self._for_judging())
        if refit := query.conclude(request, checkpoint.history[-1]["accuracy"]):
            checkpoint.refit = refit.tensors()
            checkpoint.history[-1] |= self._score(checkpoint.rounds)

    def _warnings(self) -> list[str]:
        strategy, members = self._strategy, self._roster.members.values()
        warnings, rows = strategy.warnings(), sum(member.all_rows for member in members)
        if verdict := strategy.label_verdict:
            warnings = warnings + label_warnings(verdict, self._task.classes, rows, strategy.transition() is not None)
        return warnings + review_warnings(
            members, Refit.of(self._checkpoint.refit), bool(self._settings.train.init_from)
        )

    def _finish(self) -> Metrics:
        if self._strategy.label_verdict is None:  # no site answered, or a resume has made an earlier round the last
            self._reach_verdict()
        settings, task, checkpoint, out = self._settings, self._task, self._checkpoint, self._out
        weights, transition = self._weights(), self._strategy.transition()
        parts = settings.model, task.classes, task.encoding, self._identity.scaling, weights, task.frozen_weights
        SavedModel(*parts, Reading.of(settings.data)).save(out / "model")
        if checkpoint.history[-1]["accuracy"] is None:  # a resume has made an unscored round the last
            checkpoint.history[-1] |= self._score(checkpoint.rounds)
        if transition is not None:
            write_matrix(out / "transition.csv", transition.numpy(), task.classes)
        positive = positive_class(checkpoint.confusion.sum(1))
        site_scores = SiteScores(len(task.classes), positive)
        request, send = self._final_request(weights, positive), self._send(checkpoint.rounds)
        delivery = Delivery(self._roster, request, site_scores, send, self._warnings)
        sites = delivery.to_whoever_comes(self._folder.served_path) if self._roster.is_open else delivery.to_members()
        card = self._evaluator.test_card(weights, positive) or site_scores.pooled()
        return summarise(settings, task, checkpoint, transition, sites, delivery.warnings, card)

    def _final_request(self, weights: Tensors, positive: int | None) -> RecordDict:
        settings, roster = self._settings, self._roster
        values = training_alone(settings, self._task, roster.members.values(), roster.is_open)
        values |= {} if positive is None else {"positive": positive}
        # A site that trains alone may start from a pretrained backbone, but not from what a federation has learned.
        first = self._task.first_weights if values["train_alone"] and not settings.train.init_from else {}
        groups = {messages.FIRST_WEIGHTS: first} | (
            {messages.REFIT: refit} if (refit := self._checkpoint.refit) else {}
        )
        return pack(values, weights=weights, **groups, **self._for_judging())

    def _for_judging(self) -> dict[str, Tensors]:
        """Return what a site needs beside the model to judge its labels."""
        groups = {messages.ARRAYS: self._strategy.final_arrays()}
        if verdict := self._strategy.label_verdict:
            early = self._folder.load_early() if verdict.by_early_model else {}
            groups |= {messages.VERDICT: verdict.for_sites(), messages.EARLY_WEIGHTS: early}
        return groups
