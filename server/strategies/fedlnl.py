"""FedLNL at the server (Zhou and Wang, AAAI 2024): the concentration matrices are averaged like weights, Eq. 11."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from common.noise.transition import first_concentration, normalise_rows
from common.protocol.messages import Tensors
from common.protocol.statistics import ArrayForm
from common.sections import MethodOptions
from server.strategies.fedavg import Strategy


class PriorOptions(MethodOptions):
    prior_diagonal: NonNegativeFloat = 50.0
    """The diagonal of the first concentration matrix, which the paper does not give."""
    prior_floor: PositiveFloat = 0.001
    """A small value that is added to every cell of the first concentration matrix."""


class FedLNLStrategy(Strategy):
    Options = PriorOptions

    def initial_arrays(self) -> Tensors:
        classes, options = len(self.briefing.classes), self.options
        return {"concentration": first_concentration(classes, options.prior_diagonal, options.prior_floor)}

    def averaged_arrays(self) -> dict[str, ArrayForm]:
        return {"concentration": ArrayForm((len(self.briefing.classes),) * 2, low=0)}

    def transition(self) -> Tensor:
        return normalise_rows(self.state.arrays["concentration"])
