from playwright.sync_api import expect
from review_page import ROWS, open_page, picture, press, save

from client.review.page import PageRow
from common.data.spreadsheet import EXCLUDE, protect
from common.kinds.base import Preview


def test_keyboard_decisions_are_saved_with_the_earlier_ones(page, tmp_path):
    open_page(page, tmp_path / "review.html", earlier={"old": "cat", "001": "cat"})
    press(page, "a k x")
    press(page, "c Escape c z z Enter Escape")  # neither cancelling nor a name that no class has decides anything
    press(page, "c c a t Enter")  # the whole name beats the two that come before it
    press(page, "a u ArrowRight c e m Enter")
    expect(page.locator("#progress-text")).to_have_text("5 of 6 decided")
    expect(page.locator("#next-steps")).to_be_hidden()
    expected = {"old": "cat", "000": "bobcat", "001": "dog", "002": EXCLUDE, "003": "cat", "005": "Émeu"}
    assert sorted(save(page)) == sorted(expected.items())
    expect(page.locator("#next-steps")).to_be_visible()
    expect(page.locator("#next-steps")).to_contain_text("corrections-north.csv")
    press(page, "n")
    expect(page.locator("#row-id")).to_have_text("004")
    press(page, "ArrowLeft d")
    assert "003" not in dict(save(page))


def test_the_mouse_works_with_pictures_and_many_classes(page, tmp_path):
    suspects = [PageRow(kind, "class 0", "class 1", 0.1, True, Preview(picture(kind))) for kind in ("PNG", "JPEG")]
    open_page(page, tmp_path / "review.html", suspects, [f"class {number}" for number in range(2000)])
    for row in (0, 1):
        page.locator("#list button").nth(row).click()
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 8)
        assert page.locator("#picture").bounding_box()["width"] >= 200
    page.click("#choose")
    page.fill("#filter", "199")
    page.wait_for_timeout(500)  # or the click may count as the second of a double click
    page.get_by_role("option", name="class 1999").click()
    assert save(page) == [("JPEG", "class 1999")]


def test_text_stays_text_in_the_page_and_in_a_spreadsheet(page, tmp_path):
    markup = "</script><script>alert(1)</script><!--<b>&amp;"
    texts = [markup, "=SUM(A1,B1)", "'=1", "-12.5", "-1e3", "@me", 'say "hi"\nagain', "a;=b", "__proto__", "猫"]
    suspects = [PageRow(text, text, markup, 0.1, True, Preview(cells={markup: text, "1": ""})) for text in texts]
    open_page(page, tmp_path / "review.html", suspects, texts, site="<b>&", earlier={"+a": "=SUM(A1,B1)"})
    expect(page.locator("h1")).to_contain_text("<b>&")
    expect(page.locator("#row-id, #given, #predicted")).to_have_text([markup] * 3)
    expect(page.locator("#cells dt, #cells dd")).to_have_text([markup, markup, "1", ""])
    press(page, "k " * len(texts))
    expect(page.locator("b")).to_have_count(0)
    expected = [("'+a", "'=SUM(A1,B1)"), *((protect(text), protect(text)) for text in texts)]
    assert save(page, "corrections-_b_&.csv") == expected


def test_decisions_outlive_a_reload_and_stay_with_their_page(page, tmp_path):
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    open_page(page, tmp_path / "first" / "review.html")
    press(page, "a x k")
    page.reload()
    assert warnings == ["beforeunload"]
    press(page, "u")
    assert save(page) == [("000", "bobcat"), ("001", EXCLUDE)]
    open_page(page, tmp_path / "second" / "review.html")
    assert len(warnings) == 1
    expect(page.locator("#progress-text")).to_have_text("0 of 6 decided")
    open_page(page, tmp_path / "first" / "review.html", ROWS[::-1])
    expect(page.locator("#progress-text")).to_have_text("0 of 6 decided")


def test_review_works_without_storage(page, tmp_path):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('blocked'); }})")
    open_page(page, tmp_path / "review.html")
    expect(page.locator("#no-storage")).to_be_visible()
    press(page, "a")
    assert save(page) == [("000", "bobcat")]
    # The download may have failed, and then this page has the only copy.
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.reload()
    assert warnings == ["beforeunload"]


def test_a_page_without_suspects_still_saves_the_earlier_corrections(page, tmp_path):
    open_page(page, tmp_path / "review.html", [], earlier={"old": EXCLUDE})
    expect(page.locator("#empty")).to_be_visible()
    press(page, "a c u Control+z ArrowRight")
    assert save(page) == [("old", EXCLUDE)]
