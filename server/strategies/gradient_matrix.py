"""FedLNL-G, VolMinNet and S-adaptation at the server: the matrix's free parameters are averaged like weights."""

from typing import Any, ClassVar

import torch
from flwr.serverapp import Grid
from torch import Tensor

from common.noise.transition import Form, first_parameters, normalise_rows, transition_of
from common.protocol.messages import ARRAYS, Tensors, tensors_in
from common.protocol.statistics import ArrayForm, ReplyForm
from common.settings import MethodOptions, Share, rounds_in
from server.strategies.fedavg import Briefing, Send, Strategy

_MOST_SITES_COUNTED = 100
_ADDED_TO_A_ROW = 10  # so that no row of counts is empty, and no cell is frozen at zero


class FormOptions(MethodOptions):
    form: Form = "softmax"


class WarmUpOptions(MethodOptions):
    warm_up: Share


class MatrixStrategy(Strategy):
    Options: ClassVar[type[MethodOptions]] = FormOptions

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        self.form, self.class_count = FormOptions(**self.settings.method.options).form, len(briefing.classes)

    def initial_arrays(self) -> Tensors:
        return {"parameters": first_parameters(self.class_count, self.form)}

    def averaged_arrays(self) -> dict[str, ArrayForm]:
        return {"parameters": ArrayForm((self.class_count,) * 2)}

    def transition(self) -> Tensor:
        return transition_of(self.state.arrays["parameters"], self.form)


class SAdaptationStrategy(MatrixStrategy):
    Options = WarmUpOptions

    def site_values(self, site: str) -> dict[str, Any]:
        return {"adapting": self.state.values.get("adapting", False)}

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        metrics = super().play_round(server_round, grid, send)
        warm_up = WarmUpOptions(**self.settings.method.options).warm_up
        if server_round == max(1, rounds_in(warm_up, self.state.planned_rounds)):
            self._start_from_confusions(send)
        return metrics

    def _start_from_confusions(self, send: Send) -> None:
        counts = torch.full((self.class_count,) * 2, _ADDED_TO_A_ROW / self.class_count)
        form = ReplyForm({ARRAYS: {"counts": ArrayForm((self.class_count,) * 2, low=0)}})
        sites = self.draw_sites(self.members, _MOST_SITES_COUNTED, "count")
        for reply in send(self.query("count", sites), form).values():
            counts += tensors_in(reply.content, ARRAYS)["counts"]
        self.state.arrays["parameters"] = normalise_rows(counts).log()
        self.state.values["adapting"] = True
