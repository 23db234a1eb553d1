"""FedAvg in Apple's pfl-research."""

import os
from functools import partial

import numpy as np
import torch
from peer import Peer
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel

peer, rank = Peer(), int(os.environ["RANK"])
work = peer.work
np.random.seed(peer.options.seed)


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = peer.network

    def loss(self, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return peer.loss(inputs, labels)

    def metrics(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, object]:
        return {}


class Clock(TrainingProcessCallback):
    def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
        peer.end_round(rank)
        return False, Metrics()


class Unevaluated(PyTorchModel):
    """pfl has no setting that skips the evaluation in its first round."""

    def evaluate(self, *_: object, **__: object) -> Metrics:
        return Metrics()


module = Model()
sites = FederatedDataset(lambda site: Dataset(peer.site(site)), get_user_sampler("random", range(work.sites)))
FederatedAveraging().run(
    NNAlgorithmParams(work.rounds, work.rounds + 1, work.sites_per_round, val_cohort_size=None),
    SimulatedBackend(sites, None),
    Unevaluated(
        module,
        partial(torch.optim.SGD, momentum=work.momentum, fused=True),
        torch.optim.SGD(module.parameters(), lr=1.0),
    ),
    NNTrainHyperParams(local_num_epochs=work.epochs, local_learning_rate=work.lr, local_batch_size=work.batch_size),
    callbacks=[Clock()],
    send_metrics_to_platform=False,
)
if rank == 0:
    peer.save(peer.network.state_dict())
