"""Secure sums, ε and the sites' policies, with real processes."""

import json
import random
import re
import time

import pytest
from deployment import Deployment
from private import SECURE, SITES
from support import metrics, model_bytes, train

import fedlnl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("runtime", ["runtime.workers=2", "runtime=processes", "runtime=simulation"])
def test_secure_sums_give_the_same_model_in_every_runtime(tmp_path, runtime):
    words = "partition.sites=3", "federation.rounds=2", "threads=1", "precision=fp32", "federation.train_alone=false"
    run = fedlnl.train(*words, SECURE, runtime, out=tmp_path / "run", progress=False)
    assert model_bytes(run.folder) == model_bytes(train(tmp_path / "here", SECURE).folder)


def test_sites_and_the_server_are_killed_at_random_and_the_model_is_the_same(tmp_path):
    draws, words = random.Random(0), (SECURE, "federation.rounds=60")
    with Deployment(tmp_path, SITES) as federation:
        starts = {name: lambda name=name: federation.site(name) for name in SITES}
        starts["server"] = lambda: federation.server(*words)
        processes = {name: start() for name, start in starts.items()}
        for name in ("south", "server", "north", "server"):
            federation.reaches(len(metrics(federation.run)) + draws.randint(1, 5))
            time.sleep(draws.random() / 10)
            processes[name].kill()
            assert len(metrics(federation.run)) < 60
            processes[name] = starts[name]()
        said = {name: process.exits() for name, process in processes.items()}
    assert {model_bytes(tmp_path / name) for name in ("run", *SITES)} == {model_bytes(federation.rehearsal(*words))}
    assert len({each for name in SITES for each in re.findall(r"show alike: (.*)", said[name])}) == 1
    assert "rows" not in said["server"].partition("round ")[0]


def test_a_job_waits_for_a_persons_approval_and_spends_its_epsilon(tmp_path):
    with Deployment(tmp_path, SITES, method="auto", rows=600) as federation:
        server, north = federation.server(SECURE, "privacy.epsilon=8"), federation.site("north", "policy.max_epsilon=9")
        north.says("The server says: 1 site in, 3 needed. Waiting for south, west")
        south, west = (
            federation.site("south", "policy.approve=true", typed="y\n"),
            federation.site("west", "policy.approve=true"),
        )
        code = re.search(r"add --approve (\w+)", said := west.exits(1))[1]
        assert "with noise: the number of rows" in said
        server.says("west is left out: its staff have not approved the job")
        for process in (federation.site("west", "policy.approve=true", "--approve", code), north, south):
            process.exits()
        assert "Differential privacy, ε = 8" in server.exits()
    assert json.loads((tmp_path / "north/scores.json").read_text())["scores"]["accuracy"] > 0.7
