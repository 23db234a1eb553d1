"""One training run, from checked settings to a finished run folder."""

import importlib.util
from pathlib import Path

from common.devices import announce_device, explaining_lack_of_memory
from common.errors import InputError
from common.settings import Settings
from fedlnl import run_folder
from fedlnl.config.complete import complete_settings
from fedlnl.preparation import prepare
from fedlnl.reports.progress import showing_notices
from fedlnl.results import write_results
from fedlnl.run import Run
from fedlnl.runtimes import RUNTIMES, Runtime
from fedlnl.supervision.resources import plan_resources
from fedlnl.tracking import check_tracking
from fedlnl.watching import watching
from fedlnl.workspace import workspace_for


def run_training(settings: Settings, out: Path | None, progress: bool, runtime: Runtime | None = None) -> Run:
    """Train, or resume. Everything that can be checked is, before the run folder is touched."""
    if settings.runtime.name == "simulation" and not importlib.util.find_spec("ray"):
        raise InputError('runtime=simulation needs Ray. In the project\'s folder, run: pip install ".[simulation]"')
    check_tracking(settings)
    with showing_notices(progress) as console, explaining_lack_of_memory():
        settings = complete_settings(settings, out)
        out = out or run_folder.default_folder(settings)
        run_folder.check_usable(out, settings)
        announce_device(settings.device)
        federation = prepare(settings, out)
        truth, sites = federation.truth, len(federation.sites)
        resources = plan_resources(settings, sites)
        with run_folder.claim(out, settings), workspace_for(out, settings, federation, resources) as workspace:
            del federation
            with watching(console, settings, out, sites, progress) as observer:
                (runtime or RUNTIMES[settings.runtime.name])(workspace, observer)
                return write_results(out, observer.summary, truth)
