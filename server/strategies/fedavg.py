"""FedAvg (McMahan et al., AISTATS 2017) as a Flower strategy. Other strategies override what differs."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy as FlowerStrategy
from torch import Tensor

from common.data.encoding import Encoding
from common.data.rows import Rows
from common.protocol import messages
from common.protocol.messages import ARRAYS, WEIGHTS, Tensors, pack, tensors_in, to_record, to_tensors, values_in
from common.protocol.statistics import ArrayForm, ReplyForm, forms_of_weights
from common.sections import MethodOptions
from common.seeds import generator
from common.settings import Settings
from server.cohort import Cohort
from server.optimizer import PASSES_TO_KNOW_ROWS, SERVER_OPTIMIZERS, Progress, ServerOptimizer, Workload, extrapolate
from server.roster import Member
from server.send import Send
from server.totals import Total, add_up_replies, site_shares
from server.verdict import Verdict

logger = logging.getLogger("fedlnl.server")

_MEAN, _PROGRESS = "mean/", "progress"
_HOOKS_FOR_REPLIES = ("collected_arrays", "absorb", "take_in", "train_reply_form", "aggregate_train")


@dataclass(frozen=True)
class Briefing:
    """All that a strategy may know. The test set is not in it."""

    settings: Settings
    classes: Sequence[str]
    validation: Rows | None
    known_transition: np.ndarray | None
    encoding: Encoding | None = None


@dataclass
class MethodState:
    """All that outlives a round. The loop saves it after each."""

    planned_rounds: int
    """`federation.rounds` at the first start, so that a method's stages stay put when a run is extended."""
    weights: Tensors
    arrays: Tensors
    """The method's named arrays, sent with the weights."""
    private: Tensors = field(default_factory=dict)
    """Arrays that stay at the server."""
    values: dict[str, Any] = field(default_factory=dict)
    """Anything else that JSON can hold."""
    extension: Sequence[int] = ()
    """If rounds were added beyond the plan: the round before the first of them, and the last."""

    def extend_schedule(self, server_round: int, rounds: int) -> None:
        """A cosine has fallen to almost 0 at its end, so further rounds get one of their own."""
        if server_round > max([self.planned_rounds, *self.extension]):
            self.extension = server_round - 1, rounds


class Strategy(FlowerStrategy):
    Options: ClassVar[type[MethodOptions]] = MethodOptions
    """The `method.*` keys that the server reads."""
    networks: ClassVar[int] = 1
    """How many networks the method trains. The model is their ensemble."""
    rounds_needed: ClassVar[int | None] = None
    """The default of `federation.rounds`, for a method that is done after so many whatever the data."""
    needs_single_replies: ClassVar[bool] = False
    """Whether it gets each reply, and not only the total. Overriding one of `_HOOKS_FOR_REPLIES` implies it."""
    scores_unseen_rows: ClassVar[bool] = False
    """Whether sites judge each row by a fit that left it out. The rounds can then learn from every review."""

    state: MethodState
    members: Mapping[str, Member]
    validate: Callable[[Tensors], float]
    """Returns the accuracy of some weights on `briefing.validation`. The loop supplies it."""
    validation_loss: Callable[[Tensors], float]
    """The same for their cross-entropy."""
    weigh_evidence: Callable[[], Verdict | None]
    """Asks the sites whether the present model shows wrong labels. The loop supplies it."""
    label_verdict: Verdict | None = None
    """The loop sets it once the last round is played."""
    cohort: Cohort | None = None
    """With secure sums or ε. All its sites are then in every exchange, and each member's `rows` are unknown, so 0."""
    failures: Mapping[str, int] = {}
    """How often each site has failed in earlier attempts at this round."""

    def __init__(self, briefing: Briefing) -> None:
        """Runs before any work, so this is the place to refuse data or settings that the method cannot use."""
        self.briefing = briefing
        self.settings = briefing.settings

    @cached_property
    def options(self) -> Any:
        return self.Options(**self.settings.method.options)

    def initial_arrays(self) -> Tensors:
        return {}

    def averaged_arrays(self) -> dict[str, ArrayForm]:
        """Describe the arrays that sites send back, to be averaged like the weights."""
        return {}

    def summed_arrays(self) -> dict[str, ArrayForm]:
        """Describe the arrays that sites send back, to be added up for `absorb_total`."""
        return {}

    def collected_arrays(self) -> dict[str, ArrayForm]:
        """Describe the arrays that sites send back for `absorb`."""
        return {}

    def site_values(self, site: str) -> dict[str, Any]:
        """Return single values for one site's request."""
        return {}

    def absorb_total(self, server_round: int, total: Total) -> None:
        """Learn what else the round's total tells, once the weights are averaged."""

    def absorb(self, server_round: int, replies: Mapping[str, Message]) -> None:
        """Learn what else the single replies tell, once the weights are averaged."""

    def model_weights(self) -> Tensors:
        """Return the weights that are scored and saved."""
        return {name: self.state.private.get(_MEAN + name, last) for name, last in self.state.weights.items()}

    def own_optimizer(self) -> ServerOptimizer:
        """Return what `federation.server_optimizer=auto` means for this method."""
        return SERVER_OPTIMIZERS["plain"]

    def may_memorise(self) -> bool:
        """Whether further training may learn single rows. The loop keeps the first model of which this is true."""
        return self.training_progress.passes >= PASSES_TO_KNOW_ROWS

    @property
    def training_progress(self) -> Progress:
        return Progress(*self.state.private.get(_PROGRESS, torch.zeros(0)).tolist())

    @training_progress.setter
    def training_progress(self, progress: Progress) -> None:
        self.state.private[_PROGRESS] = torch.tensor(progress, dtype=torch.float64)

    def final_arrays(self) -> Tensors:
        """Return what the sites get beside the weights, when they judge their labels."""
        return {} if (transition := self.transition()) is None else {"transition": transition}

    def warnings(self) -> list[str]:
        """Say in plain words where the method's view of the labels cannot be trusted."""
        return []

    def transition(self) -> Tensor | None:
        """Return the method's (K, K) matrix of label noise, if it has one."""
        return None

    def attach(self, state: MethodState, members: Mapping[str, Member]) -> None:
        """Take up a fresh or a restored state. The loop keeps `members` up to date."""
        self.state = state
        self.members = members

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        """Advance `state` by one round, and return its metrics. A method may call `send` any number of times."""
        config = ConfigRecord({"lr": self.learning_rate(server_round)})
        requests = self.configure_train(server_round, to_record(self.state.weights), config, grid)
        # A `send` that a subclass has wrapped has no `total`.
        if self.takes_replies() or not isinstance(send, Send):
            return self.take_in(server_round, send(requests, self.train_reply_form()))
        total = send.total(requests, self._total_form(self.state.weights))
        self._advance(server_round, self._take_means(total), list(total.sites.values()))
        self.absorb_total(server_round, total)
        return {"train_loss": total.values.get("loss"), "replies": len(total.sites)}

    @classmethod
    def takes_replies(cls) -> bool:
        overridden = (getattr(cls, hook) is not getattr(Strategy, hook) for hook in _HOOKS_FOR_REPLIES)
        return cls.needs_single_replies or any(overridden)

    def _total_form(self, weights: Tensors) -> ReplyForm:
        averaged = self.averaged_arrays()
        arrays = {WEIGHTS: forms_of_weights(weights), ARRAYS: averaged | self.summed_arrays()}
        means = WEIGHTS, f"{messages.VALUES}/loss", *(f"{ARRAYS}/{name}" for name in averaged)
        return ReplyForm(
            arrays, numbers=() if self.settings.privacy.epsilon else ("loss",), counts=("rows",), means=means
        )

    def _take_means(self, total: Total) -> Tensors:
        """Keep the averaged arrays, and return the averaged weights."""
        averaged = self.averaged_arrays()
        self.state.arrays |= {name: each for name, each in total.arrays[ARRAYS].items() if name in averaged}
        return total.arrays[WEIGHTS] or self.state.weights  # no row was trained on

    def _add_up(self, replies: Mapping[str, Message]) -> Total:
        form = self._total_form(tensors_in(next(iter(replies.values())).content, WEIGHTS))
        return add_up_replies(replies, form, self.settings.federation.max_site_share)

    def take_in(self, server_round: int, replies: Mapping[str, Message]) -> dict[str, Any]:
        weights, metrics = self.aggregate_train(server_round, replies.values())
        self._advance(server_round, to_tensors(weights), [values_in(each.content)["rows"] for each in replies.values()])
        if type(self).absorb_total is not Strategy.absorb_total:
            self.absorb_total(server_round, self._add_up(replies))
        self.absorb(server_round, replies)
        return dict(metrics)

    def _advance(self, server_round: int, mean: Tensors, rows: Sequence[int]) -> None:
        state, federation = self.state, self.settings.federation
        optimizer = SERVER_OPTIMIZERS.get(federation.server_optimizer) or self.own_optimizer()
        shares, train = site_shares(rows, federation.max_site_share), self.settings.train
        all_rows = sum(each.rows for each in self.members.values())
        workload = self.cohort.workload if self.cohort else Workload.of(rows, shares, all_rows, train.batch_size)
        stride = optimizer.stride(workload, self.training_progress, len(self.briefing.classes))
        state.weights = extrapolate(state.weights, mean, stride)
        self.training_progress = self.training_progress.after(workload, stride * train.epochs)
        if optimizer.averaging:
            averaged = optimizer.running_mean(self.model_weights(), state.weights, server_round)
            state.private |= {_MEAN + name: tensor for name, tensor in averaged.items()}

    def choose_sites(self, server_round: int) -> list[str]:
        count = len(self.members) if self.cohort else self.settings.federation.sites_per_round
        return self.draw_sites(self.members, count, "sites", server_round)

    def draw_sites(self, sites: Iterable[str], count: int, *place: str | int) -> list[str]:
        names = sorted(sites)
        drawn = [names[index] for index in generator(self.settings.seed, *place).permutation(len(names)).tolist()]
        if self.failures:
            drawn.sort(key=lambda name: self.failures.get(name, 0))
        return sorted(drawn[:count])

    def query(self, step: str, sites: Iterable[str], values: Mapping[str, Any] | None = None) -> list[Message]:
        """Build the requests for a trainer's further step."""
        return self.requests(f"query.{step}", sites, to_record(self.state.weights), values or {})

    def requests(
        self, kind: str, sites: Iterable[str], weights: ArrayRecord, values: Mapping[str, Any]
    ) -> list[Message]:
        shared, arrays = {**values, "planned_rounds": self.state.planned_rounds}, to_record(self.state.arrays)
        contents = ((name, pack(shared | self.site_values(name), weights=weights, arrays=arrays)) for name in sites)
        return [Message(content, self.members[name].node_id, kind) for name, content in contents]

    def learning_rate(self, server_round: int) -> float:
        train, (start, end) = self.settings.train, self.state.extension or (0, self.state.planned_rounds)
        if train.schedule == "constant":
            return train.lr
        return train.lr * (1 + math.cos(math.pi * (min(server_round, end) - 1 - start) / (end - start))) / 2

    def train_reply_form(self) -> ReplyForm:
        form = self._total_form(self.state.weights)
        return replace(form, arrays={**form.arrays, ARRAYS: {**form.arrays[ARRAYS], **self.collected_arrays()}})

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        chosen = self.choose_sites(server_round)
        total_rows = self.cohort.rows if self.cohort else sum(self.members[name].rows for name in chosen)
        return self.requests(messages.TRAIN, chosen, arrays, {**config, "total_rows": total_rows})

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord, MetricRecord]:
        """Average the weights and the method's arrays by N_m / N, where N sums over the sites that replied."""
        total = self._add_up({str(number): reply for number, reply in enumerate(replies)})
        metrics = MetricRecord({"train_loss": total.values["loss"], "replies": len(total.sites)})
        return to_record(self._take_means(total)), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Ask nothing: the loop scores the model, out of every method's sight."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        logger.info("Method %s %s", self.settings.method.name, self.settings.method.options or "")
