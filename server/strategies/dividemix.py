"""DivideMix at the server: each of the two networks is averaged with its own counterparts."""

from server.strategies.fedavg import Strategy


class DivideMixStrategy(Strategy):
    networks = 2
