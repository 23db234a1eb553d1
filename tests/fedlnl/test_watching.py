import sys

import pytest
from private import tables
from real_sites import Federation
from support import metrics, train

from client.trainers import FedLNLTrainer
from common.errors import InputError
from fedlnl.cli.results import report
from fedlnl.deploy.site import _set_earlier_results_aside


def test_tensorboard_has_each_round_once_also_those_from_before_it_was_asked_for(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(tmp_path)
    for rounds in (3, 4):
        run = train(tmp_path, "tracking=tensorboard", f"federation.rounds={rounds}")
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    expected = [(line["round"], pytest.approx(line["accuracy"])) for line in metrics(tmp_path)]
    assert [(each.step, each.value) for each in logged.Scalars("accuracy")] == expected
    assert logged.Scalars("final/auc")[0].value == pytest.approx(run.summary["auc"])


def test_mlflow_goes_on_in_one_run_when_resumed(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    for rounds in (2, 3):
        run = train(tmp_path / "mine", "tracking=mlflow", f"federation.rounds={rounds}")
    client = mlflow.MlflowClient()
    (logged,) = client.search_runs([client.get_experiment_by_name("fedlnl").experiment_id])
    assert (logged.info.run_name, logged.info.status, logged.data.params["method"]) == (
        "mine",
        "FINISHED",
        "fedlnl_plus",
    )
    assert [each.step for each in client.get_metric_history(logged.info.run_id, "accuracy")] == [1, 2, 3]
    assert logged.data.metrics["final/accuracy"] == run.accuracy


def test_a_tracker_that_fails_costs_no_run_and_a_missing_one_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(InputError, match=r'pip install "\.\[mlflow\]"'):
        train(tmp_path, "tracking=mlflow")
    monkeypatch.setattr("fedlnl.tracking._TensorBoard", lambda *_: 1 / 0)
    assert train(tmp_path, "tracking=tensorboard").summary["rounds"] == 2
    assert "tracking=tensorboard failed, and the run goes on" in caplog.text


def peeking(monkeypatch, page):
    """Return a dict that fills with the page as it stands in each round."""
    seen, fit = {}, FedLNLTrainer.fit
    monkeypatch.setattr("fedlnl.reports.running._SECONDS_BETWEEN_PAGES", 0)
    monkeypatch.setattr("fedlnl.reports.running._MOST_OF_THE_TIME", 1e9)

    def peek(self):
        seen.setdefault(self.visit.envelope.round, page.read_text() if page.exists() else "")
        if self.visit.envelope.round == 4:
            raise KeyboardInterrupt
        return fit(self)

    monkeypatch.setattr(FedLNLTrainer, "fit", peek)
    return seen


def test_the_report_opens_while_a_run_is_going(tmp_path, monkeypatch):
    seen = peeking(monkeypatch, page := tmp_path / "report.html")
    train(tmp_path, "method=fedlnl")
    assert "round 0 of 2" in seen[1]
    assert f"{metrics(tmp_path)[0]['accuracy']:.1%}" in seen[2]
    assert 'http-equiv="refresh"' in seen[2]
    assert 'http-equiv="refresh"' not in page.read_text()
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "method=fedlnl", "federation.rounds=5")
    page.unlink()
    report(tmp_path)
    assert "Not finished · round 3 of 5" in page.read_text()


def test_a_site_sees_its_rounds_and_loses_no_earlier_report(tmp_path, monkeypatch):
    federation, seen = Federation(tables(tmp_path)), peeking(monkeypatch, page := tmp_path / "west/report.html")
    federation.run("method=fedlnl")
    assert "round 1 of 2" in seen[2]
    assert "Training loss" in seen[2]
    _set_earlier_results_aside(page.parent, ["first", 2])
    finished = page.read_text()
    with pytest.raises(KeyboardInterrupt):
        federation.run("method=fedlnl", "federation.rounds=5")
    assert "round 3 of 5" in page.read_text()
    _set_earlier_results_aside(page.parent, ["second", 5])
    assert next(page.parent.glob("earlier/*/report.html")).read_text() == finished
