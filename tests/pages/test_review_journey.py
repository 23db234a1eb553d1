"""From a real run's pages, through a review in the browser, to a run with the corrections applied."""

from support import draft, read_rows, train_sites, write_photos

WORDS = "model=linear", "federation.rounds=6", "train.batch_size=16", "train.lr=0.002"


def test_a_review_in_the_browser_reaches_the_next_run(tmp_path, page):
    truth = write_photos(tmp_path / "north", 90, wrong_every=10)
    write_photos(tmp_path / "south", 90, seed=1)
    config = draft(tmp_path, tmp_path / "north", tmp_path / "south")
    first = train_sites(config, tmp_path / "first", *WORDS)

    page.goto((first.folder / "report.html").as_uri())
    assert page.is_visible("#noisy-note")
    assert page.locator("#sites tbody tr").count() == 2
    assert "secret" not in page.content()

    page.goto((first.folder / "sites" / "north" / "review.html").as_uri())
    assert page.evaluate("document.querySelector('#picture').decode().then(() => true)")
    seen = []
    page.click("#queue-suspects")
    for key in "aakx":
        seen.append(page.text_content("#row-id"))
        if page.is_visible(".withheld"):  # the row is in the audit too
            page.keyboard.press("a")
        page.keyboard.press(key)
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(tmp_path / "corrections.csv")

    second = train_sites(config, tmp_path / "second", *WORDS, f"data.corrections.north={tmp_path / 'corrections.csv'}")
    north = second.summary["details"]["sites"]["north"]
    assert (north["corrected"], north["confirmed"], north["excluded"], north["rows"]) == (2, 1, 1, 89)
    lines = {line["id"]: line for line in read_rows(second.folder / "sites" / "north" / "label_issues.csv")}
    assert [lines[name]["given_label"] for name in seen[:2]] == [truth[name] for name in seen[:2]]
    assert lines[seen[2]]["is_label_issue"] == "False"

    page.goto((second.folder / "sites" / "north" / "review.html").as_uri())
    assert page.text_content("#row-id") not in seen
    page.keyboard.press("k")
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert len(read_rows(download.value.path())) == 5
