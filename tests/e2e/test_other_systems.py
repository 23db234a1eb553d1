"""What Windows and macOS do differently, as far as Linux can stand in for them."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from support import FEDLNL, PROJECT, as_file, blobs, read_rows, train

from fedlnl.supervision import children


def test_redirected_output_holds_any_letter(tmp_path):
    arrays = {
        name: np.array(["łagodny", "złośliwy", "良性"])[each] if name[0] == "y" else each
        for name, each in blobs().items()
    }
    run = train(tmp_path / "run", *as_file(tmp_path, arrays))
    done = subprocess.run(
        [FEDLNL, "predict", run, tmp_path / "data.npz"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert done.returncode == 0, done.stderr
    assert "łagodny" in done.stdout.decode()


def test_the_workspace_goes_where_a_mapped_file_cannot_be_deleted(tmp_path, monkeypatch):
    remove = shutil.rmtree

    def as_on_windows(path, **options):
        if str(path) not in Path("/proc/self/maps").read_text():
            remove(path, **options)

    monkeypatch.setattr(shutil, "rmtree", as_on_windows)
    train(tmp_path)
    assert not (tmp_path / ".workspace").exists()


def test_a_list_that_is_open_in_excel_gets_its_successor_beside_it(tmp_path, monkeypatch, caplog):
    train(tmp_path)
    locked, replace = tmp_path / "sites/site-1/label_issues.csv", Path.replace

    def as_on_windows(self, target):
        if Path(target) == locked:
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    before = read_rows(locked)
    assert train(tmp_path, "federation.rounds=3").summary["details"]["sites"]["site-1"]["flagged"] is not None
    assert read_rows(locked) == before != read_rows(locked.with_name("label_issues-new.csv"))
    assert "is open in another program" in caplog.text


def test_a_childs_command_is_found_on_the_childs_path(tmp_path, monkeypatch):
    started = []
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(
        children, "python_module", lambda _, *command: started.append(command) or [sys.executable, "-c", ""]
    )
    with children.running("It", ["flower-superlink"], children.child_environment(tmp_path), tmp_path, tmp_path / "log"):
        assert Path(started[0][0]).is_file()


@pytest.mark.parametrize("runtime", ["runtime.workers=1", pytest.param("runtime=simulation", marks=pytest.mark.slow)])
def test_sockets_fit_under_a_long_temporary_folder(tmp_path, monkeypatch, runtime):
    import fedlnl

    (long := tmp_path / ("t" * 100)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert fedlnl.train(
        runtime, "federation.rounds=1", "partition.sites=2", out=tmp_path / "run", progress=False
    ).accuracy


def test_a_checkout_has_unix_line_ends_on_every_system():
    assert "* text=auto eol=lf" in (PROJECT / ".gitattributes").read_text().splitlines()


@pytest.mark.parametrize("words", [["train"], ["init", "north.csv", "--out", "config.yaml"]])
@pytest.mark.parametrize("seconds", [0.03, 0.2, 1.0])
def test_ctrl_c_in_the_first_moments_gives_no_traceback(tmp_path, words, seconds):
    code = "from fedlnl.cli.main import main; print(flush=True); main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *words], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, "Traceback" in said) == (130, False), said
