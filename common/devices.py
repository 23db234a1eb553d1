"""Where and how precisely tensors are computed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from common.errors import FedLNLError, InputError
from common.settings import Precision

MEMORY_REMEDY = "lower runtime.workers, or in a new run train.batch_size"


def choose_device(setting: str, worker: int = 0) -> torch.device:
    """Resolve the `device` setting. Workers take the GPUs in turn, unless it names one."""
    gpus = 0 if setting == "cpu" else torch.cuda.device_count()
    if setting == "cpu" or (setting == "auto" and not (gpus and torch.cuda.is_available())):
        return torch.device("cpu")
    index = int(setting.partition(":")[2] or worker % max(gpus, 1))
    if index >= gpus:
        raise InputError(f"device={setting} is not available: PyTorch sees {gpus or 'no'} GPUs. Use device=auto.")
    return torch.device("cuda", index)


def uses_bfloat16(precision: Precision, device: torch.device, pays_on_a_cpu: bool) -> bool:
    """On a CPU, a small dense network would spend more on converting its weights than it saves."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return pays_on_a_cpu and torch.cpu._is_avx512_bf16_supported()


def choosing_kernels(precision: Precision) -> AbstractContextManager[None]:
    """On a GPU, `fp32` takes repeatable convolutions at full precision, and the others whichever are fastest."""
    exact = precision == "fp32"
    return torch.backends.cudnn.flags(enabled=True, benchmark=not exact, deterministic=exact, allow_tf32=not exact)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators inside the block, and leave the caller's as they were."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has a class for it only on a GPU, and not even there when a context cannot be made."""
    said = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("can't allocate memory", "not enough memory", "out of memory")
    )
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise FedLNLError(f"Out of memory: {MEMORY_REMEDY}. No finished round is lost.") from None
