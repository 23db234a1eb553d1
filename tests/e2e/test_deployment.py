"""`server` and `site` as real processes over TLS, and the faults that they survive."""

import json
import signal
import time

import pytest
from deployment import Deployment, Relay
from support import metrics, model_bytes, read_rows, wait_until

import fedlnl
from fedlnl.deploy.provision import add_site, revoke_site

slow = pytest.mark.slow
ALL_OF_TWO = ("federation.rounds=8", "federation.min_replies=2")
ENDLESS = ("federation.rounds=9999", "federation.join_timeout=0")

# Counts its visits in the site's state, and stops in mid-round for as long as a file of that name exists.
PAUSING = """
    import pathlib, time, torch
    from client.trainers import TRAINERS

    class Pausing(TRAINERS["fedlnl_plus"]):
        def train(self):
            state, number = self.visit.state, self.visit.envelope.round
            state["visits"] = state.get("visits", torch.tensor(0)) + 1
            print(f"visit {int(state['visits'])} in round {number}", flush=True)
            while pathlib.Path(f"pause-{number}").exists():
                time.sleep(0.05)
            return super().train()

    TRAINERS["fedlnl_plus"] = Pausing
"""


def test_a_site_and_then_the_server_are_killed_and_the_model_is_the_rehearsals(tmp_path):
    with Deployment(tmp_path) as federation:
        for number in (3, 6):
            (tmp_path / f"pause-{number}").touch()
        north, south = federation.site("north"), federation.site("south", patch=PAUSING)
        north.says("Waiting for the server")
        server = federation.server(*ALL_OF_TWO)
        south.says("visit 3 in round 3")
        south.kill()
        (tmp_path / "pause-3").unlink()
        south = federation.site("south", patch=PAUSING)
        south.says("visit 6 in round 6")
        assert "south has disconnected" in server.output
        assert "It will be repeated" in server.output

        server.kill()
        (tmp_path / "pause-6").unlink()
        assert "Resuming after round 5" in federation.server(*ALL_OF_TWO).exits()
        assert "the true share of wrong labels can be far higher" in north.exits()
        assert "visit 8 in round 8" in south.exits()

    rehearsal = federation.rehearsal(*ALL_OF_TWO, "federation.train_alone=auto")
    assert [line["round"] for line in metrics(federation.run)] == list(range(1, 9))
    assert {model_bytes(tmp_path / name) for name in ("run", "north", "south")} == {model_bytes(rehearsal)}
    assert read_rows(tmp_path / "south/label_issues.csv") == read_rows(rehearsal / "sites/south/label_issues.csv")
    assert (tmp_path / "south/report.html").read_text() == (rehearsal / "sites/south/report.html").read_text()
    assert "secret-south" in (tmp_path / "south/review.html").read_text()
    assert len(fedlnl.load(tmp_path / "north").predict(federation.data["south"])) == 120
    sent = [json.loads(line) for line in (tmp_path / "north/sent.jsonl").read_text().splitlines()]
    queries = "hello", "column_counts", "label_anchors", "label_evidence", "finish"
    assert {line["type"] for line in sent} == {"train", "evaluate", *(f"query.{name}" for name in queries)}
    at_the_server = [*federation.run.rglob("*"), *(federation.bundles / "server").rglob("*")]
    assert not [path for path in at_the_server if path.is_file() and b"secret-" in path.read_bytes()]


def test_no_id_or_file_name_is_in_any_message_not_even_in_an_error(tmp_path):
    overhearing = """
        from fedlnl.transport import superlink
        unpack = superlink.unpack_reply

        def overheard(body, request):
            with open("overheard", "ab") as file:
                file.write(body)
            return unpack(body, request)

        superlink.unpack_reply = overheard
    """
    failing_once = """
        import logging
        from client.trainers import TRAINERS

        class Failing(TRAINERS["fedlnl_plus"]):
            def train(self):
                if self.visit.envelope.round == 2:
                    raise KeyError(self.visit.site.data.ids[0], self.visit.site.data.source)
                return super().train()

        TRAINERS["fedlnl_plus"] = Failing
    """
    with Deployment(tmp_path) as federation:
        sites = federation.site("north"), federation.site("south", patch=failing_once)
        assert (
            "south is left out: it failed with KeyError"
            in federation.server("federation.rounds=3", "federation.min_replies=1", patch=overhearing).exits()
        )
        for site in sites:
            site.exits()
    overheard = (tmp_path / "overheard").read_bytes()
    assert b"KeyError" in overheard
    assert b"fingerprint" in overheard
    assert b"secret-" not in overheard
    assert b".csv" not in overheard
    assert "secret-south" in (tmp_path / "south/site.log").read_text()
    assert "secret-" not in sites[1].output


@slow
def test_a_site_joins_late_another_is_added_and_one_is_revoked(tmp_path):
    with Deployment(tmp_path) as federation:
        server, north = federation.server(*ENDLESS, "federation.min_replies=1"), federation.site("north")
        federation.reaches(2)
        assert {line["replies"] for line in metrics(federation.run)} == {1}
        south = federation.site("south")
        add_site(federation.bundles, "west", None)
        federation.data["west"] = federation.data["north"]
        federation.site("west")
        wait_until(lambda: metrics(federation.run)[-1]["replies"] == 3, 120)

        revoke_site(federation.bundles, "south")
        assert "the key of south has been revoked" in south.exits(1)
        federation.reaches(len(metrics(federation.run)) + 3)
        assert metrics(federation.run)[-1]["replies"] == 2
        for process in (north, server):
            process.popen.send_signal(signal.SIGINT)
            assert "The same command" in process.exits(130)


@slow
def test_a_site_that_is_too_slow_is_left_out_and_still_gets_the_model(tmp_path):
    with Deployment(tmp_path) as federation:
        (tmp_path / "pause-2").touch()
        sites = federation.site("north"), federation.site("south", patch=PAUSING)
        server = federation.server("federation.rounds=3", "federation.round_timeout=6", "federation.min_replies=1")
        server.says("Round 2: south is left out: it did not reply within 6 s")
        server.says("north has the final model")
        (tmp_path / "pause-2").unlink()
        for process in (server, *sites):
            process.exits()
    assert [line["replies"] for line in metrics(federation.run)] == [2, 1, 1]
    assert model_bytes(tmp_path / "south") == model_bytes(federation.run)


@slow
def test_a_network_cut_heals_and_the_model_is_the_rehearsals(tmp_path):
    with Deployment(tmp_path, relayed=True) as federation:
        (tmp_path / "pause-3").touch()
        sites = federation.site("north"), federation.site("south", patch=PAUSING)
        server = federation.server(*ALL_OF_TWO)
        sites[1].says("visit 3 in round 3")
        federation.relay.cut()
        (tmp_path / "pause-3").unlink()
        server.says("Waiting for north, south (not connected)")
        federation.relay.heal()
        for process in (server, *sites):
            process.exits()
    assert model_bytes(federation.run) == model_bytes(federation.rehearsal(*ALL_OF_TWO))


@slow
def test_a_site_works_through_a_proxy_on_a_slow_link(tmp_path):
    with Deployment(tmp_path) as federation:
        federation.relay = proxy = Relay(federation.port)
        proxy.bytes_a_second = 8000
        through = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}"}
        sites = federation.site("north"), federation.site("south", env=through)
        for process in (federation.server("federation.rounds=1"), *sites):
            process.exits()
    assert proxy.tunnels
    assert metrics(federation.run)[0]["replies"] == 2
    assert model_bytes(tmp_path / "south") == model_bytes(federation.run)


@slow
def test_a_full_disk_and_a_cut_off_checkpoint_cost_a_round_and_not_the_run(tmp_path):
    with Deployment(tmp_path) as federation:
        (tmp_path / "pause-4").touch()
        sites = federation.site("north"), federation.site("south", patch=PAUSING)
        server = federation.server(*ALL_OF_TWO)
        sites[1].says("visit 4 in round 4")
        (federation.run / "checkpoint/.latest.safetensors.partial").symlink_to("/dev/full")
        (tmp_path / "pause-4").unlink()
        assert "No space left on device" in server.exits(1)

        latest = federation.run / "checkpoint/latest.safetensors"
        latest.write_bytes(latest.read_bytes()[:5000])
        assert "is damaged, so the run goes on from round 2" in federation.server(*ALL_OF_TWO).exits()
        sites[0].exits()
        assert "visit 8 in round 8" in sites[1].exits()
    assert model_bytes(federation.run) == model_bytes(federation.rehearsal(*ALL_OF_TWO))


@slow
def test_sites_that_do_not_fit_are_refused_by_name_and_the_rest_go_on(tmp_path):
    newer = "from common.protocol import messages as m; m.PROTOCOL_VERSION, m.PACKAGE_VERSION = 99, '9.0'"
    with Deployment(tmp_path, ("north", "south", "west")) as federation:
        config = federation.bundles / "south/config.yaml"
        config.write_text(config.read_text().replace("- well\n", "- well\n  - worse\n"))
        north, south, west = federation.site("north"), federation.site("south"), federation.site("west", patch=newer)
        said = federation.server(
            "federation.rounds=2", "federation.min_replies=1", "federation.finish_timeout=5"
        ).exits()
        assert "south cannot join: it has another class list" in said
        assert "west cannot join: it runs fedlnl 9.0" in said
        assert "it has another class list" in south.exits(1)
        assert "Upgrade fedlnl at the server" in west.exits(1)
        north.exits()
    assert len(metrics(federation.run)) == 2


@slow
def test_bad_replies_are_left_out(tmp_path):
    faulty = """
        from client.trainers import TRAINERS
        from common.protocol.messages import pack, tensors_in, values_in

        class Faulty(TRAINERS["fedlnl_plus"]):
            def train(self):
                reply, number = super().train(), self.visit.envelope.round
                values, weights, arrays = values_in(reply), tensors_in(reply, "weights"), tensors_in(reply, "arrays")
                first = next(iter(weights))
                weights[first] = {1: weights[first] * float("nan"), 2: weights[first][:1]}.get(number, weights[first])
                if number == 3:
                    arrays["pairs"] = -arrays["pairs"]
                values["rows"] = {4: 10**15, 5: -1}.get(number, values["rows"])
                return pack(values, weights=weights, arrays=arrays)

        TRAINERS["fedlnl_plus"] = Faulty
    """
    with Deployment(tmp_path) as federation:
        federation.site("north")
        federation.site("south", patch=faulty)
        said = federation.server("federation.rounds=6", "federation.min_replies=1").exits()
    faults = [line for line in said.splitlines() if "south is left out" in line]
    causes = ["holds NaN", "has shape", "has values outside 0", "count of rows", "count of rows"]
    assert [cause in fault for cause, fault in zip(causes, faults, strict=True)] == [True] * 5
    assert [line["replies"] for line in metrics(federation.run)] == [1, 1, 1, 1, 1, 2]


@slow
def test_the_same_command_serves_the_model_to_a_site_that_missed_it(tmp_path):
    words = (
        "federation.rounds=2",
        "federation.join_timeout=0",
        "federation.finish_timeout=8",
        "federation.min_replies=1",
    )
    with Deployment(tmp_path) as federation:
        north = federation.site("north")
        assert "south did not get the final model" in federation.server(*words).exits()
        north.exits()
        trained = model_bytes(federation.run)
        south = federation.site("south")
        south.says("Waiting for the server")
        assert "did not get" not in federation.server(*words).exits()
        south.exits()
    assert model_bytes(tmp_path / "south") == model_bytes(federation.run) == trained


@slow
def test_a_site_that_stays_serves_the_next_job_with_its_new_corrections(tmp_path):
    (tmp_path / "corrections").mkdir()
    with Deployment(tmp_path, ["north"]) as federation:
        north = federation.site("north", "--stay", "--corrections", tmp_path / "corrections")
        federation.server("federation.rounds=2").exits()
        north.says("Staying for the next job")
        time.sleep(3)  # a review takes its time, and the site must not have read its data by then
        (tmp_path / "corrections/first.csv").write_text("id,corrected_label\nsecret-north-000000,(exclude)\n")
        said = federation.server("federation.rounds=3", "method=fedavg", out=tmp_path / "second").exits()
        assert "1 excluded" in said
        assert north.popen.poll() is None
    assert model_bytes(tmp_path / "north") == model_bytes(tmp_path / "second")
    (earlier,) = (tmp_path / "north/earlier").iterdir()
    assert model_bytes(earlier) == model_bytes(federation.run)


@slow
def test_a_drafted_table_is_solved_as_in_a_rehearsal(tmp_path):
    with Deployment(tmp_path, method="auto", rows=200) as federation:
        sites = [federation.site(name) for name in federation.data]
        assert "15 rounds of fedlnl_linear" in federation.server().exits()
        assert all("over training alone" in site.exits() for site in sites)
    rehearsal = federation.rehearsal("federation.rounds=15")
    assert {model_bytes(tmp_path / name) for name in ("run", "north", "south")} == {model_bytes(rehearsal)}


@slow
def test_an_upload_may_outlast_the_heartbeats_that_it_crowds_out(tmp_path):
    crawling = """
        import time
        from fedlnl.transport import fleet

        def slowly(parts):
            body = b"".join(parts)
            for start in range(0, len(body), step := len(body) // 25 + 1):
                time.sleep(b'"train"' in body[:40])
                yield body[start : start + step]

        fleet.in_pieces, fleet.FleetSession._beat = slowly, lambda *_: None
    """
    with Deployment(tmp_path) as federation:
        sites = federation.site("north"), federation.site("south", patch=crawling)
        assert "left out" not in federation.server("federation.rounds=1").exits()
        for site in sites:
            site.exits()
    assert metrics(federation.run)[0]["seconds"] > 22
