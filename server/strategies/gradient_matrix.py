"""FedLNL-G, VolMinNet and S-adaptation at the server: the matrix's free parameters are averaged like weights."""

from typing import Any, ClassVar

from flwr.serverapp import Grid
from torch import Tensor

from common.noise.transition import Form, first_parameters, normalise_rows, transition_of
from common.protocol.messages import ARRAYS, Tensors
from common.protocol.statistics import ArrayForm, ReplyForm
from common.sections import MethodOptions, Share
from common.settings import rounds_in
from server.send import Send
from server.strategies.fedavg import Briefing, Strategy

_MOST_SITES_COUNTED = 100
_ADDED_TO_A_ROW = 10  # so that no row of counts is empty, and no cell is stuck at zero


class FormOptions(MethodOptions):
    form: Form = "softmax"
    """The function that turns the learned parameters into a transition matrix."""


class SigmoidOptions(MethodOptions):
    form: Form = "sigmoid"
    """The function that makes the matrix. VolMinNet's code has sigmoid, and FedLNL's paper describes softmax."""


class WarmUpOptions(MethodOptions):
    warm_up: Share = 0.1
    """The share of the rounds that train plainly, before the first matrix is counted."""


class MatrixStrategy(Strategy):
    Options: ClassVar[type[MethodOptions]] = FormOptions

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        self.form: Form = vars(self.options).get("form", "softmax")
        self.class_count = len(briefing.classes)

    def initial_arrays(self) -> Tensors:
        return {"parameters": first_parameters(self.class_count, self.form)}

    def site_values(self, site: str) -> dict[str, Any]:
        return {"form": self.form}

    def averaged_arrays(self) -> dict[str, ArrayForm]:
        return {"parameters": ArrayForm((self.class_count,) * 2)}

    def transition(self) -> Tensor:
        return transition_of(self.state.arrays["parameters"], self.form)


class VolMinNetStrategy(MatrixStrategy):
    Options = SigmoidOptions


class SAdaptationStrategy(MatrixStrategy):
    Options = WarmUpOptions

    def site_values(self, site: str) -> dict[str, Any]:
        return super().site_values(site) | {"adapting": self.state.values.get("adapting", False)}

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        metrics = super().play_round(server_round, grid, send)
        if server_round == max(1, rounds_in(self.options.warm_up, self.state.planned_rounds)):
            self._start_from_confusions(send)
        return metrics

    def _start_from_confusions(self, send: Send) -> None:
        form = ReplyForm({ARRAYS: {"counts": ArrayForm((self.class_count,) * 2, low=0)}})
        sites = self.draw_sites(self.members, _MOST_SITES_COUNTED, "count")
        counts = (
            send.total(self.query("count", sites), form).arrays[ARRAYS]["counts"] + _ADDED_TO_A_ROW / self.class_count
        )
        self.state.arrays["parameters"] = normalise_rows(counts).log()
        self.state.values["adapting"] = True
