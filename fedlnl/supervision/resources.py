"""How many sites train side by side, and on how many threads each."""

from dataclasses import dataclass

import torch
from joblib import cpu_count

from common.devices import choose_device
from common.settings import Settings

# With small batches, one process cannot launch kernels as fast as a GPU runs them.
_WORKERS_ON_A_GPU = 5


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    gpus: int


def plan_resources(settings: Settings, sites: int) -> Resources:
    """Small batches use threads badly, so cores go to more sites first and to more threads only after that."""
    # joblib's count respects a container's quota and a Slurm allocation.
    cores, busy = cpu_count(), sites if settings.privacy.has_cohort else settings.federation.round_size(sites)
    on_gpu = choose_device(settings.device).type == "cuda"
    gpus = (1 if ":" in settings.device else torch.cuda.device_count()) if on_gpu else 0
    workers = settings.runtime.workers
    if workers == "auto":
        side_by_side = max(1, cores // (1 if settings.threads == "auto" else settings.threads))
        workers = min(busy, side_by_side, _WORKERS_ON_A_GPU * gpus or side_by_side)
    threads = max(1, cores // max(1, min(workers, busy))) if settings.threads == "auto" else settings.threads
    if settings.runtime.address and settings.threads == "auto":
        threads = 1  # this machine's cores say nothing about the cluster's
    return Resources(min(workers, sites), threads, gpus)
