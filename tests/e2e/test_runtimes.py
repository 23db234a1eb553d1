"""The command, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
from support import FEDLNL, PROJECT, command, metrics, model_bytes, model_for, train, wait_until

from fedlnl.runtimes.simulation import ray_environment
from fedlnl.supervision.children import child_environment, free_port, running, wait_for_port

# Batch norm, augmentation, unequal sites and sampling: all that could come out in another order.
JOB = (
    *("model=cnn", "partition=dirichlet", "partition.sites=4", "federation.sites_per_round=3", "federation.rounds=8"),
    *("threads=1", "precision=fp32", "device=cpu", "seed=3"),
)
RUNTIMES = ["local", "processes", "simulation"]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return train(tmp_path_factory.mktemp("reference"), *JOB).folder


@contextmanager
def training(out, *words):
    """Start the command, and yield it with all its descendants once two rounds are done."""
    arguments = [FEDLNL, "train", *JOB, *words, "--out", out]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_until(lambda: len(metrics(out)) >= 2 or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()


def alive(processes):
    survivors = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            survivors += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return survivors


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_killed_run_leaves_no_process_and_resumes_to_the_same_model(tmp_path, reference, runtime):
    out = tmp_path / "run (1)"
    with training(out, f"runtime={runtime}", "federation.rounds=8") as (process, descendants):
        os.killpg(process.pid, signal.SIGKILL)
    assert len(descendants) >= 3
    wait_until(lambda: not alive(descendants), seconds=30)
    assert not (out / "summary.json").exists()

    # Flower users often keep files with these names.
    for name in ("client", "server", "common"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    resumed = command("train", *JOB, f"runtime={runtime}", "--out", out, "--json", cwd=tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert "Resuming after round" in resumed.stderr
    assert json.loads(resumed.stdout) == json.loads((out / "summary.json").read_text())
    assert model_bytes(out) == model_bytes(reference)
    assert [line["round"] for line in metrics(out)] == list(range(1, 9))
    for name in ("transition.csv", "sites/site-2/label_issues.csv"):
        assert (out / name).read_text() == (reference / name).read_text()
    assert not (out / ".workspace").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", [["runtime.workers=1"], ["runtime.workers=3"], ["runtime=processes"], ["runtime=simulation"]]
)
def test_an_unbroken_run_writes_the_same_model(tmp_path, reference, words):
    assert command("train", *JOB, *words, "--out", tmp_path).returncode == 0
    assert model_bytes(tmp_path) == model_bytes(reference)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES[1:])
@pytest.mark.parametrize("method", ["dividemix", "fedcorr", "flrd", "rofl", "s_adaptation"])
def test_a_method_with_state_or_messages_of_its_own_writes_the_same_model(tmp_path, method, runtime):
    job = *JOB, f"method={method}", model_for(method, "mlp"), "federation.rounds=4"
    assert command("train", *job, f"runtime={runtime}", "--out", tmp_path / "run").returncode == 0
    assert model_bytes(tmp_path / "run") == model_bytes(train(tmp_path / "here", *job).folder)


@pytest.mark.parametrize("runtime", ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in RUNTIMES[1:])])
def test_ctrl_c_exits_130_and_ends_everything(tmp_path, runtime):
    with training(tmp_path, f"runtime={runtime}", "federation.rounds=9999") as (process, descendants):
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "The same command resumes" in errors
    assert "Traceback" not in errors
    assert not alive(descendants)


@pytest.mark.parametrize("runtime", ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in RUNTIMES[1:])])
def test_a_run_that_diverges_exits_1_and_names_a_site(tmp_path, runtime):
    done = command("train", f"runtime={runtime}", "partition.sites=2", "train.lr=1e30", "--out", tmp_path)
    assert done.returncode == 1
    assert "site-1 is left out" in done.stderr
    assert "lower train.lr" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_run_goes_on_when_a_worker_dies_and_ends_when_all_have(tmp_path):
    with training(tmp_path, "runtime.workers=2", "federation.rounds=9999") as (process, descendants):
        first, second = [each for each in descendants if not each.children()]
        first.kill()
        reached = len(metrics(tmp_path))
        wait_until(lambda: len(metrics(tmp_path)) > reached + 3 or process.poll() is not None)
        assert process.poll() is None
        second.kill()
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "A worker died" in errors
    assert {line["replies"] for line in metrics(tmp_path)} == {3}
    assert "Traceback" not in errors


@pytest.mark.slow
def test_a_site_that_hangs_is_left_out_after_the_timeout(tmp_path):
    words = "runtime.workers=2", "federation.rounds=9999", "federation.round_timeout=5"
    with training(tmp_path, *words) as (_, descendants):
        next(each for each in descendants if not each.children()).suspend()
        wait_until(lambda: any(line["replies"] == 2 for line in metrics(tmp_path)), seconds=60)
    assert "did not reply within 5 s" in (tmp_path / "train.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_no_address_but_loopback_is_contacted(tmp_path, runtime):
    """The run is shut into a network of its own, and every attempt to get out is recorded."""
    isolated = ["unshare", "--net", "--map-root-user"]
    if not all(map(shutil.which, ["strace", "ip", "unshare"])) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs strace, ip and network namespaces")
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-s", "0", "-o", trace]
    job = [FEDLNL, "train", f"runtime={runtime}", "partition.sites=2", "federation.rounds=1", "--out", tmp_path / "run"]
    subprocess.run([*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *strace, *job], check=True)
    calls = [line for line in trace.read_text().splitlines() if "sa_family=" in line]
    outward = [line for line in calls if "AF_INET" in line and "127.0.0.1" not in line and '"::1"' not in line]
    assert calls
    assert [*outward, *(line for line in calls if "htons(53)" in line)] == []


@pytest.mark.slow
def test_plain_flwr_run_trains_the_demo_on_as_many_sites_as_nodes(tmp_path):
    environment = ray_environment(child_environment(tmp_path), tmp_path / "home")
    port = free_port()
    (tmp_path / "flower").mkdir()
    (tmp_path / "flower" / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    )
    link = ["flower-superlink", "--simulation", "--insecure", "--port", str(port)]
    with running("The SuperLink", link, environment, tmp_path, tmp_path / "log") as process:
        wait_for_port(port, process)
        flwr = [sys.executable, "-c", "from flwr.cli.app import app; app()", "run", ".", "--stream"]
        nodes = ["--federation-config", "num-supernodes=3 client-resources-num-cpus=1"]
        done = subprocess.run([*flwr, *nodes], cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert "Test accuracy" in done.stdout, done.stdout + done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    assert sorted(path.name for path in (folder / "sites").iterdir()) == ["site-0", "site-1", "site-2"]
    demo = train(tmp_path / "local", f"federation.rounds={len(metrics(folder))}")
    assert model_bytes(folder) == model_bytes(demo.folder)
