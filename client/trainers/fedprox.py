"""FedProx (Li et al., MLSys 2020): a site's weights are held near the global ones. It ignores wrong labels."""

from pydantic import NonNegativeFloat

from client.trainers.fedavg import Trainer
from client.trainers.losses import ProximalTerm
from client.visit import Visit
from common.sections import MethodOptions


class FedProxOptions(MethodOptions):
    mu: NonNegativeFloat = 0.01
    """The pull towards the global weights."""


class FedProxTrainer(Trainer):
    Options = FedProxOptions

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.proximal_term = ProximalTerm(self.classifier.network)

    def before_step(self) -> None:
        self.proximal_term.pull(self.options.mu, squared=True)
