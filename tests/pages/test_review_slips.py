"""Slips of the hand must not decide a row unseen, and the page must not mislead about what it did."""

from playwright.sync_api import expect
from review_page import PHONE, open_page, press, save


def expect_decided(page, count):
    expect(page.locator("#progress-text")).to_have_text(f"{count} of 6 decided")


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hold(page, key):
    for _ in range(4):
        page.keyboard.down(key)
    page.keyboard.up(key)


def test_a_double_click_decides_one_row(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    page.dblclick("#accept")
    expect_decided(page, 1)
    page.dblclick("#next")
    expect(page.locator("#row-id")).to_have_text("003")


def test_a_double_tap_decides_one_row_and_a_later_tap_the_next(page, tmp_path):
    page.set_viewport_size(PHONE)
    page.clock.install(time=0)
    page.clock.pause_at(60)
    open_page(page, tmp_path / "review.html")
    x, y = middle(page.locator("#keep"))
    for pause, drift, decided in [(0, 0, 1), (250, 9, 1), (600, 0, 2)]:
        page.clock.run_for(pause)
        page.mouse.click(x + drift, y)  # each counts as a first click, as taps may
        expect_decided(page, decided)


def test_a_held_key_decides_one_row(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    page.focus("#keep")
    hold(page, "Enter")
    hold(page, "k")
    expect_decided(page, 2)
    page.focus("#choose")
    hold(page, "Enter")
    expect(page.locator("#chooser")).to_be_visible()
    hold(page, "Enter")
    expect(page.locator("#chooser")).to_be_hidden()
    expect_decided(page, 3)


def test_a_double_click_does_not_fall_into_the_chooser_or_through_it(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 900})
    open_page(page, tmp_path / "review.html", classes=["dog", "bobcat", *(f"class {number}" for number in range(30))])
    over_keep = middle(page.locator("#keep"))
    page.dblclick("#choose")
    expect(page.locator("#chooser")).to_be_visible()
    expect_decided(page, 0)
    page.mouse.dblclick(*over_keep)
    expect_decided(page, 1)


def test_undo_after_a_repeated_decision_leaves_other_rows_alone(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    press(page, "k a ArrowLeft ArrowLeft k u")
    expect(page.locator("#row-id")).to_have_text("000")
    assert save(page) == [("000", "dog"), ("001", "bobcat")]


def test_typing_reaches_the_chooser_after_a_click_outside_it(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    for typed in ("c a t t", "e m"):
        press(page, "c")
        page.mouse.click(*middle(page.locator("#position")))
        press(page, f"{typed} Enter")
    assert save(page) == [("000", "cattle"), ("001", "Émeu")]


def test_moving_to_another_row_closes_the_chooser(page, tmp_path):
    open_page(page, tmp_path / "review.html")
    press(page, "c")
    page.locator("#list button").nth(3).click()
    press(page, "k")
    assert save(page) == [("003", "dog")]


def test_a_refused_download_is_not_called_saved_and_can_be_copied(browser, tmp_path):
    with browser.new_context(accept_downloads=False) as context:
        page = context.new_page()
        open_page(page, tmp_path / "review.html")
        with page.expect_download() as download:
            press(page, "k s")
        assert download.value.failure()
        assert "Saved" not in page.inner_text("body")
        page.click("#check-download")
        page.get_by_text("If the file is not there").click()
        expect(page.locator("#file-text")).to_have_value("id,corrected_label,queue\n000,dog,suspects\n")
