from playwright.sync_api import expect
from review_page import TABLET, open_page, press, showing

from common.kinds.base import Preview

MARKUP = "</script><script>alert(1)</script><!--<b>&amp;"
LEFT_OF_LINE = """(text, line) => {
  const range = new Range(), start = text.textContent.indexOf(line);
  range.setStart(text.firstChild, start);
  range.setEnd(text.firstChild, start + line.length);
  return (range.getBoundingClientRect().left - text.getBoundingClientRect().left) / text.clientWidth;
}"""


def test_texts_stay_text_and_come_above_the_other_cells(page, tmp_path):
    texts = {MARKUP: MARKUP, "body": "Hello,\n\n  请退款 🙂"}
    open_page(page, tmp_path / "review.html", showing(Preview(cells={"body": "Hel", "rank": "2"}, texts=texts)))
    assert page.locator("#texts dt, #texts dd").all_inner_texts() == [MARKUP, MARKUP, "body", texts["body"]]
    expect(page.locator("#cells dt, #cells dd")).to_have_text(["rank", "2"])
    assert page.locator("#texts").bounding_box()["y"] < page.locator("#cells").bounding_box()["y"]
    expect(page.locator("#list bdi").first).to_have_text(f"{MARKUP} · Hello, 请退款 🙂")
    expect(page.locator("b, #no-preview:visible, #more:visible")).to_have_count(0)


def test_each_paragraph_has_its_own_direction(page, tmp_path):
    open_page(page, tmp_path / "review.html", showing(Preview(texts={"body": "Hello\nمرحبا"})))
    assert page.locator("#texts dd").evaluate(LEFT_OF_LINE, "Hello") < 0.1
    assert page.locator("#texts dd").evaluate(LEFT_OF_LINE, "مرحبا") > 0.8


def test_a_long_text_says_that_it_goes_on_and_scrolls_by_key(page, tmp_path):
    page.set_viewport_size(TABLET)
    open_page(page, tmp_path / "review.html", showing(Preview(cells={"rank": "2"}, texts={"body": "x" * 2000})))
    expect(page.locator("#more")).to_be_visible()
    expect(page.locator("#cells dd")).not_to_be_in_viewport()
    press(page, "ArrowDown " * 8)
    expect(page.locator("#more")).to_be_hidden()
    assert page.evaluate("evidence.scrollWidth <= evidence.clientWidth")
