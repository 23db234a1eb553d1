"""The Python interface."""

import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from common.files import write_bytes
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_values, from_words
from fedlnl.results import Run
from fedlnl.training import run_training

PathLike = str | os.PathLike[str]


def train(
    *overrides: str | Mapping[str, Any],
    config: PathLike | None = None,
    out: PathLike | None = None,
    arrays: Mapping[str, Any] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train as `fedlnl train` does. The same call again resumes.

    Settings may be words (`"noise.rate=0.3"`), mappings (`{"noise.rate": 0.3}`) or keywords (`method="fedavg"`,
    `federation={"rounds": 5}`), and later ones win.

    Args:
        config: A YAML file of settings, which the others override.
        out: The run folder. By default, a name under runs/ that follows from the settings.
        arrays: Data in memory, under the names that `data=arrays` reads from a file.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: A setting or a file is wrong.
        FedLNLError: The run failed. Its checkpoint is intact.
    """
    flat = {} if arrays is None else {"data.name": "arrays", "data.path": str(_cache_arrays(arrays))}
    for override in (*overrides, settings):
        flat |= from_words([override]) if isinstance(override, str) else from_values(override)
    resolved = resolve_settings(flat, Path(config) if config else None)
    return run_training(resolved, Path(out) if out else None, progress)


def _cache_arrays(arrays: Mapping[str, Any]) -> Path:
    """Save arrays under a name that follows from their content, so that a run's config.yaml can name them."""
    plain = {name: np.asarray(arrays[name]) for name in sorted(arrays)}
    # Data frames hold text as Python objects.
    plain = {name: np.array(values.tolist()) if values.dtype == object else values for name, values in plain.items()}
    content = io.BytesIO()
    np.savez(content, **plain)  # type: ignore[arg-type]
    path = user_cache_path("fedlnl") / "arrays" / hashlib.sha256(content.getbuffer()).hexdigest()[:16] / "arrays.npz"
    if not path.exists():
        write_bytes(path, content.getvalue(), private=True)
    return path
