"""The Python interface."""

import hashlib
import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from common.data.cache import cache_folder
from common.files import write_bytes
from fedlnl.applying import apply_files
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat, from_values, from_words
from fedlnl.frame_settings import save_corrections, settle_frames
from fedlnl.reports.run_files import read_summary
from fedlnl.run import Run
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

    A data frame can stand wherever `data` names a table: `data={"sites": {"north": frame}, "label": "outcome"}`.
    Without a `config`, the columns and the model are then drafted as by `fedlnl init`. A copy of each frame is kept in
    your cache folder, so that the run can be resumed.

    Args:
        config: A YAML file of settings, which the others override.
        out: The run folder. By default, a name under runs/ that follows from the settings.
        arrays: Data in memory, under the names that `data=arrays` reads from a file.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: A setting or a file is wrong.
        FedLNLError: The run failed. Its checkpoint is intact.
    """
    flat: Flat = {} if arrays is None else {"data.name": "arrays", "data.path": str(_cache_arrays(arrays))}
    for override in (*overrides, settings):
        flat |= from_words([override]) if isinstance(override, str) else from_values(override)
    flat, file, origins = settle_frames(flat, Path(config) if config else None, progress)
    return replace(run_training(resolve_settings(flat, file), Path(out) if out else None, progress), origins=origins)


def apply(run: Run | PathLike, corrections: Any, out: PathLike | None = None, progress: bool = True) -> Run:
    """Train a finished run again with these reviews, and with those that it had, as `fedlnl apply` does.

    Args:
        run: What `train` returned, or its folder.
        corrections: Rows of the run's queues, with a further column `corrected_label`. Confirm the right labels too,
            and leave the cell empty where nobody has looked. A series of labels with the sites' index will also do,
            and so will a dict with one of either for each site.
        out: The new run's folder. By default it is beside the first, which is kept.
        progress: Whether to show progress on standard error.
    """
    origins, sites = run.origins if isinstance(run, Run) else {}, read_summary(Path(run))["details"]["sites"]
    files = save_corrections(corrections, {name: origins.get(name) for name in sites})
    return replace(apply_files(Path(run), files.items(), Path(out) if out else None, progress), origins=origins)


def _cache_arrays(arrays: Mapping[str, Any]) -> Path:
    """Save arrays under a name that follows from their content, so that a run's config.yaml can name them."""
    plain = {name: np.asarray(arrays[name]) for name in sorted(arrays)}
    # Data frames hold text as Python objects.
    plain = {name: np.array(values.tolist()) if values.dtype == object else values for name, values in plain.items()}
    content = io.BytesIO()
    np.savez(content, **plain)  # type: ignore[arg-type]
    path = cache_folder() / "arrays" / hashlib.sha256(content.getbuffer()).hexdigest()[:16] / "arrays.npz"
    if not path.exists():
        write_bytes(path, content.getvalue(), private=True)
    return path
