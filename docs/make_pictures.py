"""Take the manual's screenshots from a run of the demo: python docs/make_pictures.py [FOLDER]. It needs Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fedlnl
from fedlnl.reports.running import write_running_report

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


def make_pictures(folder: Path, scratch: Path) -> None:
    words = "partition.sites=2", "noise.rate=0.25", "runtime.workers=0", "federation.rounds=20"
    run = fedlnl.train(*words, out=scratch / "demo", progress=False).folder
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE) as browser,
    ):
        page = browser.new_page(viewport={"width": 960, "height": 740})
        page.goto((run / "sites/site-0/review.html").as_uri())
        page.keyboard.press("3")
        while "Hidden" in page.inner_text("#predicted"):  # the audit's rows do not show the model's answer
            page.keyboard.press("ArrowRight")
        page.screenshot(path=folder / "review.png")
        page.set_viewport_size({"width": 960, "height": 760})
        page.goto((run / "report.html").as_uri())
        page.screenshot(path=folder / "report.png")
        metrics = run / "metrics.jsonl"
        metrics.write_text("".join(metrics.read_text().splitlines(keepends=True)[:12]))
        page.goto(write_running_report(run).as_uri())
        page.screenshot(path=folder / "running.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_pictures(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("pictures"), Path(scratch))
