"""The fixed sites of a job with secure sums or ε, and all that the server knows of them together."""

from common.sections import Section
from server.optimizer import Workload


class Cohort(Section):
    sites: tuple[str, ...]
    rows: int = 0
    """Those that train. Under ε, the count is noisy, and is of groups if there are any."""
    squares: int = 0
    """The sum of each site's rows squared."""
    batches: int = 0
    """The sum of each site's rows times its batches."""
    held_out: int = 0
    set_aside: int = 0
    trusted: int = 0
    withheld_columns: tuple[int, ...] = ()
    withheld_classes: tuple[int, ...] = ()
    share_left: float = 1.0
    """Of the privacy budget, once the features are scaled."""
    warnings: tuple[str, ...] = ()

    @property
    def all_rows(self) -> int:
        return self.rows + self.set_aside + self.held_out

    @property
    def workload(self) -> Workload:
        return Workload(self.squares / self.rows**2, self.batches / self.rows, self.squares / self.rows**2)
