"""Where and how precisely tensors are computed."""

import ctypes.util
import logging
import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from common.errors import FedLNLError, InputError, first_line
from common.settings import Precision
from common.work import progress_logger

logger = logging.getLogger("fedlnl")

CPU = torch.device("cpu")
MEMORY_REMEDY = "lower runtime.workers, or in a new run train.batch_size"
_GPU_REMEDY = "Update the driver, or install a build of PyTorch for this card"


def choose_device(setting: str, worker: int = 0, in_float64: bool = False) -> torch.device:
    """Resolve the `device` setting. Workers take the GPUs that work in turn, unless it names one.

    Apple's GPUs have no float64, so work that is `in_float64` stays on the CPU there.
    """
    if setting == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("device=mps is not available: PyTorch sees no Apple GPU. Use device=auto.")
        return CPU if in_float64 else torch.device("mps")
    gpus = 0 if setting == "cpu" else _gpu_count()
    if not gpus and setting in ("cpu", "auto"):
        return CPU
    named = [int(index) for index in setting.split(":")[1:]]
    if max(named, default=0) >= gpus:
        raise InputError(f"device={setting} is not available: PyTorch sees {gpus or 'no'} GPUs. Use device=auto.")
    for index in named or [(worker + turn) % gpus for turn in range(gpus)]:
        if not (fault := _gpu_fault(index)):
            return torch.device("cuda", index)
    if setting != "auto":
        raise InputError(f"device={setting} does not work ({fault}). {_GPU_REMEDY}, or use device=cpu.")
    _warn_once(f"The GPU does not work ({fault}), so the CPU is used. {_GPU_REMEDY}.")
    return CPU


@cache
def _gpu_count() -> int:
    """PyTorch asks the driver each time until CUDA has started, and a rehearsal asks for each of its sites."""
    return torch.cuda.device_count()


@cache
def _gpu_fault(index: int) -> str:
    """A card is listed even if its driver is broken, or PyTorch has no kernels for it. Only running one tells."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=torch.device("cuda", index)).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        if is_out_of_memory(error):
            raise
        return first_line(error)
    return ""


@cache
def _warn_once(text: str) -> None:
    logger.warning("%s", text)


@cache
def count_gpus_before_forking() -> int:
    """Where NVML cannot count them, as with MIG, PyTorch would start CUDA, which no forked process can then use."""
    if not torch.backends.cuda.is_built() or not (torch.version.hip or ctypes.util.find_library("cuda")):
        return 0  # without the seconds that another import of PyTorch takes
    answer = subprocess.run(
        [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"], capture_output=True
    )
    return 0 if answer.returncode else int(answer.stdout.split()[-1])


def announce_device(setting: str) -> None:
    device = choose_device(setting)
    name = {"cpu": "the CPU", "mps": "Apple's GPU"}.get(
        device.type
    ) or f"{torch.cuda.get_device_name(device)} ({device})"
    others = _gpu_count() - 1 if device.type == "cuda" and ":" not in setting else 0
    progress_logger.info("Computing on %s%s", name, f", one of {others + 1} GPUs" if others else "")


def moved(tensors: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """Return the tensors on the device. A copy to or from a GPU waits for it, so those of one type cross together."""
    groups, result = defaultdict[tuple[torch.device, torch.dtype], list[str]](list), dict(tensors)
    for name, tensor in tensors.items():
        if tensor.device.type != device.type:
            groups[tensor.device, tensor.dtype].append(name)
    for names in groups.values():
        joined = torch.cat([tensors[name].detach().flatten() for name in names]).to(device)
        parts = joined.split([tensors[name].numel() for name in names])
        result |= {name: part.view(tensors[name].shape) for name, part in zip(names, parts, strict=True)}
    return result


def uses_bfloat16(precision: Precision, device: torch.device, convolutional: bool) -> bool:
    """On a CPU, perceptrons train in NumPy and frozen encoders run in 8-bit integers instead."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and convolutional and torch.cpu._is_avx512_bf16_supported()


def choosing_kernels(precision: Precision) -> AbstractContextManager[None]:
    """On a GPU, `fp32` takes repeatable convolutions at full precision, and the others whichever are fastest."""
    exact = precision == "fp32"
    return torch.backends.cudnn.flags(enabled=True, benchmark=not exact, deterministic=exact, allow_tf32=not exact)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators inside the block, and leave the caller's CPU and CUDA ones as they were."""
    gpus = [device.index] if device.type == "cuda" else []
    if device.type == "mps":
        torch.mps.manual_seed(seed)
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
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


def using_one_blas_thread() -> AbstractContextManager[Any]:
    """For NumPy and SciPy, whose idle threads spin and slow the sites beside this one."""
    return _blas_libraries().limit(limits=1)


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a library of its own, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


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
