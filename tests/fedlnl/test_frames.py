"""`fedlnl.train` and `fedlnl.apply` on data frames."""

import numpy as np
import pandas as pd
import pytest
from support import QUICK, draft, model_bytes, people, train, write_table

import fedlnl
from common.errors import InputError

WORDS = *QUICK[:-2], "federation.rounds=3"


def ward(rows, seed, index):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"level": (ill := np.arange(rows) % 2) + rng.normal(0, 0.2, rows), 7: rng.random(rows), "ill": ill}, index
    )


def run_on(folder, sites, **data):
    return fedlnl.train(*WORDS, data={"sites": sites, "label": "ill", **data}, out=folder, progress=False)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.Index([f"=p{59 - number}" for number in range(60)], name="level"),
        pd.date_range("2024-01-01", periods=60, freq="h"),
        pd.MultiIndex.from_product([range(30), ["a", "b"]]),
        pd.Index([5] * 60),
    ],
)
def test_results_keep_any_index_and_go_back_in_as_corrections(tmp_path, index):
    north = ward(60, 0, index)
    run = run_on(tmp_path / "first", {"north": north, "south": ward(40, 1, range(40))})
    issues = run.label_issues("north")
    assert issues["label_score"].is_monotonic_increasing
    assert issues.index.sort_values().equals(index.sort_values())
    if index.is_unique:
        assert (issues["given_label"] == north["ill"].loc[issues.index]).all()
    predicted = run.predict(north)
    assert predicted.index.equals(index)
    assert (predicted["predicted_label"].to_numpy() == north["ill"].to_numpy()).mean() > 0.9
    reviews = run.audit_queue(8)
    again = fedlnl.apply(run, reviews.assign(corrected_label=reviews["given_label"]), progress=False)
    assert (again.summary["reviews"]["confirmed"], again.summary["audit"]["rows"]) == (16, 16)
    assert again.transition.index.tolist() == [0, 1]


def test_a_saved_frame_is_predicted_under_the_ids_of_its_index(tmp_path):
    north = ward(60, 0, pd.Index([f"p{number}" for number in range(60)], name="patient"))
    north.to_csv(tmp_path / "new.csv")
    model = fedlnl.load(run_on(tmp_path / "run", {"north": north}))
    assert model.predict(tmp_path / "new.csv")["id"].tolist() == north.index.tolist()


def test_corrections_in_every_form_give_the_same_run(tmp_path):
    sites = {"north": ward(60, 0, range(100, 160)), "south": ward(40, 1, range(40))}
    answers = pd.Series([1, 1, 0, None, "(exclude)"], [100, 101, 103, 104, 105])
    forms = (
        answers,
        {"north": answers},
        answers.to_frame("corrected_label"),
        pd.DataFrame({"site": "north", "id": answers.index, "corrected_label": answers.to_numpy()}),
    )
    runs = [run_on(tmp_path / str(number), sites, corrections=form) for number, form in enumerate(forms)]
    assert [runs[0].summary["reviews"][key] for key in ("corrected", "confirmed", "excluded")] == [2, 1, 1]
    assert len({model_bytes(run.folder) for run in runs}) == 1


def test_frames_give_the_model_of_their_files_and_the_same_call_resumes(tmp_path, monkeypatch):
    paths = [
        write_table(tmp_path / f"{name}.csv", people(70, seed, 0.1)[0])
        for seed, name in enumerate(("north", "south", "test"))
    ]
    config = draft(tmp_path, *paths, label="status", id="record")
    north, south, test = (pd.read_csv(path, dtype={"record": str}) for path in paths)
    data = {"sites": {"north": north, "south": south}, "test": test, "label": "status", "id": "record"}
    monkeypatch.chdir(tmp_path)
    runs = [
        fedlnl.train(*WORDS, progress=False, **given)
        for given in (
            {"data": data},
            {"data": data},
            {"config": config},
            {"config": config, "data": data, "out": "both"},
        )
    ]
    assert runs[0].folder == runs[1].folder != runs[2].folder
    assert len({model_bytes(run.folder) for run in runs}) == 1
    assert runs[0].label_issues("south")["id"].tolist() == runs[2].label_issues("south")["id"].tolist()


def test_a_run_shows_itself_with_its_text_kept_as_text(tmp_path):
    frame = ward(60, 0, range(60)).assign(ill=lambda own: own["ill"].map({0: "<b>well", 1: '"><script>x</script>'}))
    shown = run_on(tmp_path, {"north": frame})._repr_html_()
    assert "Held-out accuracy" in shown
    assert "<script" not in shown
    assert "<b>" not in shown


def test_a_scenario_takes_a_frame_of_reviews_too(tmp_path):
    reviews = train(tmp_path / "first").audit_queue(6, "site-1")
    assert (
        fedlnl.apply(tmp_path / "first", reviews.assign(corrected_label=3), progress=False).summary["audit"]["rows"]
        == 6
    )


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"label": None}, "need the name of their label column"),
        ({"label": "outcome"}, "outcome"),
        ({"sites": {"St. Mary's": ward(9, 0, range(9))}}, "cannot name a site"),
        ({"corrections": pd.Series([1], [3])}, "does not tell each row's site"),
        ({"corrections": {"east": pd.Series([1], [3])}}, 'the site "east"'),
        ({"corrections": {"north": pd.Series([1], [99])}}, "rows that it lacks: 99"),
        ({"corrections": {"north": pd.DataFrame({"label": [1]})}}, "the column corrected_label"),
    ],
)
def test_a_mistake_is_named(tmp_path, data, reason):
    sites = {"north": ward(30, 0, range(30)), "south": ward(30, 1, range(30))}
    with pytest.raises(InputError, match=reason):
        fedlnl.train(data={"sites": sites, "label": "ill"} | data, out=tmp_path / "run")
