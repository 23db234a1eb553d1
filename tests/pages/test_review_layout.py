import pytest
from playwright.sync_api import expect
from review_page import CLASSES, PHONE, ROWS, TABLET, open_page, picture, press, save, showing

from common.kinds.base import Preview

on_small_screens = pytest.mark.parametrize("screen", [TABLET, PHONE], ids=["tablet", "phone"])
ON_TOP = """all => all.every((each) => {
  const { left, right, top, bottom } = each.getBoundingClientRect();
  const corners = [left + 2, right - 2].flatMap((x) => [top + 2, bottom - 2].map((y) => [x, y]));
  return corners.every((corner) => each.contains(document.elementFromPoint(...corner)));
})"""


def open_card(page, screen, *arguments, **more):
    page.set_viewport_size(screen)
    open_page(page, *arguments, **more)
    if screen == PHONE:
        page.locator("#card").evaluate("card => card.scrollIntoView()")


def in_full_view(page, selector):
    return page.locator(selector).count() and page.locator(selector).evaluate_all(ON_TOP)


def table_rows(columns):
    return showing(Preview(cells={f"column {number}": f"value {number}" for number in range(columns)}))


@on_small_screens
def test_sixteen_cells_show_at_once_with_the_buttons(page, tmp_path, screen):
    rows = table_rows(16)
    open_card(page, screen, tmp_path / "review.html", rows, audit=rows, next_rows=rows)
    assert in_full_view(page, "#cells dd, #actions span")
    expect(page.locator("#more")).to_be_hidden()


@on_small_screens
def test_further_cells_are_announced_and_the_next_row_starts_at_its_top(page, tmp_path, screen):
    open_card(page, screen, tmp_path / "review.html", table_rows(80))
    assert in_full_view(page, "#cells div:first-child dt")
    page.click("#more")
    assert not in_full_view(page, "#cells div:first-child dt")
    press(page, "k")
    assert in_full_view(page, "#cells div:first-child dt")


@on_small_screens
def test_the_chooser_leaves_the_picture_and_its_label_in_view(page, tmp_path, screen):
    open_card(page, screen, tmp_path / "review.html", showing(Preview(picture())))
    press(page, "c")
    assert in_full_view(page, "#picture, #given, [role=option]:first-child")


def test_a_tap_in_the_list_brings_the_card_into_view(page, tmp_path):
    open_card(page, PHONE, tmp_path / "review.html", showing(Preview(picture())))
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.locator("#list button").nth(3).click()
    expect(page.locator("#row-id")).to_have_text("003")
    assert in_full_view(page, "#position, #picture")


@on_small_screens
def test_the_buttons_stay_in_place_through_saves_and_long_names(page, tmp_path, screen):
    long = "a class with a name that takes several lines"
    rows = [ROWS[0], ROWS[1]._replace(id=long * 3, given=long, predicted=long), *ROWS[2:]]
    open_card(page, screen, tmp_path / "review.html", rows, [*CLASSES, long])

    def places():
        return [button.bounding_box() for button in page.locator("#save, #actions button, #undo").all()]

    first = places()
    for keys in ("k", "k ArrowLeft"):
        press(page, keys)
        assert places() == first
        save(page)
        assert places() == first
    assert page.locator("#given").evaluate("label => label.scrollHeight <= label.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
