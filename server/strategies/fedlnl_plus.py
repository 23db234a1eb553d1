"""FedLNL+ at the server: warm up, try a correction from the sites' anchors, and keep it only on evidence."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from flwr.serverapp import Grid
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from common.noise.anchors import MOST_OF_A_ROW, AnchorTally, usual_margins
from common.noise.correction import is_decided, plan_correction
from common.protocol.messages import ARRAYS, Tensors
from common.protocol.statistics import ArrayForm
from common.sections import Mark, MethodOptions, marked
from server.optimizer import SERVER_OPTIMIZERS, Progress, ServerOptimizer
from server.roster import Member
from server.send import Send
from server.strategies.fedavg import MethodState, Strategy
from server.totals import Total

_USUAL = SERVER_OPTIMIZERS["stride_and_averaging"]
_MEMORY = 0.7
"""What a tally is worth a round later: the model has moved on, but one round's sites are too few to go by."""


class PlusServerOptions(MethodOptions):
    warm_up_steps: NonNegativeInt = 200
    """Steps of plain training before correcting starts. The warm-up takes a quarter of the rounds at most."""
    smoothing: NonNegativeFloat = 3.0
    """How strongly to guard against scattered wrong labels. Higher trusts each label less, and 0 is off."""
    mixup: NonNegativeFloat = 0.7
    """How much rows are blended, against memorising wrong labels. It is a multiple of the smoothing, and 0 is off."""
    stride: Annotated[float, Field(ge=1), Mark.RETIRED] = _USUAL.longest_stride
    averaging: Annotated[NonNegativeFloat, Mark.RETIRED] = _USUAL.averaging
    freeze_after: Annotated[PositiveFloat, Mark.RETIRED] = 3.0
    extrapolation: Annotated[float, Field(ge=0, le=5), Mark.RETIRED] = 1.5
    revival: Annotated[bool, Mark.RETIRED] = True
    site_matrices: Annotated[bool, Mark.RETIRED] = True


@dataclass(frozen=True)
class Stage:
    name: Literal["warm_up", "trial", "correcting", "plain"] = "warm_up"
    warm_up_rounds: int = 0
    anchors_fixed: bool = False
    """Once the model knows single rows, it agrees with their labels, and new anchors would hide the noise."""

    @property
    def corrects(self) -> bool:
        return self.name in ("trial", "correcting")

    def is_trial_over(self, server_round: int, rounds: int) -> bool:
        """It takes a third of the rounds that were left, so that a model which it misled can recover."""
        return 3 * (server_round - self.warm_up_rounds) >= rounds - self.warm_up_rounds

    def may_fix_anchors(self, server_round: int) -> bool:
        """The correction needs time to take hold: the whole trial, or twice as long as the warm-up."""
        return self.name != "warm_up" and (self.name != "trial" or server_round >= 3 * self.warm_up_rounds)


class FedLNLPlusStrategy(Strategy):
    Options = PlusServerOptions

    @property
    def stage(self) -> Stage:
        return Stage(**self.state.values.get("stage", {}))

    @stage.setter
    def stage(self, stage: Stage) -> None:
        self.state.values["stage"] = asdict(stage)

    def own_optimizer(self) -> ServerOptimizer:
        return ServerOptimizer(self.options.stride, self.options.averaging)

    def may_memorise(self) -> bool:
        return self.stage.anchors_fixed

    def attach(self, state: MethodState, members: Mapping[str, Member]) -> None:
        super().attach(state, members)
        if "warm" in state.values:  # a checkpoint of format version 1, whose tally has the same fields
            released, state.values = state.values, {}
            self.training_progress = Progress(released["steps"], released["passes"])
            self.stage = Stage("trial", anchors_fixed=released["frozen"]) if released["warm"] else Stage()
            self._plan()

    def initial_arrays(self) -> Tensors:
        return {"usual_margins": torch.ones(len(self.briefing.classes))}

    def summed_arrays(self) -> dict[str, ArrayForm]:
        classes = len(self.briefing.classes)
        forms = {
            name: ArrayForm((classes,) * (2 if name == "pairs" else 1), low=0, per_row=most)
            for name, most in MOST_OF_A_ROW.items()
        }
        return {} if self.stage.name == "plain" else forms | {"agreeing": ArrayForm((), low=0, per_row=1)}

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        rounds = self.settings.federation.rounds
        if self.stage.name == "plain" and not self.stage.is_trial_over(server_round - 1, rounds):
            self.stage = Stage("trial", self.stage.warm_up_rounds)  # the run was extended, so its trial is too
            self._plan()
        metrics = {"stage": self.stage.name} | super().play_round(server_round, grid, send)
        # A model that fits the labels as given hides their noise, which is why the test follows a trial.
        is_due = self.stage.name == "trial" and server_round < rounds and self.stage.is_trial_over(server_round, rounds)
        if is_due and (verdict := self.weigh_evidence()):
            self.stage = replace(self.stage, name="correcting" if verdict.has_evidence else "plain")
        self.stage = replace(
            self.stage, anchors_fixed=self.stage.may_fix_anchors(server_round) and super().may_memorise()
        )
        self._plan()
        return metrics

    def absorb_total(self, server_round: int, total: Total) -> None:
        if self.stage.name == "plain" or not (fresh := total.arrays[ARRAYS]):
            return
        # The first round's tally is of a model that has not trained.
        kept = self.state.private if server_round > 2 else {}
        for name in ("mass", "labelled") if self.stage.anchors_fixed else AnchorTally._fields:
            self.state.private[name] = fresh[name] + _MEMORY * kept.get(name, 0)
        agreement = float(fresh["agreeing"]) / max(1, total.values["rows"])
        if (
            self.stage.name == "warm_up"
            and self._is_warm(server_round)
            and is_decided(AnchorTally.of(fresh), agreement)
        ):
            self.stage = Stage("trial", server_round)

    def _is_warm(self, server_round: int) -> bool:
        latest = math.ceil(self.state.planned_rounds / 4)
        return server_round > 1 and (
            self.training_progress.steps >= self.options.warm_up_steps or server_round >= latest
        )

    def _plan(self) -> None:
        """Set what the sites get with the next round: nothing at all for plain training."""
        tally, options = AnchorTally.of(self.state.private), self.options
        arrays = {"usual_margins": usual_margins(tally.margins, tally.predicted)} if self.stage.name != "plain" else {}
        if self.stage.corrects:
            correction = plan_correction(tally, self.training_progress.passes, options.smoothing, options.mixup)
            arrays |= {"matrix": correction.matrix, "most_mixed": np.array([correction.most_mixed])}
        self.state.arrays = {name: torch.from_numpy(values).float() for name, values in arrays.items()}

    def transition(self) -> Tensor | None:
        return self.label_verdict.transition() if self.label_verdict else None

    def warnings(self) -> list[str]:
        warnings, unread = [], set(marked(PlusServerOptions, Mark.RETIRED))
        unread -= {"stride", "averaging"} if self.settings.federation.server_optimizer == "auto" else set()
        if self.stage.name == "warm_up" or self.training_progress.steps < self.options.warm_up_steps:
            warnings.append(
                "Training was too short: the estimates of wrong labels cannot be trusted. Raise federation.rounds or "
                "train.lr, or lower train.weight_decay."
            )
        idle = sorted(self.settings.method.options.keys() & unread)
        return warnings + [f"method.{key} no longer has any effect. Leave it out of new runs." for key in idle]
