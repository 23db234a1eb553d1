"""Each method's work at a site. A server can choose among these names, and among nothing else."""

from client.trainers.fedavg import Trainer
from client.trainers.fedlnl import FedLNLTrainer
from client.trainers.known_transition import KnownTransitionTrainer

TRAINERS: dict[str, type[Trainer]] = {
    "fedavg": Trainer,
    "fedlnl": FedLNLTrainer,
    "known_transition": KnownTransitionTrainer,
}
