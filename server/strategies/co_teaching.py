"""Co-teaching at the server: each of the two networks is averaged with its own counterparts."""

from typing import Any

from server.strategies.fedavg import Strategy
from server.strategies.rofl import ForgetOptions


class CoTeachingStrategy(Strategy):
    Options = ForgetOptions
    networks = 2

    def site_values(self, site: str) -> dict[str, Any]:
        return {"forget_rate": self.options.rate_in(self.settings)}
