"""Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi to the installed one."""

import json
import re
import shutil
import subprocess
import time

import pytest
from review_page import CLASSES, ROWS, TABLET, picture, showing
from websockets.sync.client import connect

from client.review.page import write_review_page
from common.kinds.base import Preview

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue006"


class Firefox:
    def __init__(self, socket):
        self.socket = socket
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, path, viewport=TABLET):
        self.send("browsingContext.setViewport", context=self.context, viewport=viewport)
        self.send("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")

    def read(self, selector, expression="textContent"):
        script = f"JSON.stringify(document.querySelector('{selector}').{expression})"
        reply = self.send("script.evaluate", expression=script, target={"context": self.context}, awaitPromise=False)
        return json.loads(reply["result"]["value"])

    def act(self, device, actions):
        self.send("input.performActions", context=self.context, actions=[{"type": device, "id": device, **actions}])

    def press(self, keys, times=1):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ["keyDown"] * times + ["keyUp"]]
        self.act("key", {"actions": strokes})

    def click(self, selector, times=1):
        box = self.read(selector, "getBoundingClientRect()")
        move = {"type": "pointerMove", "x": int(box["x"] + 20), "y": int(box["y"] + 10)}
        clicks = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp") * times]
        self.act("pointer", {"actions": [move, *clicks]})


@pytest.fixture
def firefox(tmp_path):
    (profile := tmp_path / "profile").mkdir()
    preferences = {
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
    }
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


@pytest.mark.slow
@pytest.mark.skipif(not FIREFOX, reason="needs Firefox: apt-get install firefox-esr")
def test_a_review_in_firefox_is_remembered_and_downloaded(firefox, tmp_path):
    pictures, texts = showing(Preview(picture())), showing(Preview(texts={"body": "</script>\n" * 99}))
    write_review_page(path := tmp_path / "review.html", "north", CLASSES, texts[3:], 99, 3, {}, audit=pictures[:3])
    firefox.open(path)
    assert firefox.read("#picture", "naturalWidth") == 8
    assert ROWS[0].predicted not in firefox.read("#card")
    firefox.click("#keep", times=2)
    assert firefox.read("#progress-text") == "1 of 3 decided"
    firefox.press(ENTER, times=4)
    assert firefox.read("#progress-text") == "2 of 3 decided"
    firefox.press("c")
    firefox.click("#picture")
    firefox.press(f"em{ENTER}3axu")
    assert firefox.read("#more", "checkVisibility()")
    firefox.open(path)
    firefox.press("s")

    saved = tmp_path / "corrections-north.csv"
    for _ in range(600):
        if saved.exists() and saved.stat().st_size:
            break
        time.sleep(0.1)
    assert saved.read_text("utf-8-sig").split() == [
        "id,corrected_label,queue",
        "003,bobcat,suspects",
        "000,dog,audit",
        "001,dog,audit",
        "002,Émeu,audit",
    ]
