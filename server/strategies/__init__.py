"""Each method's work at the server."""

from server.strategies.fedavg import Strategy
from server.strategies.fedlnl import FedLNLStrategy
from server.strategies.known_transition import KnownTransitionStrategy

STRATEGIES: dict[str, type[Strategy]] = {
    "fedavg": Strategy,
    "fedlnl": FedLNLStrategy,
    "known_transition": KnownTransitionStrategy,
}
