"""A site's part in the verdict on the labels. Only a K×K table and six numbers leave it."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from flwr.app import RecordDict
from torch import Tensor

from client.review.label_issues import Judgement, sureness_of
from client.visit import Visit
from common.noise import evidence
from common.noise.anchors import pair_table
from common.noise.evidence import Account, Finding, JudgedRows
from common.protocol import messages

_MOST_ROWS_FITTED, _MOST_LOGITS_FITTED = 50_000, 2_000_000


class LabelTest:
    """A site's labels beside a model's logits, which `blocks` yields for all its rows in order."""

    def __init__(self, visit: Visit, blocks: Callable[[Visit], Iterable[Tensor]]) -> None:
        self._visit, self._blocks = visit, blocks
        self._labels, self._classes = visit.site.data.labels_before_review.astype(np.int64), len(visit.site.classes)
        most = min(_MOST_ROWS_FITTED, _MOST_LOGITS_FITTED // self._classes)
        self._stride = math.ceil(len(self._labels) / most)
        self._told = messages.tensors_in(visit.content, messages.VERDICT)
        self._federation = Finding(*self._told["finding"].tolist()) if "finding" in self._told else None

    def anchors(self) -> RecordDict:
        return messages.pack({"rows": len(self._sample)}, arrays={"table": torch.from_numpy(self._own_pairs)})

    def evidence(self) -> RecordDict:
        fit = evidence.fit_accounts(self._judged, self._federation)
        values = evidence.summands(fit.finding) if self._visit.job.privacy.secure_sums else vars(fit.finding)
        return messages.pack(values, arrays={"table": torch.from_numpy(fit.counts).float()})

    def judgement(self) -> Judgement:
        (account, share), parts = self._conclusion, []
        for part, logits, columns in self._with_columns():
            chances = account.posterior(logits, columns)[np.arange(len(logits)), self._labels[part]]
            parts.append((chances, logits.argmax(1), sureness_of(logits)))
        chances, predicted, sureness = map(np.concatenate, zip(*parts, strict=True))
        return Judgement(chances, predicted, wrong_share=share, sureness=sureness)

    def accounts(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows, each with the account of them that `label_model_inputs` takes."""
        account = self._conclusion[0]
        for part, logits, columns in self._with_columns():
            yield part, np.stack([account.slope * logits + account.bias, np.log(columns)], dtype=np.float32)

    @cached_property
    def _conclusion(self) -> tuple[Account, float]:
        return evidence.conclusion(evidence.fit_accounts(self._judged, self._federation), self._federation)

    def _with_columns(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        own_weights = np.zeros(len(self._labels), np.float32)
        own_weights[:: self._stride] = self._own_weights
        done = 0
        for logits in [self._sample] if self._stride == 1 else map(_finite, self._blocks(self._visit)):
            part = slice(done, done := done + len(logits))
            rows = JudgedRows(logits, self._labels[part], self._judged.pairs, own_weights[part])
            yield part, logits, evidence.label_columns(rows, self._conclusion[0].strength)

    @cached_property
    def _sample(self) -> np.ndarray:
        parts, done = [], 0
        for logits in self._blocks(self._visit):
            parts.append(_finite(logits[-done % self._stride :: self._stride]))
            done += len(logits)
        return np.concatenate(parts)

    @cached_property
    def _own_weights(self) -> np.ndarray:
        return evidence.anchor_weights(self._sample)

    @cached_property
    def _own_pairs(self) -> np.ndarray:
        return pair_table(self._sample.argmax(1), self._labels[:: self._stride], self._own_weights, self._classes)

    @cached_property
    def _judged(self) -> JudgedRows:
        """The federation's anchors include this site's, unless it was absent or not among those asked."""
        told = self._told.get("pairs")
        pairs = self._own_pairs if told is None else np.maximum(told.numpy(), self._own_pairs)
        return JudgedRows(self._sample, self._labels[:: self._stride], pairs.astype(np.float64), self._own_weights)


def _finite(logits: Tensor) -> np.ndarray:
    return logits.nan_to_num().clamp(-1e6, 1e6).numpy()
