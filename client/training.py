"""The one local training loop, which every method runs with its own loss."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor, nn

from client.batches import Batch, Source, all_epochs, epoch_batches
from client.optimizers import fresh_optimizer
from client.visit import Visit
from common.seeds import derive_seed

_MOST_VALUES_KEPT = 2**21


class Shuffler:
    """Draws from a stream of its own, so that all methods see the same batches whatever else they draw."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._generator = torch.Generator().manual_seed(derive_seed(visit.job.seed, "batches", *visit.place))

    def epoch(self, source: Source) -> Iterator[Batch]:
        visit = self._visit
        size, preprocess = visit.job.train.batch_size, visit.classifier.preprocess
        return epoch_batches(source, size, visit.augmentation, self._generator, preprocess)

    def epochs(self, source: Source) -> Iterator[Batch]:
        train, preprocess = self._visit.job.train, self._visit.classifier.preprocess
        is_small = train.epochs * len(source.labels) * math.prod(preprocess.shape) <= _MOST_VALUES_KEPT
        if is_small and not self._visit.augmentation and not self._visit.architecture.convolutional:
            return all_epochs(source, train.batch_size, train.epochs, self._generator, preprocess)
        return chain.from_iterable(self.epoch(source) for _ in range(train.epochs))

    def endless(self, source: Source) -> Iterator[Batch]:
        while True:
            yield from self.epoch(source)


class Descent:
    """One optimiser's steps during a visit. `before_step` may change the gradients, or step another optimiser."""

    def __init__(
        self, visit: Visit, network: nn.Module | None = None, before_step: Callable[[], None] = lambda: None
    ) -> None:
        self._network = visit.classifier.network if network is None else network
        self._optimizer = fresh_optimizer(self._network, visit.job.train, visit.values["lr"])
        self._before_step = before_step

    def run(self, batches: Iterable[Batch], batch_loss: Callable[[Batch], Tensor]) -> Tensor:
        """Take a step on each batch, and return the mean loss of a row, still on the device."""
        losses, sizes = [], list[int]()
        for batch in batches:
            if not sizes or sizes[-1] == 1:
                self._network.train()
            sizes.append(len(batch.labels))
            if sizes[-1] == 1:
                _freeze_batch_norm(self._network)
            loss = batch_loss(batch)
            loss.backward()
            self._before_step()
            self._optimizer.step()
            self._optimizer.zero_grad()
            losses.append(loss.detach())
        return (torch.stack(losses) * torch.tensor(sizes, device=losses[0].device)).sum() / sum(sizes)


def _freeze_batch_norm(network: nn.Module) -> None:
    """One row has no batch statistics, so it is normalised by the running ones."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
