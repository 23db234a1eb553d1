import json

from playwright.sync_api import expect
from review_page import ROWS, open_page, press, save

from client.review.page import PageRow

OTHERS = [PageRow(f"10{row}", "dog", "cattle", 0.37, True) for row in range(4)]
# The suspect 001 is in the audit too, and 002 in the next rows.
QUEUES = {"audit": [OTHERS[0], ROWS[1], OTHERS[1]], "next_rows": [OTHERS[2], OTHERS[3], ROWS[2]]}


def test_each_queue_says_what_it_is_for_and_an_empty_one_is_left_out(page, tmp_path):
    open_page(page, tmp_path / "review.html", **QUEUES)
    expect(page.locator("#queues .purpose")).to_contain_text(["Measures", "Teaches", "Cleans"])
    expect(page.locator("#queues [aria-pressed=true] strong")).to_have_text("Audit")
    expect(page.locator("#mix")).to_contain_text("half")
    open_page(page, tmp_path / "review.html")
    expect(page.locator("#queues strong")).to_have_text(["Suspects"])
    expect(page.locator("#mix")).not_to_contain_text("half")
    open_page(page, tmp_path / "review.html", [], audit=OTHERS)
    press(page, "k")
    assert save(page, columns=3) == [("100", "dog", "audit")]


def test_the_audit_gives_nothing_of_the_model_away_until_the_row_is_decided(page, tmp_path):
    def seen(audit):
        open_page(page, tmp_path / "review.html", audit=audit)
        press(page, "a a c")
        return page.locator(".review").inner_html()  # with what only a screen reader would tell

    assert seen([row._replace(predicted="dog", score=1, flagged=False) for row in OTHERS]) == seen(OTHERS)
    expect(page.locator("#progress-text")).to_have_text("0 of 4 decided")
    press(page, "Escape k ArrowLeft")
    expect(page.locator("#predicted, #flag, #hint")).to_contain_text(["Probably wrong", "cattle", "37%"])
    press(page, "u")
    expect(page.locator("#predicted")).to_contain_text("Hidden")


def test_another_queue_shows_an_audited_rows_suggestion_only_on_request(page, tmp_path):
    open_page(page, tmp_path / "review.html", **QUEUES)
    press(page, "3 ArrowRight")
    expect(page.locator(".review")).not_to_contain_text("bobcat")
    press(page, "a")
    expect(page.locator("#predicted")).to_have_text("bobcat")
    expect(page.locator("#decision")).to_have_text("Not decided yet.")
    press(page, "1 ArrowRight")
    expect(page.locator("#row-id")).to_have_text("001")
    expect(page.locator(".review")).not_to_contain_text("bobcat")
    press(page, "3 a")
    assert save(page, columns=3) == [("001", "bobcat", "suspects")]


def test_a_decision_holds_in_every_queue_and_the_file_says_where_it_was_made(page, tmp_path):
    open_page(page, tmp_path / "review.html", earlier={"old": "cat", "older": "dog"}, queues={"old": "audit"}, **QUEUES)
    press(page, "k k 2 a a k 3 a")
    expect(page.locator("#row-id")).to_have_text("003")
    expect(page.locator("#queues .done")).to_have_text(["2 of 3", "3 of 3", "3 of 6"])
    press(page, "ArrowLeft k")  # the same decision again leaves it with its first queue
    expected = [
        ("000", "bobcat", "suspects"),
        ("001", "dog", "audit"),
        ("002", "dog", "next"),
        ("100", "dog", "audit"),
        ("102", "cattle", "next"),
        ("103", "cattle", "next"),
        ("old", "cat", "audit"),
        ("older", "dog", ""),
    ]
    assert sorted(save(page, columns=3)) == expected
    page.reload()
    assert sorted(save(page, columns=3)) == expected
    press(page, "u u u")
    expect(page.locator("#queues [aria-pressed=true] strong, #row-id")).to_have_text(["Next", "002"])


def test_the_audit_points_back_to_a_skipped_row(page, tmp_path):
    open_page(page, tmp_path / "review.html", audit=OTHERS)
    press(page, "ArrowRight k")
    expect(page.locator("#hint")).to_contain_text("You skipped row 1.")
    press(page, "n")
    expect(page.locator("#row-id")).to_have_text("100")
    expect(page.locator("#hint")).not_to_contain_text("skipped")


def test_what_a_page_without_queues_stored_is_restored(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    stored = {"choices": [2, None, 3, None, None, None], "saved": [None] * 6, "history": [[0, None]], "row": 3}
    page.evaluate("stored => localStorage.setItem(localStorage.key(0), stored)", json.dumps(stored))
    open_page(page, tmp_path / "review.html", **QUEUES)
    assert save(page, columns=3) == [("000", "cat", "suspects"), ("002", "dog", "suspects")]
    press(page, "3")
    expect(page.locator("#row-id")).to_have_text("003")
