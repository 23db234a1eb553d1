"""The one local training loop, which every method runs with its own loss."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from client.batches import Batch, epoch_batches
from client.optimizers import fresh_optimizer
from client.visit import Visit
from common.models import find_architecture
from common.seeds import derive_seed


def run_epochs(visit: Visit, batch_loss: Callable[[Batch], Tensor]) -> Tensor:
    """Train the visit's classifier on the site's rows, and return the mean loss, still on the device."""
    settings, network = visit.job.train, visit.classifier.network
    optimizer = fresh_optimizer(network, settings, visit.values["lr"])
    # A stream of its own, so that all methods see the same batches whatever else they draw.
    generator = torch.Generator().manual_seed(derive_seed(visit.job.seed, "batches", *visit.place))
    batches = partial(
        epoch_batches, visit.site.source, settings.batch_size, _max_shift(visit), generator, visit.classifier.preprocess
    )
    total = torch.zeros((), device=visit.site.device)
    for _ in range(settings.epochs):
        network.train()
        losses, size = [], 0
        for batch in batches():
            if (size := len(batch.labels)) == 1:
                _freeze_batch_norm(network)
            loss = batch_loss(batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
        # Only the last batch may be short.
        stacked = torch.stack(losses)
        total += settings.batch_size * stacked[:-1].sum() + size * stacked[-1]
    return total / (settings.epochs * len(visit.site.rows))


def _max_shift(visit: Visit) -> int | None:
    shape, augment = visit.site.rows.shape, visit.job.train.augment
    architecture = find_architecture(visit.job.model, shape, visit.site.encoding.backbone)
    wanted = architecture.convolutional if augment == "auto" else augment
    return architecture.max_shift if wanted and len(shape) == 3 else None


def _freeze_batch_norm(network: nn.Module) -> None:
    """One row has no batch statistics, so it is normalised by the running ones. Only an epoch's end can follow."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
