"""`fedlnl sweep` and `fedlnl table`."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fedlnl.cli.long_commands import importing_quickly, resumable


class Format(StrEnum):
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


def sweep(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for all the runs.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B]...", help="Settings.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of settings.")] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Take only every Nth run, from the Ith.")] = "1/1",
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Runs at a time; else one a core.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the runs, and start none.")] = False,
) -> None:
    """\b
    Examples:
      fedlnl sweep method=fedavg,fedlnl noise.rate=0.2,0.4 seed=0,1,2 --out sweeps/first
      fedlnl sweep experiment=table4 --out sweeps/table4 --shard 3/20

    Train every combination, and print the table. The same command again skips what is finished and resumes the rest.
    """
    say = partial(print, file=sys.stderr, flush=True)
    with resumable("skips the finished runs and resumes the others"):
        with importing_quickly():
            from common.errors import FedLNLError, count
            from fedlnl.sweeps import running
            from fedlnl.sweeps.grid import plan_runs
            from fedlnl.sweeps.results import compare, is_finished
            from fedlnl.sweeps.tables import as_markdown

        first, stride = running.parse_shard(shard)
        planned = plan_runs(words or [], config)
        own = planned[first::stride]
        left = [run for run in own if not is_finished(out / run.name)]
        jobs = min(jobs or running.jobs_for(left), max(1, len(left)))
        share = f", {len(own)} in this shard" * (stride > 1)
        say(
            f"{count(len(planned), 'run')}{share}: {len(own) - len(left)} finished, {len(left)} to do, {jobs} at a time"
        )
        if dry_run:
            return
        running.register(out, planned)
        failures = running.run_all(left, out, jobs, say)
        from fedlnl.sweeps.report import write_sweep_report

        comparison = compare(out)
        print(as_markdown(comparison, comparison.leading_metrics), flush=True)
        say(f"Wrote {write_sweep_report(out)}, and its charts as PDF.")
    if failures:
        name, reason = next(iter(failures.items()))
        raise FedLNLError(f"{count(len(failures), 'run')} failed, and the same command tries again. {name}: {reason}")


def table(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder, or any folder of runs.")],
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="CSV has every metric.")
    ] = Format.markdown,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A key of summary.json; may be repeated.")
    ] = None,
) -> None:
    """\b
    Examples:
      fedlnl table sweeps/first
      fedlnl table sweeps/first --format latex --metric accuracy --metric transition_error

    Compare methods: mean, sd and n over seeds, with the costs. Among several settings of a method, validation accuracy
    chooses.
    """
    from fedlnl.sweeps.results import compare
    from fedlnl.sweeps.tables import FORMATS

    comparison = compare(folder)
    print(FORMATS[form.value](comparison, metric or comparison.leading_metrics))
