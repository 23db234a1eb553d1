"""`site`: read the site's own data, dial the server, and serve its job with the code that is installed here."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from flwr.app import Message, RecordDict
from joblib import cpu_count

from client.app import build_client_app
from client.privacy.withholding import check_rows
from client.refusal import Refusal
from client.report.page import FINDINGS, closing_lines
from client.site import Site, Staff, build_site
from common.devices import announce_device
from common.errors import FedLNLError, InputError, count, printable
from common.files import lock_folder, read_json, write_json
from common.kinds import encoding_of
from common.protocol import messages
from common.settings import Settings
from common.work import Reminder, progress_logger
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import Flat, from_values
from fedlnl.deploy.approval import Approver
from fedlnl.deploy.bundle import CONFIG, Bundle
from fedlnl.deploy.sent_log import SentLog
from fedlnl.deploy.site_progress import LAST_REPORT, SiteProgress
from fedlnl.preparation import feature_extractor, read_site, with_features
from fedlnl.reports.progress import showing_notices
from fedlnl.run_folder import logging_to
from fedlnl.supervision.malloc import keep_freed_memory
from fedlnl.transport.fleet import FleetSession
from fedlnl.transport.node import App, Dialler, answer, requests_from

logger = logging.getLogger("fedlnl.site")

_RESULTS = ("model", "label_issues.csv", "audit.csv", "next.csv", "review.html", "report.html", FINDINGS, "skipped.csv")
_DROPPED_IN = "corrections*.csv"
_RETRY_SECONDS = 2


class _Refused(FedLNLError):
    """The server does not take this site into its present job."""


def run_site(
    folder: Path,
    data: Path,
    corrections: Sequence[Path],
    overrides: Flat,
    out: Path | None,
    stay: bool,
    approved: Sequence[str] = (),
) -> Path:
    """Return the folder with the results. With `stay`, never return. `approved` has the codes of jobs."""
    bundle = Bundle.open(folder, "site")
    name, dialler = bundle.facts["name"], bundle.dialler()
    if others := {key for key in overrides if not key.startswith("policy.")} - {"device", "threads", "data.encoding"}:
        raise InputError(
            f"A site sets only device, threads, data.encoding and its policy. "
            f"{min(others)} is for the coordinator to set."
        )
    if encoding := overrides.get("data.encoding"):  # the bundle may name this site's, and the site knows better
        overrides = overrides | {f"data.site_encodings.{name}": encoding}
    out = out or Path("runs") / name
    staff, sent = Staff(folder, Approver(approved)), SentLog(out)

    def load_app() -> App:
        files = _corrections_now(corrections, out) if stay else list(corrections)
        own = from_values({f"data.sites.{name}": data, f"data.corrections.{name}": files or None})
        return _load_app(bundle, resolve_settings(overrides | own, folder / CONFIG), out, staff, sent)

    with showing_notices(progress=True):
        app = load_app()
        keep_freed_memory()
        with lock_folder(out, holder="site"), logging_to(out / "site.log"):
            _serve(dialler, lambda: app, sent, stay)
            while stay:
                # The data and the corrections are read again once the next job's server answers.
                _serve(dialler, cache(load_app), sent, stay)
    return out


def _corrections_now(named: Sequence[Path], out: Path) -> list[Path]:
    """A site that stays may be started before its first review, so its files come and go."""
    for path in named:
        if not path.exists():
            logger.warning("%s does not exist yet, so no review is applied from it. The next job looks again.", path)
    return [*filter(Path.exists, named), *sorted(out.glob(_DROPPED_IN), key=lambda path: path.stat().st_mtime_ns)]


def _load_app(bundle: Bundle, settings: Settings, out: Path, staff: Staff, sent: SentLog) -> App:
    """Check and read the data now. A backbone's features wait for the first message, so the server sees the site."""
    ((name, path),) = settings.data.sites.items()
    assert path
    announce_device(settings.device)  # which refuses a GPU that is not there
    data = read_site(path, settings.data, name, not bundle.facts["holds_out"])
    encoding = encoding_of(settings.data).model_copy(update={"backbone": bundle.encoding.backbone})
    encoding = encoding.with_preprocessing_of(bundle.encoding)
    frozen = bundle.backbone_weights()[0] if encoding.is_extracted else {}
    progress_logger.info("%s has %s", name, count(len(data.ids), "usable row"))
    classes = settings.data.classes or []
    unencoded = build_site(name, data, classes, encoding, settings, out, cpu_count(), 0, staff, frozen)
    check_rows(unencoded)

    @cache
    def site() -> Site:
        rows = with_features(data, extractor := feature_extractor(encoding, frozen, settings.device), name)
        if extractor:
            extractor.report()
        return replace(unencoded, data=rows)

    progress = SiteProgress(out, name)

    def witness(request: Message, reply: RecordDict | Refusal) -> None:
        sent.record(request, reply)
        progress.note(request, reply)

    return build_client_app(lambda _: site(), witness)


def _serve(dialler: Dialler, app: Callable[[], App], sent: SentLog, stay: bool) -> None:
    """Serve until one job is over, through any number of lost connections."""
    reminder, over, out = Reminder(at_once=True), False, sent.out
    while not over:
        try:
            with dialler.session() as session, _HealthFile(out / ".connected"):
                progress_logger.info("Connected to %s", dialler.address)
                try:
                    _serve_job(session, app(), sent, stay)
                except _Refused as refusal:
                    if not stay:
                        raise
                    logger.warning("%s", refusal)
                over = True
                if stay:
                    # Dialling again at once would only bring the same job's end again.
                    progress_logger.info("Staying for the next job, which also applies any %s", out / _DROPPED_IN)
                    next(requests_from(session))
        except FedLNLError:
            raise
        except Exception as error:  # the network, and whatever the server's bytes make of Flower's parsers
            reminder.say(f"Waiting for the server at {dialler.address}: {dialler.explain(error)}")
            time.sleep(_RETRY_SECONDS)


def _serve_job(session: FleetSession, app: App, sent: SentLog, stay: bool) -> None:
    out = sent.out
    for request in requests_from(session, "Waiting for the server, which may be waiting for other sites"):
        kind, envelope = request.metadata.message_type, messages.values_in(request.content, messages.ENVELOPE)
        if kind == messages.NOTICE:
            progress_logger.info("The server says: %s", printable(messages.values_in(request.content).get("text")))
            continue
        if kind == messages.REFUSED:
            reason = printable(messages.values_in(request.content).get("reason"))
            raise _Refused(
                sent.for_staff or f"The server refuses this site: {reason}. Put that right, or ask the coordinator."
            )
        if kind == messages.FINISH:
            _set_earlier_results_aside(out, [envelope.get("job"), envelope.get("round")])
        reply = answer(app, request)
        wanted = session.send(reply)
        if sent.for_staff and not stay:
            raise _Refused(sent.for_staff)
        if sent.for_staff and kind != messages.HELLO:  # after a hello, the server refuses the site
            logger.warning("%s", sent.for_staff)
        if kind == messages.FINISH and reply.has_error():
            raise FedLNLError(
                f"The results could not be written. See {out / 'site.log'}, then run the same command again."
            )
        if kind == messages.FINISH:
            print(*closing_lines(read_json(out / FINDINGS)), sep="\n", end="\n\n", flush=True)
            return
        if kind == messages.TRAIN:
            outcome = "failed" if reply.has_error() else "sent" if wanted else "too late for the server"
            progress_logger.info("Round %s: %s", printable(envelope.get("round")), outcome)


def _set_earlier_results_aside(out: Path, job: list[object]) -> None:
    marker = out / "job.json"
    if (out / LAST_REPORT).exists():
        (out / LAST_REPORT).replace(out / "report.html")
    if marker.exists() and read_json(marker)["job"] != job:
        earlier = out / "earlier" / f"{datetime.fromtimestamp(marker.stat().st_mtime, UTC):%Y-%m-%dT%H-%M-%S.%fZ}"
        earlier.mkdir(parents=True, exist_ok=True)
        for path in filter(Path.exists, (out / name for name in _RESULTS)):
            try:
                path.replace(earlier / path.name)
            except PermissionError:  # it is open in Excel
                shutil.copy2(path, earlier)
    write_json(marker, {"job": job})


class _HealthFile:
    """Touches a file while the site is connected, for a container's health check."""

    def __init__(self, path: Path) -> None:
        self._path, self._ended = path, threading.Event()

    def __enter__(self) -> None:
        threading.Thread(target=self._beat, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _beat(self) -> None:
        while not self._ended.is_set():
            with suppress(OSError):
                self._path.touch()
            self._ended.wait(10)
