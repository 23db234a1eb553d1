"""Text all the way: from a site's files through training to predictions and the export."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
from support import QUICK, draft, model_bytes, read_rows, settings, train_sites, write_table
from texts import TOPICS, WORDS, save_encoder, ticket_sites, tickets
from tokenizers import Tokenizer

import fedlnl
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_words
from fedlnl.datasets.split import write_split
from fedlnl.inference.export import export_onnx
from fedlnl.onboarding.check import check_site
from fedlnl.onboarding.init import write_profile
from server.strategies import STRATEGIES

SOLVED = "federation.rounds=8"
NEW = ["Refund the invoice charge, please", "my account is locked\r\nand the password too"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


def as_folder(folder, table):
    for name, text, label in table[1:]:
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{name}.txt").write_bytes(f"\ufeff{text}\r\n".encode())
    return folder


def with_more_columns(table):
    """The label is now "urgent" for a billing ticket with a large amount, so it needs a text and a number."""
    rng = np.random.default_rng(len(table[1][1]))
    amounts, notes = rng.choice([1, 900], len(table)) + 50 * rng.random(len(table)), tickets(len(table), 9)
    lines = [
        [
            name,
            text,
            notes[int(rng.integers(1, len(notes)))][1],
            f"{amount:.2f}",
            rng.choice(["web", "phone"]),
            "urgent" if label == "billing" and amount > 500 else "later",
        ]
        for (name, text, label), amount in zip(table[1:], amounts, strict=False)
    ]
    return [["id", "message", "note", "amount", "channel", "label"], *lines]


def test_init_and_train_learn_from_a_column_of_text(tmp_path, encoder):
    run = train_sites(ticket_sites(tmp_path), tmp_path / "run", *encoder, SOLVED)
    assert run.accuracy > 0.95
    assert tickets(1)[1][1] in (run.folder / "sites/north/review.html").read_text()
    model, frame = fedlnl.load(run), pd.DataFrame({"Message": NEW})
    frame.to_json(tmp_path / "new.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "new.csv", index=False)
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    frame.to_parquet(tmp_path / "new.parquet")
    folder = as_folder(tmp_path / "new", [None, *((place, text, "any") for place, text in enumerate(NEW))])
    expected = model.predict(NEW)
    assert expected["predicted_label"].tolist() == list(TOPICS)
    for source in (frame, frame["Message"], folder, *tmp_path.glob("new.*")):
        assert model.predict(source)["confidence"].tolist() == expected["confidence"].tolist(), source
    assert model.predict(folder / "any/1.txt")["confidence"].tolist() == pytest.approx([expected["confidence"][1]])
    assert model.predict([]).empty
    with pytest.raises(fedlnl.InputError, match="put it in a list"):
        model.predict(NEW[0] * 20)


def test_folders_of_text_files_give_the_model_that_a_table_gives(tmp_path, encoder):
    names = "north", "south", "test"
    folders = [as_folder(tmp_path / "files" / name, tickets(60, seed)) for seed, name in enumerate(names)]
    configs = ticket_sites(tmp_path), draft(tmp_path / "files", *folders)
    runs = [train_sites(config, config.parent / "run", *encoder, SOLVED) for config in configs]
    np.testing.assert_allclose(*(fedlnl.load(run).predict(NEW)["confidence"] for run in runs), atol=1e-3)
    assert read_rows(runs[1].folder / "sites/north/label_issues.csv")[0]["id"].endswith(".txt")


def test_a_folder_of_texts_and_a_table_train_together(tmp_path, encoder):
    table = write_table(tmp_path / "south.csv", [["ticket_id", "body", "topic"], *tickets(60, 1)[1:]])
    config = draft(tmp_path, as_folder(tmp_path / "north", tickets(60)), table)
    assert train_sites(config, tmp_path / "run", *encoder, SOLVED).accuracy > 0.9


def test_a_table_may_list_the_text_files(tmp_path, encoder):
    table = tickets(60)
    as_folder(tmp_path / "north", [(name, text, "all") for name, text, _ in table])
    lines = [["file", "topic"], *([f"all/{name}.txt", label] for name, _, label in table[1:])]
    for path in (write_table(tmp_path / "north/labels.csv", lines), tmp_path / "north"):
        run = train_sites(draft(tmp_path, path), tmp_path / f"run-{path.stem}", *encoder, SOLVED)
        assert fedlnl.load(run).predict(NEW)["predicted_label"].tolist() == list(TOPICS)


def test_no_word_of_a_text_is_in_a_profile(tmp_path):
    table = tickets(8)[:1] + [[number, *line[1:]] for number, line in enumerate(tickets(8)[1:] * 10)]
    for path in (write_table(tmp_path / "north.csv", table), as_folder(tmp_path / "south", table)):
        write_profile(path, None, None, tmp_path / "profile.json")
        assert not set(WORDS) & set((tmp_path / "profile.json").read_text().replace('"', " ").split())
        assert "text" in resolve_settings({}, draft(tmp_path, tmp_path / "profile.json")).data.columns.values()


def test_check_finds_empty_and_repeated_texts(tmp_path):
    config, table = ticket_sites(tmp_path), tickets(60)
    table[3][1], table[6][1] = "", f" {table[5][1]}"
    report = check_site(write_table(tmp_path / "north.csv", table), resolve_settings({}, config), None)
    found = {problem["kind"]: problem["message"] for problem in report["problems"]}
    assert found.keys() == {"empty_text", "conflicting_duplicate"}
    assert "t0-002" in found["empty_text"]
    assert "t0-004 = t0-005" in found["conflicting_duplicate"]


def test_a_changed_text_stops_a_resume(tmp_path, encoder):
    train_sites(config := ticket_sites(tmp_path), tmp_path / "run", *encoder)
    (path := tmp_path / "north.csv").write_text(path.read_text().replace("hello", "thanks", 1))
    with pytest.raises(fedlnl.InputError, match="Changed since: the data of north"):
        train_sites(config, tmp_path / "run", *encoder)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("method", sorted(STRATEGIES))
def test_every_method_trains_on_text(tmp_path, encoder, method, frozen):
    if method == "fedlnl_linear" and not frozen:
        pytest.skip("it solves linear models only")
    data = "data=text", f"data.path={write_table(tmp_path / 'all.csv', tickets(80))}", "noise=pair", "noise.rate=0.1"
    words = *data, *encoder, f"model.frozen={frozen}", f"method={method}", "train.epochs=1", "federation.rounds=3"
    run = fedlnl.train(*QUICK, *words, out=tmp_path / "run", progress=False)
    assert np.isfinite(fedlnl.load(run).predict(NEW)["confidence"]).all()


def test_fine_tuning_moves_the_encoder_and_resumes_exactly(tmp_path, encoder):
    config, words = ticket_sites(tmp_path), (*encoder, "model.frozen=false", "train.schedule=constant", "method=fedavg")
    words += "train.lr=0.003", "train.epochs=3"
    whole = train_sites(config, tmp_path / "whole", *words, "federation.rounds=6")
    train_sites(config, tmp_path / "parts", *words)
    assert model_bytes(train_sites(config, tmp_path / "parts", *words, "federation.rounds=6").folder) == model_bytes(
        whole.folder
    )
    before = safetensors.torch.load_file(f"{encoder[0].partition('=')[2]}/model.safetensors")
    after, name = safetensors.torch.load(model_bytes(whole.folder)), "embeddings.word_embeddings.weight"
    assert 0 < (after[f"backbone.body.{name}"] - before[name]).norm() < before[name].norm()
    assert whole.accuracy > 0.9


@pytest.mark.parametrize(
    ("change", "frozen"),
    [
        (with_more_columns, True),
        (list, False),
        pytest.param(list, True, marks=pytest.mark.slow),
        pytest.param(with_more_columns, False, marks=pytest.mark.slow),
    ],
)
def test_the_export_predicts_as_predict_does(tmp_path, encoder, change, frozen):
    words = *encoder, f"model.frozen={frozen}", SOLVED if frozen else "federation.rounds=2"
    run = train_sites(ticket_sites(tmp_path, change), tmp_path / "run", *words)
    assert run.accuracy > 0.85 or not frozen  # either the text or the amount alone gives 75%
    export_onnx(run.folder, tmp_path / "model.onnx")
    frame, tokenizer = pd.read_csv(tmp_path / "test.csv")[:9], Tokenizer.from_file(f"{tmp_path}/model.tokenizer.json")
    frame.loc[0, "message"] = "refund " * 50
    if change is list:
        prefixes, feed = {"message": ""}, {}
    else:
        prefixes = {"message": "message_", "note": "note_"}
        feed = {"amount": frame["amount"].to_numpy(np.float32), "channel": frame["channel"].to_numpy(object)}
    batch = tokenizer.encode_batch([text for column in prefixes for text in frame[column]])
    for place, prefix in enumerate(prefixes.values()):
        own = batch[place * len(frame) : (place + 1) * len(frame)]
        feed[f"{prefix}input_ids"] = np.array([each.ids for each in own])
        feed[f"{prefix}attention_mask"] = np.array([each.attention_mask for each in own])
    (probs,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], feed)
    np.testing.assert_allclose(probs, fedlnl.load(run).predict(frame, probabilities=True).iloc[:, 3:], atol=1e-3)


def test_split_writes_sites_of_text_that_train(tmp_path, encoder):
    path = write_table(tmp_path / "all.csv", with_more_columns(tickets(200)))
    words = "data=table", f"data.path={path}", "partition.sites=2", "noise=attribute"
    write_split(settings(*words), tmp_path / "sites")
    lines = read_rows(tmp_path / "sites/site-0.csv")
    assert {word for line in lines for word in line["message"].split()} == set(WORDS)
    run = train_sites(tmp_path / "sites/config.yaml", tmp_path / "run", *encoder, "federation.rounds=15")
    assert run.accuracy > 0.8


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), {"name": "sentence", "frozen": True, "head": "linear"}),
        (("model=mlp",), {"name": "sentence", "frozen": True, "head": "mlp"}),
        (("model=transformers", "model.backbone=other"), {"name": "sentence", "backbone": "other"}),
        (("model.backbone=multilingual",), {"backbone": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}),
    ],
)
def test_a_table_with_text_gets_an_encoder(words, expected):
    resolved = resolve_settings(from_words(["data=table", "data.columns.note=text", *words]))
    assert resolved.data.name == "text"
    assert resolved.model.model_dump().items() >= expected.items()


@pytest.mark.parametrize(
    ("word", "message"),
    [("model=cnn", "cannot read text"), ("model=resnet18 model.pretrained=true", "cannot read text")],
)
def test_a_model_for_images_is_refused(tmp_path, word, message):
    with pytest.raises(fedlnl.InputError, match=message):
        train_sites(ticket_sites(tmp_path), tmp_path / "run", *word.split())


def test_fine_tuning_has_its_own_pace_unless_one_is_given_for_it(tmp_path):
    def pace(*words):
        resolved = resolve_settings(from_words(words), config)
        return resolved.train.optimizer, resolved.train.lr, resolved.federation.rounds

    config = ticket_sites(tmp_path)
    assert pace("method=fedavg") == ("sgd", 0.001, 300)
    assert pace("model.frozen=false") == ("adamw", 1e-4, 10)
    assert pace("model.frozen=false", "train.lr=0.5", "federation.rounds=40") == ("adamw", 0.5, 40)
    config.write_text(config.read_text().replace("frozen: true", "frozen: false"))
    assert pace() == ("adamw", 0.001, 300)
