import shutil

import pytest
from playwright.sync_api import expect
from support import train

from fedlnl.sweeps.report import write_sweep_report

MARKUP = "<i>odd</i>"
LIGHTNESS = r"""([selector, property]) => {
  const [red, green, blue] = getComputedStyle(document.querySelector(selector))[property].match(/\d+/g).map(Number);
  return (red + green + blue) / 765;
}"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    train(out / "run", "method=fedlnl", "federation.rounds=2")
    config = shutil.copytree(out / "run", out / "copy") / "config.yaml"
    config.write_text(config.read_text().replace("name: fedlnl\n", f"name: {MARKUP}\n"))
    write_sweep_report(out)
    return out


@pytest.mark.parametrize(
    "name", ["report.html", "run/report.html", "run/sites/site-0/report.html", "run/sites/site-0/review.html"]
)
def test_every_page_has_a_light_and_a_dark_look_and_fits_a_phone(page, sweep, name):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto((sweep / name).as_uri())
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for selector in ("body", "section"):
            assert (page.evaluate(LIGHTNESS, [selector, "backgroundColor"]) > 0.5) == (scheme == "light")
        for ink in [["h2", "color"], *[["svg text", "fill"]] * ("report" in name)]:
            assert (page.evaluate(LIGHTNESS, ink) < 0.5) == (scheme == "light")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_sweep_draws_each_chart_on_its_page_and_as_a_pdf(page, sweep):
    page.goto((sweep / "report.html").as_uri())
    for name, names in (("curves", ".legend li"), ("accuracy", "dt"), ("matrix_error", "dt")):
        expect(page.locator(f"#{name} {names}")).to_have_text([MARKUP, "fedlnl"])
        assert (sweep / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    expect(page.locator("img, i")).to_have_count(0)
