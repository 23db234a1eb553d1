"""FedLNL for a Flower app of your own, with no Hydra and no run folder. docs/extending.md shows the changed lines."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from logging import WARNING
from typing import TYPE_CHECKING, Any

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg
from torch import Tensor

from fedlnl.shadowing import check_packages

if TYPE_CHECKING:
    import pandas as pd

check_packages(("common",))

from common.noise.transition import fedlnl_step, first_concentration, label_posterior, normalise_rows  # noqa: E402

__all__ = ["FedLNL", "FedLNLLoss", "rank_labels"]

_BELIEF, _CONSTANTS = "fedlnl-belief", "fedlnl-constants"


@dataclass(frozen=True)
class _Constants:
    diversity_weight: float
    decay: float
    count_weight: float


class FedLNL(FedAvg):
    """Flower's FedAvg, which also carries the belief about the label noise. Other keywords are FedAvg's."""

    def __init__(
        self,
        num_classes: int,
        *,
        diversity_weight: float = 0.01,
        decay: float = 0.998,
        count_weight: float = 0.002,
        prior_diagonal: float = 50.0,
        prior_floor: float = 0.001,
        **fedavg: Any,
    ) -> None:
        super().__init__(**fedavg)
        self._constants = _Constants(diversity_weight, decay, count_weight)
        self.concentration = first_concentration(num_classes, prior_diagonal, prior_floor)

    @property
    def transition(self) -> Tensor:
        """The learned matrix: [i, j] is the chance that true class i is labelled j."""
        return normalise_rows(self.concentration)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._with_belief(super().configure_train(server_round, arrays, config, grid))

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._with_belief(super().configure_evaluate(server_round, arrays, config, grid))

    def _with_belief(self, requests: Iterable[Message]) -> list[Message]:
        requests, belief = list(requests), _as_record(self.concentration)
        for request in requests:
            request.content[_BELIEF], request.content[_CONSTANTS] = belief, ConfigRecord(asdict(self._constants))
        return requests

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        kept, beliefs = [], []
        for reply in replies:
            if reply.has_error():
                kept.append(reply)
                continue
            belief = _belief_in(reply.content, "A node's reply lacks its belief: send loss.attach(content).")
            del reply.content[_BELIEF]
            if belief.shape == self.concentration.shape and belief.isfinite().all() and belief.min() >= 0:
                kept.append(reply)
                beliefs.append((belief, next(iter(reply.content.metric_records.values()), MetricRecord())))
            else:
                log(WARNING, "Node %d is left out: its belief is not a matrix of counts", reply.metadata.src_node_id)
        averaged = super().aggregate_train(server_round, kept)
        if beliefs:
            rows = torch.tensor([metrics[self.weighted_by_key] for _, metrics in beliefs], dtype=torch.float32)
            self.concentration = torch.tensordot(rows / rows.sum(), torch.stack([belief for belief, _ in beliefs]), 1)
        return averaged


class FedLNLLoss:
    """Takes the place of `nn.CrossEntropyLoss()` for one training request. Each call also updates the belief."""

    def __init__(self, request: Message) -> None:
        self.concentration = _belief_in(request.content, "The request lacks the belief: use the FedLNL strategy.")
        self._constants: dict[str, Any] = dict(request.content.config_records[_CONSTANTS])

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if logits.shape[1:] != self.concentration.shape[1:]:
            raise ValueError(
                f"The logits have shape {tuple(logits.shape)}, but num_classes is {len(self.concentration)}."
            )
        with torch.autocast(logits.device.type, enabled=False):
            belief = self.concentration.to(logits.device)
            loss, self.concentration = fedlnl_step(logits.float(), labels, belief, **self._constants)
        return loss

    def attach(self, content: RecordDict) -> RecordDict:
        """Add the updated belief to a reply's content, and return that."""
        content[_BELIEF] = _as_record(self.concentration)
        return content


def rank_labels(logits: Tensor, labels: Tensor, transition: Tensor | Message) -> "pd.DataFrame":
    """Rank labels from the most suspect, in the columns of label_issues.csv. `id` is the row's number.

    `transition` is the strategy's matrix, or any training or evaluation request that the strategy sent.
    """
    import pandas as pd

    if isinstance(transition, Message):
        transition = normalise_rows(
            _belief_in(transition.content, "The request lacks the belief: use the FedLNL strategy.")
        )
    given = torch.as_tensor(labels).long().cpu()
    probs = torch.as_tensor(logits).detach().float().cpu().softmax(1)
    # A learned matrix is nearly zero in most cells. Unsoftened, it would take every unusual mistake for a right label.
    posterior, _ = label_posterior(probs, (transition.cpu() / 2 + 0.5 / len(transition)).T[given])
    scores, predicted = posterior.gather(1, given[:, None])[:, 0].nan_to_num(), probs.argmax(1)
    columns = {
        "id": torch.arange(len(given)),
        "is_label_issue": (scores < 0.5) & (predicted != given),
        "label_score": scores,
        "given_label": given,
        "predicted_label": predicted,
    }
    table = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
    return table.sort_values("label_score", kind="stable", ignore_index=True)


def _as_record(concentration: Tensor) -> ArrayRecord:
    return ArrayRecord([concentration.cpu().numpy()])


def _belief_in(content: RecordDict, complaint: str) -> Tensor:
    if _BELIEF not in content.array_records:
        raise ValueError(complaint)
    return torch.tensor(content.array_records[_BELIEF].to_numpy_ndarrays()[0], dtype=torch.float32)
