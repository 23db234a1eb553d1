import os
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import settings

HF_HOME = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell ignores Ctrl-C for a job in the background, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def same_draws():
    """Which tests a worker ran before differs from run to run, and must not decide this one's random weights."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
