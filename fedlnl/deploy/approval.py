"""Asking a person at a real site whether a job may go ahead."""

import logging
import sys
from collections.abc import Sequence

logger = logging.getLogger("fedlnl.site")


class Approver:
    def __init__(self, codes: Sequence[str]) -> None:
        """`codes` are of the jobs that were approved on the command line."""
        self._answers = dict.fromkeys((code.strip().casefold() for code in codes), True)

    def __call__(self, job: str, code: str) -> bool:
        """A no holds until the site is started again. Without any input, the answer is no."""
        if self._answers.get(code) is False:
            return False
        print(f"\n{job}\nThis job's code: {code}", file=sys.stderr, flush=True)
        if not (is_approved := self._answers.get(code) or _asked()):
            self._answers[code] = False
        logger.info("%s\nThe job %s is %s", job, code, "approved" if is_approved else "not approved")
        return is_approved


def _asked() -> bool:
    print("Approve this job? [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().casefold() in ("y", "yes")
