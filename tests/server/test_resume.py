import errno
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from flwr.app import Message
from support import as_file, blobs, metrics, model_bytes, model_for, train

import fedlnl
from client.trainers import TRAINERS, Trainer
from common.errors import FedLNLError, InputError
from common.protocol.messages import pack, values_in
from common.protocol.statistics import ReplyForm
from server.checkpoints import Checkpoint, CheckpointFolder
from server.send import Send
from server.strategies import STRATEGIES, Strategy
from server.strategies.fedavg import MethodState


@pytest.fixture(scope="module")
def four_rounds(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"), "federation.rounds=4").folder


@pytest.mark.parametrize("method", TRAINERS)
def test_every_method_resumes_to_the_same_model_after_breaking_in_any_round(tmp_path, monkeypatch, method):
    words = (
        *as_file(tmp_path, blobs()),
        f"method={method}",
        model_for(method, "mlp"),
        "noise=pair",
        "federation.rounds=7",
    )
    words += ("federation.sites_per_round=2", *["method.warm_up_steps=5"] * (method == "fedlnl_plus"))
    whole = train(tmp_path / "whole", *words).folder
    serialise = CheckpointFolder.serialise

    def break_once(checkpoint):
        if checkpoint.rounds in to_break:
            to_break.remove(checkpoint.rounds)
            raise FedLNLError("broken")
        return serialise(checkpoint)

    to_break = {2, 4, 7}
    monkeypatch.setattr(CheckpointFolder, "serialise", staticmethod(break_once))
    while to_break:
        with pytest.raises(FedLNLError, match="broken"):
            train(tmp_path / "run", *words)
    resumed = train(tmp_path / "run", *words).folder
    assert model_bytes(resumed) == model_bytes(whole)
    assert len({(folder / "sites" / "site-1" / "label_issues.csv").read_text() for folder in (whole, resumed)}) == 1


def assert_same_run(folder, whole):
    assert model_bytes(folder) == model_bytes(whole)
    assert (folder / "transition.csv").read_text() == (whole / "transition.csv").read_text()
    assert [(m["round"], m["accuracy"]) for m in metrics(folder)] == [
        (m["round"], m["accuracy"]) for m in metrics(whole)
    ]


def test_a_finished_run_goes_on_when_given_more_rounds(tmp_path, four_rounds):
    train(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"round": 3, "accu')
    assert train(tmp_path, "federation.rounds=4").summary["rounds"] == 4
    assert_same_run(tmp_path, four_rounds)


def test_scoring_less_often_changes_no_weight_and_still_scores_the_last_round(tmp_path, four_rounds):
    train(tmp_path, "federation.rounds=4", "federation.evaluate_every=3")
    assert model_bytes(tmp_path) == model_bytes(four_rounds)
    third, fourth = (line["accuracy"] for line in metrics(four_rounds)[2:])
    assert [line["accuracy"] for line in metrics(tmp_path)] == [None, None, third, fourth]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), MemoryError(), None])
def test_a_site_out_of_memory_names_the_setting_and_loses_no_round(tmp_path, four_rounds, monkeypatch, error):
    honest = TRAINERS["fedlnl_plus"].train

    def greedy(self):
        if (self.visit.envelope.round, self.visit.site.name) == (3, "site-1"):
            raise error or torch.empty(2**60, dtype=torch.uint8)
        return honest(self)

    with monkeypatch.context() as patch:
        patch.setattr(TRAINERS["fedlnl_plus"], "train", greedy)
        with pytest.raises(FedLNLError, match=r"Round 3 stopped at site-1: .*lower runtime\.workers"):
            train(tmp_path, "federation.rounds=4", "federation.evaluate_every=9")
    assert train(tmp_path).accuracy == metrics(four_rounds)[1]["accuracy"]
    train(tmp_path, "federation.rounds=4")
    assert model_bytes(tmp_path) == model_bytes(four_rounds)


def test_asking_the_sites_in_turns_misses_none(tmp_path, four_rounds, monkeypatch):
    monkeypatch.setattr("server.roster.MOST_ASKED_AT_ONCE", 2)
    stream = Send.stream
    monkeypatch.setattr(
        Send, "stream", lambda self, requests, check, *rest: stream(self, requests, check, *rest[:1], at_once=2)
    )
    sites = train(tmp_path, "federation.rounds=4").summary["details"]["sites"]
    assert [site["flagged"] is None for site in sites.values()] == [False] * 3
    assert_same_run(tmp_path, four_rounds)


def test_a_run_s_config_repeats_it(tmp_path, four_rounds):
    fedlnl.train(config=four_rounds / "config.yaml", out=tmp_path, progress=False)
    assert_same_run(tmp_path, four_rounds)


def test_a_cut_off_checkpoint_costs_one_round(tmp_path, four_rounds):
    train(tmp_path, "federation.rounds=3")
    latest = tmp_path / "checkpoint" / "latest.safetensors"
    latest.write_bytes(latest.read_bytes()[:-100])
    train(tmp_path, "federation.rounds=4")
    assert "goes on from round 2" in (tmp_path / "train.log").read_text()
    assert_same_run(tmp_path, four_rounds)


def test_a_damaged_run_is_never_silently_started_again(tmp_path):
    train(tmp_path)
    for path in (tmp_path / "checkpoint").glob("*.safetensors"):
        path.write_bytes(b"")
    with pytest.raises(FedLNLError, match="is damaged"):
        train(tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, four_rounds, monkeypatch):
    train(tmp_path)
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if "latest" not in path.name:
            return write_bytes(path, content)
        write_bytes(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space"):
            train(tmp_path, "federation.rounds=4")
    train(tmp_path, "federation.rounds=4")
    assert_same_run(tmp_path, four_rounds)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.lr=0.5", "train.lr was 0.01 and is now 0.5"),
        ("method=fedavg", "method.name was fedlnl_plus and is now fedavg"),
        ("federation.rounds=1", "already trained 2 rounds"),
    ],
)
def test_another_change_is_refused_and_loses_nothing(tmp_path, word, message):
    train(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".log"}
    with pytest.raises(InputError, match=message):
        train(tmp_path, word)
    assert all(path.read_bytes() == content for path, content in before.items() if path.name != ".lock")


@pytest.mark.parametrize(("array", "part"), [("x_train", "the data of site-"), ("x_test", "the test set")])
def test_changed_data_is_refused(tmp_path, array, part):
    arrays = blobs()
    train(tmp_path / "run", *as_file(tmp_path, arrays), "data.validation_rows=0")
    arrays[array][5, 0] += 1
    with pytest.raises(InputError, match=f"Changed since: {part}"):
        train(tmp_path / "run", *as_file(tmp_path, arrays), "data.validation_rows=0")


def test_a_changed_known_matrix_is_refused(tmp_path):
    words = (*as_file(tmp_path, blobs(classes=2)), "method=known_transition", f"method.path={tmp_path / 't.csv'}")
    (tmp_path / "t.csv").write_text("0.75,0.25\n0,1\n")
    train(tmp_path / "run", *words)
    assert (tmp_path / "run" / "transition.csv").read_text() == "true_class,0,1\n0,0.75,0.25\n1,0.0,1.0\n"
    (tmp_path / "t.csv").write_text("1,0\n0,1\n")
    with pytest.raises(InputError, match="matrix has changed"):
        train(tmp_path / "run", *words)


def test_two_runs_never_share_a_folder(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another run"):
        train(tmp_path)


def test_a_user_s_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 1\n")
    with pytest.raises(InputError, match="not a run folder"):
        train(tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "seed: 1\n"


def test_a_method_with_site_state_and_a_second_exchange_resumes(tmp_path, monkeypatch):
    """Round 3 breaks after the sites have trained. What they stored then must not count."""

    class Counting(Trainer):
        steps = ("visits",)

        def train(self):
            self.visit.state["visits"] = self.visit.state.get("visits", torch.tensor(0)) + 1
            return super().train()

        def visits(self):
            return pack({"visits": int(self.visit.state["visits"])})

    class Asking(Strategy):
        broken_round = 3

        def play_round(self, server_round, grid, send):
            trained = super().play_round(server_round, grid, send)
            if server_round == self.broken_round:
                raise FedLNLError("broken")
            question = Message(pack(weights=self.state.weights), self.members["site-0"].node_id, "query.visits")
            visits = values_in(send([question], ReplyForm(numbers=("visits",)))["site-0"].content)["visits"]
            self.state.values["sum"] = self.state.values.get("sum", 0) + visits
            return trained | {"visits": visits, "sum": self.state.values["sum"]}

    monkeypatch.setitem(TRAINERS, "fedavg", Counting)
    monkeypatch.setitem(STRATEGIES, "fedavg", Asking)
    with pytest.raises(FedLNLError, match="broken"):
        train(tmp_path, "method=fedavg", "federation.rounds=6")
    Asking.broken_round = None
    train(tmp_path, "method=fedavg", "federation.rounds=6")
    assert [(m["visits"], m["sum"]) for m in metrics(tmp_path)] == [(1, 1), (2, 3), (3, 6), (4, 10), (5, 15), (6, 21)]
    assert len(list((tmp_path / "checkpoint" / "sites" / "site-1").rglob("*.safetensors"))) == 4


def test_an_extended_cosine_run_trains_on_and_resumes(tmp_path, monkeypatch):
    words = "method=fedavg", "noise=none", "train.schedule=cosine", "train.lr=0.0003"
    serialise = CheckpointFolder.serialise
    planned = train(tmp_path / "planned", *words, "federation.rounds=16")
    short = train(tmp_path / "whole", *words, "federation.rounds=8")
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    extended = train(tmp_path / "whole", *words, "federation.rounds=16")
    assert short.accuracy + 0.05 < extended.accuracy == pytest.approx(planned.accuracy, abs=0.02)

    with monkeypatch.context() as patch:
        patch.setattr(CheckpointFolder, "serialise", lambda _, each: 1 / (12 - each.rounds) and serialise(each))
        with pytest.raises(ZeroDivisionError):
            train(tmp_path / "broken", *words, "federation.rounds=16")
    assert model_bytes(train(tmp_path / "broken", *words, "federation.rounds=16").folder) == model_bytes(
        extended.folder
    )


def test_a_long_history_is_kept_whole_and_each_round_is_packed_once(tmp_path):
    folder, checkpoint, packed = CheckpointFolder(tmp_path), Checkpoint(MethodState(1, {}, {})), b""
    for number in range(1, 161):
        checkpoint.history.append({"round": number, "accuracy": None})
        if number % 51 == 0:
            folder.save(checkpoint)
            checkpoint = folder.load()
        checkpoint.pack_history()
        checkpoint.history[-1] |= {"accuracy": number / 7}
        assert checkpoint.packed[1].startswith(packed)
        packed = checkpoint.packed[1]
    folder.save(checkpoint)
    assert folder.load().history == [{"round": number, "accuracy": number / 7} for number in range(1, 161)]
    assert (tmp_path / "latest.safetensors").read_bytes().count(b"accuracy") == 10


def test_a_checkpoint_that_fails_during_the_next_round_stops_the_run_before_its_line(tmp_path, monkeypatch):
    write, written = CheckpointFolder.write, []

    def fill_the_disk(self, content):
        if len(written) == 2:
            raise OSError(28, "No space left on device")
        written.append(write(self, content))

    monkeypatch.setattr(CheckpointFolder, "write", fill_the_disk)
    with pytest.raises((OSError, FedLNLError), match="No space left"):
        train(tmp_path, "method=fedavg", "federation.rounds=9")
    assert len(metrics(tmp_path)) == CheckpointFolder(tmp_path / "checkpoint").load().rounds == 2
