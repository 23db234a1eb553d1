"""The entry point, and the one place where failures become messages and exit codes.

It imports next to nothing before it can answer Ctrl-C.
"""

import io
import os
import signal
import sys

_interruptions: list[int] = []


def main() -> None:
    try:
        signal.signal(signal.SIGTERM, _interrupt)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a shell's background job
            signal.signal(signal.SIGINT, _interrupt)
        _run()
    except SystemExit:
        raise
    except BaseException as error:
        # A library that is interrupted in its import may raise anything in place of the interruption.
        if not (_interruptions or isinstance(error, KeyboardInterrupt)):
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def _interrupt(number: int, _: object) -> None:
    _interruptions.append(number)
    raise KeyboardInterrupt


def _run() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows gives a redirected stream its code page, which lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    os.environ.update(FLWR_TELEMETRY_ENABLED="0", HF_HUB_DISABLE_TELEMETRY="1")
    from fedlnl.shadowing import check_packages

    try:
        check_packages()
    except ImportError as error:
        _fail(str(error), 2)
    from common.errors import FedLNLError
    from fedlnl.cli.commands import app

    try:
        app(prog_name="fedlnl")
    except FedLNLError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("Out of memory. Use less data or a smaller model, or lower runtime.workers.", 1)
    except OSError as error:
        _fail(f"{error}. Check the disk's free space and your rights, then run the same command again.", 1)


def _fail(message: str, exit_code: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(exit_code)
