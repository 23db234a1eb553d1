"""Faults in operation, with real sites' rules: they come and go, and a round that falls short is repeated."""

import pytest
from private import SITES, tables
from real_sites import Federation, Stopped
from support import metrics, settings, train

import fedlnl
from client.trainers import FedLNLTrainer
from common.errors import FedLNLError
from fedlnl.run_folder import default_folder


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("server.loop.pause_after", lambda attempt: 0)


@pytest.mark.parametrize(
    ("words", "quorums"),
    [
        ([], [1, 2, 2, 2, 5]),
        (["federation.max_site_share=0.3"], [1, 2, 3, 4, 5]),
        (["federation.min_replies=1"], [1] * 5),
    ],
)
def test_one_site_is_no_quorum(words, quorums):
    assert [settings(*words).federation.quorum(sites) for sites in (1, 2, 3, 4, 100)] == quorums


def test_a_resume_may_change_the_quorum_and_the_timeouts_and_still_finds_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = train(None, "federation.min_replies=3", "federation.round_timeout=500").folder
    for rounds, quorum in ((3, 2), (4, 1)):
        run = train(
            None, f"federation.rounds={rounds}", f"federation.min_replies={quorum}", "federation.finish_timeout=99"
        )
        assert (run.folder, run.summary["rounds"]) == (first, rounds)
    stored = fedlnl.config.resolve.resolve_settings({}, first / "config.yaml")
    assert default_folder(stored, identity="another federation") != first


def test_a_server_does_not_wait_for_more_sites_than_are_admitted(tmp_path):
    federation = Federation(tables(tmp_path))

    def admitted():
        return SITES[:2] if any(request.metadata.message_type == "train" for request, _ in federation.heard) else SITES

    with pytest.raises(FedLNLError, match=r"needs 3 sites, and 2 are admitted\. Lower federation\.min_replies"):
        federation.run("federation.min_replies=3", admitted=admitted, run="run")
    assert federation.run("federation.min_replies=2", sites=SITES[:2], run="run")["rounds"] == 2


def test_a_repeated_round_draws_another_site(tmp_path, monkeypatch):
    fit, visited = FedLNLTrainer.fit, []

    def failing_at_the_first(self):
        visited.append(self.visit.site.name)
        assert len(visited) < 10
        return fit(self) if visited[-1] != visited[0] else 1 / 0

    monkeypatch.setattr(FedLNLTrainer, "fit", failing_at_the_first)
    Federation(tables(tmp_path)).run("method=fedlnl", "federation.sites_per_round=1", "federation.rounds=1")
    assert len(visited) == 2


def test_a_diverging_run_ends(tmp_path):
    federation = Federation(tables(tmp_path))
    with pytest.raises(FedLNLError, match=r"Round 1 has too few good replies.*lower train\.lr"):
        federation.run("method=fedavg", "model=mlp", "train.lr=1e9")
    assert sum(request.metadata.message_type == "train" for request, _ in federation.heard) == 9


def keeping_state(monkeypatch):
    fit = FedLNLTrainer.fit

    def counting(self):
        self.visit.state["seen"] = self.concentration.clone()
        return fit(self)

    monkeypatch.setattr(FedLNLTrainer, "fit", counting)


@pytest.mark.parametrize("damage", [lambda content: content[:40], lambda content: content[:-1] + b"?"])
def test_a_damaged_state_is_named(tmp_path, monkeypatch, damage):
    keeping_state(monkeypatch)
    federation = Federation(tables(tmp_path))
    federation.run("method=fedlnl", run="run")
    train(tmp_path / "rehearsal", "method=fedlnl")
    own, simulated = (
        next(tmp_path.glob(f"{each}/*/2-1.safetensors"))
        for each in ("south/state", "rehearsal/checkpoint/sites/site-1")
    )
    for path in (own, simulated):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(Stopped, match=f"{own} is damaged. Restore it"):
        federation.run("method=fedlnl", "federation.rounds=3", run="run")
    assert federation.heard[-1][1].error.reason == "its saved state is damaged"
    with pytest.raises(FedLNLError, match=f"{simulated} is damaged"):
        train(tmp_path / "rehearsal", "method=fedlnl", "federation.rounds=3")


def test_a_deleted_state_is_in_the_runs_warnings(tmp_path, monkeypatch):
    keeping_state(monkeypatch)
    train(tmp_path, "method=fedlnl")
    (path := next(tmp_path.glob("checkpoint/sites/site-1/*/2-1.safetensors"))).unlink()
    for rounds in (3, 4):
        warnings = train(tmp_path, "method=fedlnl", f"federation.rounds={rounds}").summary["details"]["warnings"]
        assert "site-1 had lost its saved state in round 3, so this model differs from an unbroken run's." in warnings
    assert f"{path} is missing" in (tmp_path / "train.log").read_text()
    assert len(metrics(tmp_path)) == 4


def test_an_absent_site_does_not_make_the_others_labels_vanish(tmp_path):
    summary = Federation(tables(tmp_path)).run("method=fedlnl_plus", sites=SITES[:2], admitted=lambda: SITES)
    assert not [each for each in summary["details"]["warnings"] if "has the label" in each]
