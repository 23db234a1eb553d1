"""FedLNL+ at the server: pool the sites' anchors, tell label noise from the model's mistakes, average over rounds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from flwr.app import Message
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from common import anchors
from common.anchors import Tally
from common.classifier import Tensors
from common.messages import ARRAYS, tensors_in, values_in
from common.settings import MethodOptions
from server.averaging import site_shares, weighted_average
from server.forms import ArrayForm, ReplyForm
from server.label_warnings import Evidence, label_warnings
from server.strategies.fedavg import Strategy

_DECAY, _QUICK_DECAY = 0.7, 0.5
_FIRST_TRAINED_ROUND = 2
_WARM_UPS_BEFORE_FREEZING, _ROUNDS_BEFORE_FREEZING = 3, 5
_YOUNG_STEPS_A_CLASS, _YOUNG_PASSES = 20, 3
_LEAST_CONFIDENCE = 0.5  # as a share of the model's agreement with the labels
_MEAN, _SEEN = "mean/", "labels_seen"


class PlusServerOptions(MethodOptions):
    warm_up_steps: NonNegativeInt
    """Steps of training, one after another, before the anchors are believed. At most a quarter of the rounds."""
    freeze_after: PositiveFloat
    """Passes over the data after which the model knows single rows, so that its anchors no longer count."""
    extrapolation: Annotated[float, Field(ge=0, le=5)]
    stride: Annotated[float, Field(ge=1)]
    """The most by which a round's change of the weights is lengthened while the model is young."""
    revival: bool
    averaging: NonNegativeFloat
    """The share of the rounds so far that the final model's running mean reaches back."""


class FedLNLPlusStrategy(Strategy):
    Options = PlusServerOptions

    @property
    def options(self) -> PlusServerOptions:
        return PlusServerOptions(**self.settings.method.options)

    def initial_arrays(self) -> Tensors:
        classes = len(self.briefing.classes)
        ones = {name: torch.ones(classes) for name in ("usual_margins", "revival", "precision")}
        return ones | {
            "clear": torch.eye(classes),
            "gap": torch.zeros(classes),
            "label_shares": torch.full((classes,), 1 / classes),
        }

    def collected_arrays(self) -> dict[str, ArrayForm]:
        classes = len(self.briefing.classes)
        return {name: ArrayForm((classes,) * (2 if name == "pairs" else 1), low=0) for name in Tally._fields}

    def train_reply_form(self) -> ReplyForm:
        return replace(super().train_reply_form(), counts=("rows", "disagreeing"))

    def site_values(self, site: str) -> dict[str, Any]:
        first = {"warm": False, "undecided": False, "frozen": False, "scattered": 0.0, "passes": 0.0}
        return {name: self.state.values.get(name, value) for name, value in first.items()}

    def take_in(self, server_round: int, replies: Mapping[str, Message]) -> dict[str, Any]:
        self._sent = self.state.weights
        return super().take_in(server_round, replies)

    def absorb(self, server_round: int, replies: Mapping[str, Message]) -> None:
        values = [values_in(reply.content) for reply in replies.values()]
        rows = np.array([each["rows"] for each in values])
        shares = site_shares(rows.tolist(), self.settings.federation.max_site_share)
        # Plain sums, unless a site's share is capped.
        weights = shares * rows.sum() / np.maximum(rows, 1)
        fresh = weighted_average([tensors_in(reply.content, ARRAYS) for reply in replies.values()], weights)
        if not self.state.values.get("frozen"):
            self.state.values["disagreement"] = sum(each["disagreeing"] for each in values) / max(1, int(rows.sum()))
        self._remember(server_round, fresh)
        self._estimate()
        self._keep_time(rows, shares, self._lengthen_step(shares))
        self._choose_phase(server_round, Tally.of(fresh))
        self._average_weights(server_round)

    def _remember(self, server_round: int, fresh: Tensors) -> None:
        kept = self.state.private
        kept[_SEEN] = kept.get(_SEEN, 0) + fresh["labelled"].double()
        for name, totals in fresh.items():
            follows_model = name in ("mass", "labelled")
            if server_round <= _FIRST_TRAINED_ROUND:
                kept[name] = totals
            elif follows_model or not self.state.values["frozen"]:
                kept[name] = kept[name] * (_QUICK_DECAY if follows_model else _DECAY) + totals

    def _estimate(self) -> None:
        tally, seen = Tally.of(self.state.private), self.state.private[_SEEN].numpy()
        shares, gap = anchors.pair_shares(tally), anchors.agreement_gap(tally)
        clear = anchors.row_shares(shares * anchors.clear_cells(shares, gap))
        usual_margin = tally.margins.sum() / (tally.predicted.sum() + 1) + 1e-6
        arrays = {
            "clear": clear,
            "gap": gap,
            "label_shares": (seen + 1) / (seen + 1).sum(),
            "usual_margins": (tally.margins + usual_margin) / (tally.predicted + 1),
            "revival": anchors.revival(tally.mass, tally.labelled) if self.options.revival else np.ones_like(gap),
            "precision": shares.diagonal() / np.minimum(1, shares.diagonal() + self.options.extrapolation * gap),
        }
        self.state.arrays = {name: torch.from_numpy(values).float() for name, values in arrays.items()}
        self.state.values["scattered"] = anchors.scattered_share(tally, clear)

    def _lengthen_step(self, shares: np.ndarray) -> float:
        """The mean of n sites' steps is √n times less noisy than one of them, so a young model can go further."""
        values, longest = self.state.values, min(self.options.stride, float(shares @ shares) ** -0.5)
        age = max(
            values.get("steps", 0) / (_YOUNG_STEPS_A_CLASS * len(self.briefing.classes)),
            values.get("passes", 0) / _YOUNG_PASSES,
        )
        stride = 1 + (longest - 1) * max(0, 1 - age)
        # Matrices only: batch norm's variances must stay positive.
        self.state.weights = {
            name: self._sent[name].lerp(mean, stride) if mean.ndim > 1 and mean.is_floating_point() else mean
            for name, mean in self.state.weights.items()
        }
        return float(stride)

    def _keep_time(self, rows: np.ndarray, shares: np.ndarray, stride: float) -> None:
        """Count in steps and passes, as a round can mean anything. Sites that train side by side count as one."""
        values, train = self.state.values, self.settings.train
        if values.get("undecided"):  # such a model is neither growing up nor memorising
            return
        epochs, all_rows = stride * train.epochs, max(1, sum(member.rows for member in self.members.values()))
        values["steps"] = values.get("steps", 0) + epochs * float(shares @ np.ceil(rows / train.batch_size))
        values["passes"] = values.get("passes", 0) + epochs * float(shares @ rows) / all_rows

    def _choose_phase(self, server_round: int, fresh: Tally) -> None:
        """A model with nearly flat predictions loses its weaker classes through any soft matrix, so it must wait."""
        values, options = self.state.values, self.options
        due = server_round >= _FIRST_TRAINED_ROUND and (
            values["steps"] >= options.warm_up_steps or server_round >= math.ceil(self.state.planned_rounds / 4)
        )
        unsure = anchors.usual_confidence(fresh) < _LEAST_CONFIDENCE * (1 - values["disagreement"])
        values["undecided"] = due and unsure and not values.get("warm")
        values["warm"] = due and not values["undecided"]
        values["frozen"] = (
            values["warm"]
            and values["passes"] > options.freeze_after
            and values["steps"] > _WARM_UPS_BEFORE_FREEZING * options.warm_up_steps
            and server_round >= _ROUNDS_BEFORE_FREEZING
        )

    def _average_weights(self, server_round: int) -> None:
        rate = 1 / (1 + self.options.averaging * (server_round - 1))
        mean = weighted_average([self.model_weights(), self.state.weights], np.array([1 - rate, rate]))
        self.state.private |= {_MEAN + name: tensor for name, tensor in mean.items()}

    def model_weights(self) -> Tensors:
        return {name: self.state.private.get(_MEAN + name, last) for name, last in self.state.weights.items()}

    def final_arrays(self) -> Tensors:
        return self.state.arrays

    def transition(self) -> Tensor:
        """Return the estimate of the noise, which also has the faint cells that training leaves out."""
        shares, gap = anchors.pair_shares(Tally.of(self.state.private)), self.state.arrays["gap"].numpy()
        return torch.from_numpy(anchors.without_model_errors(shares, gap, self.options.extrapolation))

    def warnings(self) -> list[str]:
        tally, seen, values = Tally.of(self.state.private), self.state.private[_SEEN].numpy(), self.state.values
        evidence = Evidence(
            classes=self.briefing.classes,
            transition=self.transition().numpy(),
            labelled=seen / max(1, seen.sum()) * sum(member.rows for member in self.members.values()),
            predicted_shares=tally.predicted / max(1, tally.predicted.sum()),
            wrong_share=anchors.wrong_share(tally, self.state.arrays["precision"].numpy()),
            disagreement=values["disagreement"],
            trained=values["warm"] and values["steps"] >= self.options.warm_up_steps,
        )
        return label_warnings(evidence)
