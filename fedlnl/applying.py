"""`apply`: a finished run again, with more reviews."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from common.errors import InputError, suggest
from common.files import reading
from fedlnl.config.resolve import resolve_settings
from fedlnl.config.sources import from_values
from fedlnl.reports.run_files import read_summary
from fedlnl.results import write_results
from fedlnl.run import Run
from fedlnl.training import run_training


def apply_reviews(run: Path, words: Sequence[str], out: Path | None) -> Run:
    """Each word is a corrections file, or SITE=FILE. They add to the run's own."""
    sites = list(read_summary(run)["details"]["sites"])
    return apply_files(run, (_site_and_file(word, sites) for word in words), out, progress=True)


def apply_files(run: Path, reviews: Iterable[tuple[str, Path]], out: Path | None, progress: bool) -> Run:
    earlier, config = read_summary(run), run / "config.yaml"
    data = resolve_settings({}, config).data
    if not (run / "sites").is_dir():
        raise InputError(
            f"{run} is a server's run, and reviews stay at the sites. Give each file to its site's `fedlnl site "
            "--corrections`, and start `fedlnl server` with another --out."
        )
    files, contents = {site: list(paths) for site, paths in data.corrections.items()}, hashlib.sha256(run.name.encode())
    for site, path in reviews:
        files[site] = [*(each for each in files.get(site, []) if each != path), path]
        with reading(path):
            contents.update(site.encode() + path.read_bytes())
    name = re.sub(r"-reviewed-[0-9a-f]{6}$", "", run.absolute().name)
    out = out or run.absolute().with_name(f"{name}-reviewed-{contents.hexdigest()[:6]}")
    if out.resolve() == run.resolve():
        raise InputError(f"--out {out} is the earlier run, which is kept as it is. Choose another.")
    settings = resolve_settings(from_values({"data": {"corrections": files}}), config)
    summary = run_training(settings, out, progress).summary
    if summary["reviews"]:
        summary["reviews"]["accuracy_of_earlier_run"] = earlier["accuracy"]
    return write_results(out, summary)


def _site_and_file(word: str, sites: Sequence[str]) -> tuple[str, Path]:
    site, equals, file = word.partition("=")
    if equals and not Path(word).exists():
        if site not in sites:
            raise InputError(f'The run has no site "{site}". {suggest(site, sites)}')
        return site, Path(file).expanduser().absolute()
    path = Path(word).absolute()
    # A browser numbers a second download, in one of these ways.
    named = re.sub(r"^corrections-| ?\(\d+\)$", "", path.stem)
    for site in (named, path.parent.name, *(sites if len(sites) == 1 else ())):
        if site in sites:
            return site, path
    raise InputError(f"The name of {word} does not tell its site. Write SITE=FILE, such as {sites[0]}={word}.")
