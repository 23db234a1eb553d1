"""A noise-corrected linear model at the server: add up the sites' sums, and take a step for every candidate."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import torch
from flwr.serverapp import Grid
from torch import Tensor

from common.devices import using_threads
from common.errors import InputError
from common.linear import solver
from common.linear.search import Geometry, Search
from common.linear.solver import MOST_FEATURES, MOST_WEIGHTS
from common.linear.sums import SLOPES, Sums
from common.models.classifier import preprocessing
from common.protocol.messages import ARRAYS, TRAIN, Tensors, to_record
from common.protocol.statistics import ArrayForm, ReplyForm
from server.send import Send
from server.strategies.fedavg import Briefing, Strategy
from server.totals import Total

_SITES_AT_ONCE = 20  # a reply holds a hundred gradients


def checked_deviations(briefing: Briefing) -> Tensor:
    """Return each prior's scale by feature, or refuse a model that cannot be solved."""
    model, classes = briefing.settings.model, len(briefing.classes)
    assert briefing.encoding
    if not model.is_linear:
        raise InputError(
            "method=fedlnl_linear solves a linear model. Use model=splines for a table, model=linear for "
            "features, or a backbone with model.frozen=true and model.head=linear."
        )
    deviations = solver.prior_deviations(preprocessing(model, briefing.encoding).widths)
    if not solver.is_solvable(features := deviations.shape[1] - 1, classes):
        other = "fedavg" if briefing.settings.privacy.epsilon else "fedlnl_plus"
        raise InputError(
            f"method=fedlnl_linear takes up to {MOST_FEATURES:,} features and {MOST_WEIGHTS:,} weights, but here "
            f"are {features:,} features for {classes:,} classes. Use method={other}."
        )
    return deviations


class FedLNLLinearStrategy(Strategy):
    rounds_needed = solver.ROUNDS
    scores_unseen_rows = True

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        self._deviations = checked_deviations(briefing)

    @property
    def search(self) -> Search:
        if "trial" not in self.state.private:
            return Search.start(self._deviations, len(self.briefing.classes))
        return Search(*(self.state.private[field.name] for field in fields(Search)))

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        """Every site is asked in every round, since a step compares this round's sums with the last one's."""
        total = self._ask(search := self.search, send)
        if not (rows := total.values["rows"]):
            return {}  # the loop finds that too few have answered
        arrays, answered = total.arrays[ARRAYS], sorted(total.sites)
        if "gram" in arrays:
            self.state.private["gram"] = arrays.pop("gram") / rows
        sums = Sums(**arrays)
        has_changed = self.state.values.get("sites", answered) != answered
        with using_threads(1):  # so that the last digits do not depend on the number of cores
            search = search.restarted_at(search.trial) if has_changed else search
            search = solver.advance(search, sums, self._geometry, server_round)
        if has_changed:  # losses over other sites cannot be compared, so take only half a step
            search = replace(search, trial=search.weights.lerp(search.trial, 0.5))
        self.state.values["sites"] = answered
        self.state.private |= {name: values.contiguous() for name, values in vars(search).items()}
        self.state.weights = self.model_weights()
        return {"train_loss": float(sums.loss[:, -1].min()) / rows, "replies": len(answered)}

    def _ask(self, search: Search, send: Send) -> Total:
        """The first round also brings the Gram matrix. It need not cover every site."""
        weights, wants_gram = search.in_units(search.trial, self._deviations), "gram" not in self.state.private
        fits = weights.shape[:2]
        sizes = fits, weights.shape, (*fits, len(SLOPES)), *[search.transitions.shape] * 3
        shapes = dict(zip(Sums._fields, sizes, strict=True)) | ({"gram": weights.shape[2:3] * 2} if wants_gram else {})
        arrays = {name: ArrayForm(tuple(shape), "float64") for name, shape in shapes.items()}
        candidates = to_record({"weights": weights, "matrices": search.transitions, "mean": self._mean})
        requests = self.requests(TRAIN, self.members, to_record(self.state.weights), {"gram": wants_gram})
        for request in requests:
            request.content[ARRAYS] = candidates
        return send.total(
            requests, ReplyForm({ARRAYS: arrays}, counts=("rows",)), required=False, at_once=_SITES_AT_ONCE
        )

    @cached_property
    def _geometry(self) -> Geometry:
        return Geometry(self.state.private["gram"], self._deviations)

    @property
    def _mean(self) -> Tensor:
        """The features' mean is the Gram matrix's row for the constant."""
        gram = self.state.private.get("gram")
        return torch.zeros_like(self._deviations[0]) if gram is None else gram[-1] / gram[-1, -1]

    def _fits(self, with_correction: bool) -> Tensor:
        return self.search.best_fits(self._deviations, self._mean, with_correction)

    @property
    def _chosen(self) -> Tensor:
        """Without evidence of noise, the model is the best of those that take the labels as right."""
        return self._fits(with_correction=bool(self.label_verdict and self.label_verdict.has_evidence))

    def model_weights(self) -> Tensors:
        fit = self._chosen[-1].float()
        return {"1.weight": fit[:-1].T.contiguous(), "1.bias": fit[-1].clone()}

    def final_arrays(self) -> Tensors:
        return {"judge": self._fits(with_correction=True), "fits": self._chosen}

    def transition(self) -> Tensor | None:
        return self.label_verdict.transition() if self.label_verdict else None

    def warnings(self) -> list[str]:
        short = self.settings.federation.rounds < solver.ROUNDS
        return [f"Training was too short: the model is not solved. Raise federation.rounds to {solver.ROUNDS}."] * short
