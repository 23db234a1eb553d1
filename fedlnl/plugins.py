"""What another package registers under the entry point group `fedlnl.methods`."""

from dataclasses import dataclass
from pathlib import Path

from client.trainers.fedavg import Trainer
from server.strategies.fedavg import Strategy


@dataclass(frozen=True)
class Method:
    """A method is its difference from FedAvg, so each part may be left out."""

    strategy: type[Strategy] = Strategy
    trainer: type[Trainer] = Trainer
    config: Path | None = None
    """A YAML file with the defaults of its `method.*` keys."""
