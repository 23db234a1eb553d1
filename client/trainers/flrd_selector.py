"""FLRD's selector: a site's own policy for which rows to train on, learned from one reward a visit by REINFORCE.

A row's log-odds of being chosen are perceptron(input, label) + slope·agreement, where the agreement is the global
model's probability of the label, centred and scaled at the site. Both terms start at 0, so no preference is built in.

Independent draws for hundreds of rows hardly change the reward, so they teach the perceptron slowly. The policy
therefore also draws the slope, once a visit, around its learned mean. That moves all rows together, by enough to show.
"""

from collections.abc import Iterator

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from client.visit import Visit
from common.data.rows import Rows
from common.devices import seeded
from common.kinds import row_kind
from common.sections import MethodOptions
from common.seeds import derive_seed

_HIDDEN = 100
_ROWS_AT_ONCE = 256
_MEAN_SCORE_RANGE, _COLLAPSE_PENALTY = (0.1, 0.9), 1000
_BASELINE_DECAY = 0.7
_MOST_SLOPE = 8.0  # beyond it the choice is all but certain, and a draw would change nothing


class SelectorOptions(MethodOptions):
    selector_lr: NonNegativeFloat = 0.001
    """The learning rate of the selector's perceptron."""
    slope_lr: NonNegativeFloat = 1.0
    """The learning rate of the selector's slope."""
    exploration: PositiveFloat = 2.0
    """How far each round's slope may stray, as a standard deviation. Higher tries bolder selections."""


class Selector:
    """Its weights, its optimiser's moments and its last choice are the visit's state. It stays on the CPU."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._state = visit, visit.state
        self._options = SelectorOptions(**visit.job.method.options)
        width = self._inputs(visit.site.rows[:1]).shape[1]
        with seeded(derive_seed(visit.job.seed, "selector"), torch.device("cpu")):
            last = nn.Linear(_HIDDEN, 1)
            self._network = nn.Sequential(
                nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), last, nn.Flatten(0)
            )
        if self._state:
            nn.utils.vector_to_parameters(self._state["weights"], self._network.parameters())
            return
        for weights in last.parameters():
            nn.init.zeros_(weights)
        self.save()
        self._state |= {name: torch.zeros_like(self._state["weights"]) for name in ("first_moment", "second_moment")}
        self._state |= {name: torch.zeros(()) for name in ("slope", "steps", "baseline", "squared_advantages")}

    def save(self) -> None:
        self._state["weights"] = nn.utils.parameters_to_vector(self._network.parameters()).detach()

    def relevance(self, rows: Rows, tilt: Tensor | float = 0.0) -> Tensor:
        (agreement,) = self._visit.classifier.scan(
            rows, lambda logits, labels: [logits.softmax(1).gather(1, labels[:, None])[:, 0].nan_to_num()]
        )
        labels = torch.tensor(rows.labels)
        by_label = torch.bincount(labels, agreement) / torch.bincount(labels)
        # Centred on the site's mean alone, a rare class is dropped whole. On its label's alone, its wrong rows stay.
        agreement -= (by_label[labels] + agreement.mean()) / 2
        agreement /= agreement.std(correction=0).clamp_min(1e-6)
        with torch.no_grad():
            return (torch.cat(list(self._log_odds(rows))) + (self._state["slope"] + tilt) * agreement).sigmoid()

    def choose(self, rows: Rows) -> Tensor:
        """Draw a mask of at least one row, and remember it for the reward."""
        draw = torch.randn(())
        scores = self.relevance(rows, self._options.exploration * draw)
        mask = torch.bernoulli(scores).bool()
        while not mask.any():
            mask = torch.rand(len(rows)) < 0.5
        self._state |= {"mask": mask, "scores": scores, "draw": draw}
        return mask

    def learn(self, reward: float, rows: Rows) -> None:
        """Make the last choice likelier if it earned more than usual."""
        state = self._state
        if "mask" not in state:
            return
        advantage = reward - state["baseline"]
        state["steps"] += 1
        state["baseline"] += (1 - _BASELINE_DECAY) * advantage
        state["squared_advantages"] += advantage.square()
        typical = (state["squared_advantages"] / state["steps"]).sqrt().clamp_min(1e-8)
        step = self._options.slope_lr * advantage / typical * state.pop("draw")
        state["slope"] = (state["slope"] + step).clamp(-_MOST_SLOPE, _MOST_SLOPE)
        self._step_perceptron(loss_gradient(advantage, state.pop("mask"), state.pop("scores")), rows)

    def _step_perceptron(self, by_row: Tensor, rows: Rows) -> None:
        """Take one step of Adam, whose moments must be tensors of the state."""
        for log_odds, part in zip(self._log_odds(rows), by_row.split(_ROWS_AT_ONCE), strict=True):
            (log_odds * part).sum().backward()
        state, parameters = self._state, list(self._network.parameters())
        gradient = nn.utils.parameters_to_vector(each.grad for each in parameters if each.grad is not None)
        first = state["first_moment"].lerp_(gradient, 0.1) / (1 - 0.9 ** state["steps"])
        second = state["second_moment"].lerp_(gradient.square(), 0.001) / (1 - 0.999 ** state["steps"])
        state["weights"] = state["weights"] - self._options.selector_lr * first / (second.sqrt() + 1e-8)
        nn.utils.vector_to_parameters(state["weights"], parameters)

    def _log_odds(self, rows: Rows) -> Iterator[Tensor]:
        return (self._network(self._inputs(block)) for block in rows.blocks(_ROWS_AT_ONCE))

    def _inputs(self, rows: Rows) -> Tensor:
        """Join a coarse form of each row to its one-hot label."""
        classifier, encoding = self._visit.classifier, self._visit.site.encoding
        inputs = classifier.preprocess(torch.from_numpy(rows.inputs).to(classifier.device))
        labels = nn.functional.one_hot(torch.tensor(rows.labels), classifier.class_count)
        return torch.cat([row_kind(encoding).coarsen(inputs, encoding).cpu(), labels], 1)


def loss_gradient(advantage: Tensor | float, mask: Tensor, scores: Tensor) -> Tensor:
    """Return the gradient by each row's log-odds of −advantage·log P(mask), and of the penalty on an extreme mean."""
    outside = (scores.mean() - scores.mean().clamp(*_MEAN_SCORE_RANGE)).sign()
    return -advantage * (mask.float() - scores) + _COLLAPSE_PENALTY * outside * scores * (1 - scores) / len(scores)
