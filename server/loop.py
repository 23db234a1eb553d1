"""The one round loop: it gathers the sites, plays a strategy's rounds, and saves after each."""

import itertools
import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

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
from server.cohort_send import CohortSend
from server.delivery import Delivery, SiteScores, closing_totals, training_alone
from server.evaluation import Evaluator
from server.identity import RunIdentity
from server.joining import Joining
from server.link import Link
from server.matrix_file import write_matrix
from server.recorder import RoundRecorder
from server.refit import RefitQuery
from server.results import Metrics, model_card, summarise
from server.reviews import review_warnings
from server.roster import Expected, Roster
from server.send import TRIES_OF_A_DIVERGED_ROUND, Send, TooFewReplies, has_diverged, pause_after
from server.strategies import PRIVATE_STRATEGIES, STRATEGIES
from server.strategies.fedavg import Briefing, MethodState, Strategy
from server.task import Task
from server.verdict import EvidenceQuery, Verdict, enough_sites, label_warnings

logger = logging.getLogger("fedlnl.server")

OnRound = Callable[[Metrics], None]


def build_strategy(settings: Settings, task: Task) -> Strategy:
    briefing = Briefing(settings, task.classes, task.validation, task.known_transition, task.encoding)
    return (PRIVATE_STRATEGIES if settings.privacy.epsilon else STRATEGIES)[settings.method.name](briefing)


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
        self._restore()
        self._link = Link(grid, self._roster, Job.of(settings, self._checked_rounds()))
        # A plug-in's model may have no layer to refit, and must then learn its reviews in the rounds.
        has_layer = bool(task.encoding.backbone) or settings.model.name in OWN_ARCHITECTURES
        self._link.withholds_reviews = has_layer and not self._strategy.scores_unseen_rows
        self._identity = self._join()
        self._link.scaling, self._strategy.cohort = to_record(self._identity.scaling), self._roster.cohort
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
        with RoundRecorder(self._folder, path) as recorder:
            for server_round in range(len(history) + 1, self._settings.federation.rounds + 1):
                may_fall_short = self._roster.is_open and not self._roster.cohort  # a cohort is waited for
                metrics = self._play_until_answered(server_round) if may_fall_short else self._play(server_round, 0)
                self._checkpoint.history.append(metrics)
                if server_round == self._settings.federation.rounds:
                    self._reach_verdict()
                # A site that keeps anything goes on from this round, so the checkpoint must be there first.
                is_awaited = (
                    server_round == 1 or self._roster.is_open or self._roster.cohort or self._checkpoint.accepted
                )
                recorder.record(self._checkpoint, wait=bool(is_awaited))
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

    def _checked_rounds(self) -> int:
        """Return the rounds that the sites are told. Under ε, they set each round's part of the budget."""
        rounds, done, planned = (
            self._settings.federation.rounds,
            self._checkpoint.rounds,
            self._checkpoint.state.planned_rounds,
        )
        if done > rounds:
            raise InputError(
                f"{self._out} has already trained {done} rounds, more than federation.rounds={rounds}. Ask for at "
                "least as many, or choose another --out."
            )
        if not self._settings.privacy.epsilon:
            return rounds
        if rounds > (planned := self._strategy.rounds_needed or planned):
            raise InputError(
                f"{self._out} spends its privacy.epsilon on {planned} rounds, so it cannot be extended. Ask for no "
                "more. A new run, with another --out, spends as much again."
            )
        return planned

    def _join(self) -> RunIdentity:
        roster, path = self._roster, self._folder.identity_path
        joining = Joining(self._settings, self._task, self._link, lambda: self._send(0))
        identity = RunIdentity.load(path) if self._folder.exists() else None
        joining.gather(identity, self._checkpoint.rounds < self._settings.federation.rounds)
        if not identity:
            identity = RunIdentity.begin(path, self._link.job_id, self._task, roster.members, roster.cohort)
            if self._settings.privacy.epsilon:  # from here on, starting afresh would spend ε again
                identity.save()
                self._folder.save(self._checkpoint)
        if not identity.scaling:
            roster.admit = identity.admit
            (identity := joining.settle(identity)).save()
        roster.admit = identity.admit
        return identity

    def _play_until_answered(self, server_round: int) -> Metrics:
        """Repeat a round until enough sites have answered. Each attempt starts from the checkpoint."""
        roster, diverged = self._roster, 0
        self._strategy.failures = failures = Counter[str]()
        for attempt in itertools.count():
            roster.gather(self._settings.federation.quorum, patience=0)
            try:
                return self._play(server_round, attempt)
            except TooFewReplies as shortfall:
                failures.update(shortfall.faults.keys())
                may_improve = shortfall.good and len(roster.members) < len(roster.expected())
                diverged += all(map(has_diverged, shortfall.faults.values())) and not may_improve
                if diverged == TRIES_OF_A_DIVERGED_ROUND:
                    raise
                logger.warning("%s It will be repeated.", shortfall)
            self._restore()
            time.sleep(pause_after(attempt))
        raise AssertionError

    def _play(self, server_round: int, attempt: int) -> Metrics:
        federation, link, strategy = self._settings.federation, self._link, self._strategy
        started, bytes_up, bytes_down = time.perf_counter(), link.bytes_up, link.bytes_down
        strategy.label_verdict, self._checkpoint.verdict, was_early = None, {}, not strategy.may_memorise()
        self._checkpoint.refit, self._checkpoint.closing, self._checkpoint.date = {}, {}, _today()
        strategy.state.extend_schedule(server_round, federation.rounds)
        send = self._send(server_round, attempt)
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

    def _send(self, server_round: int, attempt: int | None = None) -> Send:
        self._link.lost_state, kind = self._checkpoint.lost_state, CohortSend if self._roster.cohort else Send
        return kind(self._link, self._settings.federation, server_round, self._checkpoint.accepted, attempt)

    def _score(self, server_round: int) -> Metrics:
        scores, self._checkpoint.confusion = self._evaluator.score(self._weights(), self._send(server_round))
        return scores

    def _weights(self) -> Tensors:
        """Return the method's model, with the refitted layer if there is one."""
        weights, refit = self._strategy.model_weights(), Refit.of(self._checkpoint.refit)
        return LastLayer.of(self._evaluator.classifier).written(weights, refit.layers[-1]) if refit else weights

    def _weigh_evidence(self) -> Verdict | None:
        strategy, send = self._strategy, self._send(self._checkpoint.rounds)
        query = EvidenceQuery(self._enough_sites(), len(self._task.classes), strategy.final_arrays(), send)
        return query.conclude(strategy.model_weights(), self._folder.load_early() if strategy.may_memorise() else {})

    def _enough_sites(self) -> list[str]:
        roster = self._roster
        return list(roster.cohort.sites) if roster.cohort else enough_sites(roster.members, self._settings.seed)

    def _reach_verdict(self) -> None:
        """A method may choose its model by the verdict on the labels, which is then scored again.

        Under ε there is none, and no refit: each site judges its labels alone.
        """
        if self._settings.privacy.epsilon:
            return
        strategy, checkpoint, before = self._strategy, self._checkpoint, self._strategy.model_weights()
        strategy.label_verdict, checkpoint.refit = self._weigh_evidence(), {}
        checkpoint.verdict = strategy.label_verdict.tensors() if strategy.label_verdict else {}
        if not all(torch.equal(before[name], each) for name, each in strategy.model_weights().items()):
            checkpoint.history[-1] |= self._score(checkpoint.rounds)
        cohort, members = self._roster.cohort, self._roster.members
        if reviewed := [name for name, member in sorted(members.items()) if (cohort or member).trusted]:
            self._refit(reviewed)
        if cohort:
            request = self._final_request(self._weights(), {})
            checkpoint.closing = closing_totals(request, len(self._task.classes), self._send(checkpoint.rounds))

    def _refit(self, reviewed: list[str]) -> None:
        checkpoint = self._checkpoint
        try:
            layer = LastLayer.of(self._evaluator.classifier)
        except NoLastLayer:
            return
        query = RefitQuery(reviewed, self._enough_sites(), layer, self._send(checkpoint.rounds))
        request = pack(weights=self._strategy.model_weights(), **self._for_judging())
        if refit := query.conclude(request, checkpoint.history[-1]["accuracy"]):
            checkpoint.refit = refit.tensors()
            checkpoint.history[-1] |= self._score(checkpoint.rounds)

    def _warnings(self) -> list[str]:
        strategy, roster, cohort = self._strategy, self._roster, self._roster.cohort
        warnings = [*(cohort.warnings if cohort else ()), *strategy.warnings()]
        if verdict := strategy.label_verdict:
            rows = cohort.all_rows if cohort else sum(member.all_rows for member in roster.members.values())
            has_matrix, withheld = strategy.transition() is not None, cohort.withheld_classes if cohort else ()
            warnings += label_warnings(verdict, self._task.classes, rows, has_matrix, withheld)
        warnings += review_warnings(roster, Refit.of(self._checkpoint.refit), bool(self._settings.train.init_from))
        warnings += [
            f"{site} had lost its saved state in round {number}, so this model differs from an unbroken run's."
            for site, number in self._checkpoint.lost_state.items()
        ]
        return list(dict.fromkeys(warnings))

    def _finish(self) -> Metrics:
        settings, task, checkpoint, out, roster = self._settings, self._task, self._checkpoint, self._out, self._roster
        # No site answered, or a resume has made an earlier round the last.
        is_unjudged = self._strategy.label_verdict is None and not settings.privacy.epsilon
        if is_unjudged and (not roster.cohort or roster.has_all(settings.federation.join_timeout)):
            self._reach_verdict()
        if checkpoint.history[-1]["accuracy"] is None:
            checkpoint.history[-1] |= self._score(checkpoint.rounds)
        weights, transition, positive = self._weights(), self._strategy.transition(), self._positive()
        site_scores = SiteScores(len(task.classes), positive)
        site_scores.restore(checkpoint.closing.get("tally", {}))
        test_card, checkpoint.date = self._evaluator.test_card(weights, positive), checkpoint.date or _today()
        card = model_card(settings, task, checkpoint, self._identity.sites, test_card or site_scores.pooled())
        parts = settings.model, task.classes, task.encoding, self._identity.scaling, weights, task.frozen_weights
        SavedModel(*parts, Reading.of(settings.data), card).save(out / "model")
        if transition is not None:
            write_matrix(out / "transition.csv", transition.numpy(), task.classes)
        request = self._final_request(
            weights, training_alone(settings, task, roster) | {"card": card.model_dump_json()}
        )
        delivery = Delivery(roster, request, site_scores, self._send(checkpoint.rounds), self._warnings)
        sites = delivery.to_whoever_comes(self._folder.served_path) if roster.is_open else delivery.to_members()
        sites = {name: {} for name in (roster.cohort.sites if roster.cohort else ())} | sites  # revoked ones too
        scores = test_card or site_scores.pooled()
        return summarise(settings, task, checkpoint, transition, sites, delivery.warnings, scores)

    def _positive(self) -> int | None:
        return positive_class(self._checkpoint.confusion.sum(1))

    def _final_request(self, weights: Tensors, values: dict[str, Any]) -> RecordDict:
        values = values | ({} if (positive := self._positive()) is None else {"positive": positive})
        # A site that trains alone may start from a pretrained backbone, but not from what a federation has learned.
        first = self._task.first_weights if values.get("train_alone") and not self._settings.train.init_from else {}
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


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
