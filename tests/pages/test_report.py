import json
from itertools import pairwise

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from common.errors import InputError
from common.files import write_json
from fedlnl.reports.report import write_report
from server.matrix_file import write_matrix

MARKUP = '</title><script>alert("&amp;")</script>'
SITES = {
    "north": {"rows": 3000, "flagged": 250, "wrong_share": 0.1, "corrected": 7, "confirmed": 0},
    MARKUP: {"rows": 1000, "flagged": 450, "wrong_share": 0.5, "corrected": 0, "confirmed": 0},
    "late": {"rows": 500, "flagged": None},
}
CONFIG = {
    "method": {"name": "fedlnl", "decay": 0.998, "path": "/private/matrix.csv"},
    "data": {"name": "table", "sites": {"north": "/private/north.csv"}},
    "model": {"name": "timm", "backbone": "/private/weights"},
    "train": {"lr": 0.01, "init_from": "/private/run"},
}


def make_run(folder, classes, sites=SITES, accuracies=(0.5, None, 0.9, 0.8), matrices=("transition",), **summary):
    """In the matrices, 2% of the last class is labelled as the first."""
    details = {
        "label_confusions": [{"class": classes[-1], "labelled_as": classes[0], "share": 0.02}] if matrices else [],
        "model_confusions": [{"class": classes[0], "predicted_as": classes[1], "share": 0.25}],
        "classes": {name: {"rows": 40, "recall": 0.75, "precision": None} for name in classes},
        "sites": sites,
    }
    details["classes"][classes[-1]]["recall"] = 0.25
    figures = {"method": "fedlnl", "rounds": len(accuracies), "accuracy": 0.8, "accuracy_best": 0.9}
    figures |= {"balanced_accuracy": 0.7, "evaluated_on": "test", "train_seconds": 3, "bytes_up": 1, "bytes_down": 2}
    write_json(folder / "summary.json", {**figures, **summary, "details": details})
    lines = [json.dumps({"round": number, "accuracy": value}) for number, value in enumerate(accuracies, 1)]
    (folder / "metrics.jsonl").write_text("\n".join(lines))
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    matrix = np.eye(len(classes))
    matrix[-1, [0, -1]] = 0.02, 0.98
    for name in matrices:
        write_matrix(folder / f"{name}.csv", matrix, classes)
    return folder


def test_the_report_shows_the_run_and_keeps_names_as_text(page, tmp_path):
    classes = ["cat", "=SUM(A1)", MARKUP]
    report = write_report(make_run(tmp_path, classes, matrices=["transition", "true_transition"], noise_rate=0.3))
    page.goto(report.as_uri())
    expect(page.locator(".value")).to_have_text(["80.0%", "90.0%", "70.0%", "20.0%", "30.0%"])
    expect(page.locator("#accuracy-best")).to_contain_text("Round 3")
    expect(page.locator("#noisy-note, script")).to_have_count(0)
    first, best, last = (dot.bounding_box() for dot in page.locator("#rounds circle").all())
    assert first["x"] < best["x"] < last["x"]
    assert best["y"] < last["y"] < first["y"]
    expect(page.locator("figcaption")).to_have_text(["The method’s matrix", "True matrix"])
    expect(page.locator("#label-confusions li")).to_have_text(f"2.0% of “{MARKUP}” is labelled “cat”")
    expect(page.locator("#classes tbody tr").last.locator("th, td")).to_have_text([MARKUP, "40", "25.0%", "–"])
    expect(page.locator("#sites tbody tr")).to_have_text(
        [f"{MARKUP} 1,000 50.0% 450 0", "north 3,000 10.0% 250 7", "late 500 – – –"], use_inner_text=True
    )
    assert page.locator("section").evaluate_all("all => all.map(each => each.id)")[:3] == [
        "headline",
        "labels",
        "sites",
    ]
    expect(page.locator("#settings")).to_contain_text("0.998")
    assert "private" not in report.read_text()


def test_a_small_share_is_coloured_in_its_true_class_row(page, tmp_path):
    page.goto(write_report(make_run(tmp_path, ["cat", "dog"])).as_uri())
    cells = page.locator(".heat-map td")
    expect(cells).to_have_text(["100", "", "2", "98"])
    assert len(set(cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"))) == 3


def test_a_noisy_score_without_a_matrix_is_called_so(page, tmp_path):
    make_run(tmp_path, ["cat", "dog"], accuracies=[0.8], matrices=[], method="fedavg", evaluated_on="noisy_holdout")
    page.goto(write_report(tmp_path).as_uri())
    expect(page.locator("#noisy-note")).to_contain_text("understate a good model")
    expect(page.locator("#rounds circle")).to_be_visible()
    expect(page.locator(".heat-map, #label-confusions")).to_have_count(0)
    expect(page.locator("#model-confusions li")).to_have_text("25.0% of “cat” is predicted as “dog”")


def test_a_hundred_long_names_are_readable_in_a_narrow_window(page, tmp_path):
    classes = [f"a rather long name for class number {number}" for number in range(100)]
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(write_report(make_run(tmp_path, classes)).as_uri())
    names = page.locator(".whole [scope=row]")
    assert len(set(names.all_text_contents())) == 100
    assert names.first.bounding_box()["height"] >= 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize("class_count", [3, 12, 100])
def test_the_heat_map_and_its_scale_keep_their_text_size_on_a_phone(page, tmp_path, class_count):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(write_report(make_run(tmp_path, [f"class {number}" for number in range(class_count)])).as_uri())
    drawn = "each => parseFloat(getComputedStyle(each).fontSize) * (each.getScreenCTM?.().a ?? 1)"
    assert min(page.locator(".scale text, .heat-map :is(th, td)").evaluate_all(f"all => all.map({drawn})")) >= 12
    ticks = [tick.bounding_box() for tick in page.locator(".scale text").all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(ticks))


def test_a_large_run_gives_a_small_report_of_its_worst_parts(page, tmp_path):
    sites = {f"site-{number}": {"rows": 9, "flagged": 1, "wrong_share": number / 10_000} for number in range(10_000)}
    accuracies = np.random.default_rng(0).random(20_000).tolist()
    report = write_report(make_run(tmp_path, [f"class {number}" for number in range(300)], sites, accuracies))
    assert report.stat().st_size < 300_000
    page.goto(report.as_uri())
    expect(page.locator("#sites tbody th").first).to_have_text("site-9999")
    expect(page.locator("#sites tfoot")).to_contain_text("90,000")
    expect(page.locator("#classes tbody th").first).to_have_text("class 299")
    expect(page.get_by_title("2.0% of “class 299” is labelled “class 0”")).to_be_visible()


def test_a_folder_without_a_whole_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        write_report(tmp_path / "absent")
    make_run(tmp_path, ["cat", "dog"])
    (tmp_path / "metrics.jsonl").write_text('{"round": 1, "accu')
    with pytest.raises(InputError, match=r"metrics\.jsonl is damaged"):
        write_report(tmp_path)
    (tmp_path / "summary.json").unlink()
    with pytest.raises(InputError, match="has not finished"):
        write_report(tmp_path)
