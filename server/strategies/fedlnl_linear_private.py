"""fedlnl_linear under ε: one model from four rounds of noisy sums. docs/differential-privacy.md has the method."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from flwr.serverapp import Grid

from common.devices import using_threads
from common.privacy import statistics
from common.privacy.discriminant import Discriminant, clear_confusions, solve
from common.privacy.statistics import SLOPES
from server.noisy_scaling import TOO_FEW_ROWS
from server.noisy_sums import Location, NoisySums
from server.send import Send
from server.strategies.fedavg import Briefing, Strategy
from server.strategies.fedlnl_linear import checked_deviations

_SHARES = {"location": 0.06, "gram": 0.28, "sums": 0.33, "slope": 0.025, "anchors": 0.06}
"""Of the budget that scaling has left. The second class sums get the rest."""
_FIRST_SLOPE = 2.0


class PrivateLinearStrategy(Strategy):
    rounds_needed = 4

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        deviations = checked_deviations(briefing)[:, :-1].numpy()
        # The gently bent model: noise grows with the number of features, and hinges are many.
        self._scales = deviations[min(1, len(deviations) - 1)]
        self._width, self._classes = int(np.count_nonzero(self._scales)), len(briefing.classes)
        assert briefing.encoding
        self._is_centred = len(briefing.encoding.row_shape) == 1 and not briefing.encoding.columns

    def play_round(self, server_round: int, grid: Grid, send: Send) -> dict[str, Any]:
        self._sums = NoisySums(send, {"scales": self._scales})
        with using_threads(1):  # so that a resumed server asks the same questions, which then cost nothing
            (self._first_sums, self._find_confusions, self._second_sums, self._find_slope)[server_round - 1]()
        model, kept = self._model(), self._kept
        weights = np.zeros((len(self._scales), self._classes))
        weights[self._scales != 0] = kept["slope"] * model.weights / kept["radius"]
        bias = kept["slope"] * model.bias + model.log_priors - kept["centre"] @ weights[self._scales != 0]
        layer = {"1.weight": (weights * self._scales[:, None]).T, "1.bias": bias}
        self.state.weights = {name: torch.from_numpy(each).float().contiguous() for name, each in layer.items()}
        return {"train_loss": None, "replies": len(self.members)}

    def _first_sums(self) -> None:
        assert self.cohort
        location = Location(np.zeros(self._width), math.sqrt(self._width), is_clear=True)
        if not self._is_centred:
            location = self._sums.locate(self._width, self.cohort.rows, self._shares["location"])
        self._keep(**location._asdict(), matrix=np.eye(self._classes), slope=_FIRST_SLOPE)
        self._keep(gram=self._ask(statistics.gram, "gram", (self._width,) * 2), sums=self._class_sums("sums"))
        self._keep(gram_noise=self._sums.noise(self._shares["gram"]), sums_noise=self._sums.noise(self._shares["sums"]))

    def _find_confusions(self) -> None:
        self._find_slope()
        if self._shares["anchors"]:
            pairs = self._ask(statistics.anchor_pairs, "anchors", (self._classes,) * 2, **self._model()._asdict())
            self._keep(matrix=clear_confusions(pairs, self._sums.noise(self._shares["anchors"])))

    def _second_sums(self) -> None:
        """By the chances of the true classes. The first sums stay in, as those chances come from a noisy model."""
        first, second = self._shares["sums"], self._shares["rest"]
        sums = first * self._kept["sums"] + second * self._class_sums("rest", **self._model()._asdict())
        self._keep(sums=sums / (first + second), sums_noise=self._sums.noise(first + second))

    def _find_slope(self) -> None:
        self._keep(
            slope=SLOPES[self._ask(statistics.slope_losses, "slope", SLOPES.shape, **self._model()._asdict()).argmin()]
        )

    def _class_sums(self, part: str, **model: np.ndarray) -> np.ndarray:
        return self._ask(statistics.class_sums, part, (self._width + 1, self._classes), **model)

    def _ask(
        self, statistic: statistics.Statistic, part: str, shape: tuple[int, ...], **model: np.ndarray
    ) -> np.ndarray:
        known = {name: self._kept[name] for name in ("centre", "radius", "matrix", "slope")}
        return self._sums.ask(statistic, self._shares[part], shape, **known, **model)

    def _model(self) -> Discriminant:
        kept = self._kept
        return solve(kept["gram"], float(kept["gram_noise"]), kept["sums"], float(kept["sums_noise"]))

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Of two classes, noise leaves the best ranking as it is, and cannot be told from chance in the outcome."""
        assert self.cohort
        shares = _SHARES | {"location": 0.0} if self._is_centred else dict(_SHARES)
        shares["anchors"] *= self._classes > 2
        shares["rest"] = 1 - sum(shares.values()) - shares["slope"]
        return {part: share * self.cohort.share_left for part, share in shares.items()}

    @property
    def _kept(self) -> dict[str, np.ndarray]:
        return {name: each.numpy() for name, each in self.state.private.items()}

    def _keep(self, **arrays: np.ndarray | float) -> None:
        self.state.private |= {
            name: torch.tensor(each, dtype=torch.float64).contiguous() for name, each in arrays.items()
        }

    def warnings(self) -> list[str]:
        short = f"The model is not solved. Raise federation.rounds to {self.rounds_needed}."
        is_short = self.settings.federation.rounds < self.rounds_needed
        return [short] * is_short + [TOO_FEW_ROWS] * (not self._kept["is_clear"])
