import json
import stat

import pytest
import yaml
from flwr.app import ConfigRecord
from private import SECURE, SITES, listening, tables
from real_sites import Federation, Stopped
from support import command, people, python, read_rows, train_sites, write_table

import fedlnl
from client.trainers import FedLNLTrainer
from common.errors import FedLNLError, InputError
from fedlnl.deploy.server import run_server


def sent_by(folder):
    return [json.loads(line) for line in (folder / "sent.jsonl").read_text().splitlines()]


def as_released(federation, name):
    path = federation.folder / "bundles" / name / "config.yaml"
    config = yaml.safe_load(path.read_text())
    assert config.pop("policy") == {"min_rows": 5}
    path.write_text(yaml.safe_dump(config))


def with_one_persons_value(site, table):
    for number, row in enumerate(table[1:]):
        row[3] = "731904.25" if (site, number) == ("south", 3) else ""
    return table


@pytest.mark.parametrize("method", ["fedlnl_linear", "fedavg"])
def test_one_persons_value_changes_nothing_that_a_new_bundles_site_sends(tmp_path, caplog, method):
    federation, heard = Federation(tables(tmp_path, change=with_one_persons_value)), []
    for value in ("731904.25", "-5"):
        (tmp_path / "south.csv").write_text((tmp_path / "south.csv").read_text().replace("731904.25", value))
        federation.heard.clear()
        federation.run(f"method={method}")
        heard.append(
            [
                each.data
                for _, reply in federation.heard
                for own in reply.content.array_records.values()
                for each in own.values()
            ]
        )
    assert heard[0] == heard[1]
    assert 'Under 5 rows have a value in these columns: "visits". They count as empty' in caplog.text
    assert "731904" not in (tmp_path / "north/model/model.json").read_text()
    assert fedlnl.load(tmp_path / "north").training == fedlnl.load(federation.out).training


def test_a_released_bundle_warns_instead(tmp_path, caplog):
    federation = Federation(tables(tmp_path, (150, 90, 3), with_one_persons_value))
    with pytest.raises(
        InputError, match=r"west has 2 rows to train on, and its policy\.min_rows is 5, so it sends nothing"
    ):
        federation.load("west")
    for name in ("south", "west"):
        as_released(federation, name)
    assert federation.run()["details"]["sites"]["west"]["rows"] == 3
    assert "west has only 2 rows to train on" in caplog.text
    assert '"visits". The server can read them' in caplog.text


def test_scores_and_reviews_of_too_few_rows_stay_at_the_site(tmp_path):
    federation = Federation(tables(tmp_path))
    plain = federation.run()
    ids = [row["id"] for row in read_rows(tmp_path / "west/audit.csv")[:12]]
    reviews = write_table(tmp_path / "reviews.csv", [["id", "corrected_label"], *([each, "ill"] for each in ids)])
    strict = federation.run(west=federation.load("west", "policy.min_rows=20", f"data.corrections.west={reviews}"))
    scored = [sum(each["rows"] for each in summary["details"]["classes"].values()) for summary in (plain, strict)]
    assert scored[0] - scored[1] == plain["details"]["sites"]["west"]["held_out"] > 0
    assert strict["audit"] is None
    assert strict["reviews"]["refit_rows"] == 0


@pytest.mark.parametrize(
    ("policy", "job", "reason"),
    [
        ("secure_sums=true", [], "only jobs with privacy.secure_sums=true"),
        ("max_epsilon=4", [SECURE], "only jobs with privacy.epsilon"),
        ("max_epsilon=4", ["privacy.epsilon=5"], "has ε = 4 left"),
        ("max_epsilon=4", ["privacy.epsilon=1", "privacy.delta=0.01"], "privacy.delta of 1e-05 at most"),
        ("approve=true", [], "not approved"),
    ],
)
def test_a_site_declines_before_it_sends_anything(tmp_path, policy, job, reason):
    federation = Federation(tables(tmp_path))
    with pytest.raises(Stopped, match=reason):
        federation.run(*job, south=federation.load("south", f"policy.{policy}"))
    (line,) = sent_by(tmp_path / "south")
    assert line.keys() == {"time", "type", "job", "round", "settings", "error"}


def test_a_server_cannot_drop_secure_sums_half_way(tmp_path, monkeypatch):
    def switching(request, answer):
        if request.metadata.message_type == "train":
            text = request.content["job"]["json"].replace('"secure_sums":true', '"secure_sums":false')
            request.content["job"] = ConfigRecord({"json": text})
        return answer(request)

    listening(monkeypatch, switching)
    with pytest.raises(FedLNLError, match=r"policy\.secure_sums"):
        train_sites(tables(tmp_path), tmp_path / "run", SECURE, "policy.secure_sums=true")


def test_a_policy_goes_into_the_sites_bundles_and_the_server_has_no_say(tmp_path):
    config = tables(tmp_path)
    config.write_text(config.read_text() + "policy:\n  min_rows: 8\n  secure_sums: true\n")
    with pytest.raises(Stopped, match="secure_sums"):
        Federation(config).run()
    assert yaml.safe_load((tmp_path / "bundles/west/config.yaml").read_text())["policy"]["min_rows"] == 8
    with pytest.raises(InputError, match="A policy is each site's own"):
        run_server(tmp_path / "bundles/server", {"policy.min_rows": "1"}, tmp_path / "run", None)


def test_epsilon_adds_up_over_jobs_whatever_the_folder(tmp_path):
    federation, cap = Federation(tables(tmp_path)), "policy.max_epsilon=4"
    federation.run("privacy.epsilon=3", west=federation.load("west", cap), run="first")
    federation.run("privacy.epsilon=3", "federation.rounds=4", west=federation.load("west", cap), run="first")
    for out in ("west", "elsewhere"):
        with pytest.raises(Stopped, match="has ε = 1 left"):
            federation.run("privacy.epsilon=3", west=federation.load("west", cap, out=out))
    assert federation.run("privacy.epsilon=1", west=federation.load("west", cap))["privacy"]["epsilon"] < 1
    (tmp_path / "west/ledger.json").write_text("{")
    with pytest.raises(Stopped, match=r"ledger\.json is damaged"):
        federation.run("privacy.epsilon=1", west=federation.load("west", cap))


def test_a_person_sees_what_would_leave_and_is_asked_once_for_each_job(tmp_path):
    federation = Federation(tables(tmp_path))
    for run in ("first", "first", "second"):
        federation.run(
            SECURE, run=run, **{name: federation.load(name, "policy.approve=true", approves=True) for name in SITES}
        )
    assert [name for name, _ in federation.asked] == [*SITES, *SITES]
    assert len({text for _, text in federation.asked[:3]}) == 1
    for words in (
        "fedlnl_linear",
        "north, south, west",
        "fingerprint",
        "What leaves this site, masked",
        "No differential privacy",
    ):
        assert words in federation.asked[0][1]
    assert federation.asked[0][1] != federation.asked[3][1], "each job has its own keys"


def test_an_approval_does_not_outlast_a_change_of_keys(tmp_path, monkeypatch):
    federation, fit = Federation(tables(tmp_path)), FedLNLTrainer.fit

    def losing_a_key(self):
        if self.visit.site.name == "west" and self.visit.envelope.round == 1:
            next(tmp_path.glob("north/state/*/masks.key")).unlink()
            monkeypatch.undo()
        return fit(self)

    monkeypatch.setattr(FedLNLTrainer, "fit", losing_a_key)
    federation.run(SECURE, "method=fedlnl", south=federation.load("south", "policy.approve=true", approves=True))
    assert len({text for _, text in federation.asked}) == 2


def test_a_changed_cohort_needs_epsilon_or_approval(tmp_path):
    federation, four = Federation(tables(tmp_path), (*SITES, "east")), ("east", *SITES)
    write_table(tmp_path / "east.csv", people(40, 7)[0])
    for _ in range(2):
        federation.run(SECURE)
    with pytest.raises(Stopped, match="not approved"):
        federation.run(SECURE, sites=four)
    assert "differs from an earlier job's by: east" in federation.asked.pop()[1]
    federation.run(SECURE, "privacy.epsilon=3", sites=four)
    assert not federation.asked
    federation.run(SECURE, sites=four, **{name: federation.load(name, approves=True) for name in SITES})
    assert len(federation.asked) == 3


def test_a_cohort_that_loses_a_site_for_good_keeps_its_model(tmp_path):
    federation, four = Federation(tables(tmp_path), (*SITES, "east")), ("east", *SITES)
    write_table(tmp_path / "east.csv", people(40, 7)[0])
    federation.run(SECURE, sites=four, run="run")
    with pytest.raises(FedLNLError, match="This job needs east, which is no longer admitted"):
        federation.run(SECURE, "federation.rounds=3", run="run")
    assert federation.run(SECURE, run="run")["details"]["totals"]["rows"] == 340


def test_a_site_records_each_jobs_settings_and_its_small_statistics(tmp_path):
    Federation(tables(tmp_path)).run(SECURE, "method=fedlnl", "train.lr=0.02")
    hello, *lines = sent_by(tmp_path / "west")
    assert hello["settings"]["train"]["lr"] == 0.02
    train = next(line for line in lines if line["type"] == "train")
    assert train["masked"] is True
    assert train["values"]["rows"] == sum(lines[0]["arrays"]["values"]["counts"][:2])
    assert len(train["arrays"]["values"]["concentration"]) == 2
    (job,) = json.loads((tmp_path / "west/ledger.json").read_text())["jobs"].values()
    assert (job["settings"]["method"]["name"], job["cohort"]) == ("fedlnl", list(SITES))


def test_only_their_owner_can_read_files_with_a_sites_rows(tmp_path):
    config = tables(tmp_path)
    run = train_sites(config, tmp_path / "run", "method=dividemix", "model=mlp").folder
    Federation(config).run(SECURE)
    assert command("predict", run, tmp_path / "north.csv", "--out", tmp_path / "predicted.csv").returncode == 0
    folders = run / "sites", run / "checkpoint/sites", tmp_path / "north"
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file() and path.parent.name != "model"]
    assert {"review.html", "label_issues.csv", "audit.csv", "sent.jsonl", "ledger.json"} <= {
        path.name for path in files
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in (*files, run / "train.log", tmp_path / "predicted.csv")} == {
        0o600
    }


def test_onnx_runtimes_telemetry_is_off_before_it_can_be_imported(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = "import os, sys, fedlnl; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert python(code, tmp_path).stdout == "1 False\n"
