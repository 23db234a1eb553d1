"""Runs one command, and ends it with all its descendants as soon as standard input closes.

The system closes that pipe however its other end dies, so nothing outlives even a parent that got SIGKILL.
"""

import ctypes
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    if sys.platform == "linux":
        # Flower and Ray detach their children. This makes the orphans ours, so that they can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    endings: queue.SimpleQueue[int] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: endings.put(1))
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    threading.Thread(target=lambda: endings.put(child.wait()), daemon=True).start()
    threading.Thread(target=lambda: endings.put(len(os.read(0, 1))), daemon=True).start()
    code = endings.get()
    end_descendants()
    return code


def end_descendants() -> None:
    # Again and again, because a process may start another just before it dies.
    for _ in range(20):
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.5)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
