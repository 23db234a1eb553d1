"""The commands of `fedlnl`."""

from typing import Annotated

import typer.core

import fedlnl
from fedlnl.cli import deploy, onboarding, results, sweeps
from fedlnl.cli.train import apply, train

# Typer escapes `[required]` for Rich wherever Rich is installed, even in plain help.
typer.core.HAS_RICH = False
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(short_help="Train a classifier across sites; the same command again resumes.")(train)
app.command(short_help="Train a finished run again with reviews, and say what they changed.")(apply)
app.command(short_help="Train every combination of some settings; the same command again resumes.")(sweeps.sweep)
app.command(short_help="Compare a sweep's methods: mean, sd and n over seeds.")(sweeps.table)
app.command(short_help="Draft a config from the sites' data, or from their profiles.")(onboarding.init)
app.command(short_help="Write a profile of a site's data that it can read, approve and send.")(onboarding.describe)
app.command(short_help="List every problem in a site's data, with its fix.")(onboarding.check)
app.command(short_help="Predict with a trained model.")(results.predict)
app.command(short_help="Export a trained model as ONNX.")(results.export)
app.command(short_help="Write the report.html of a run or a sweep again.")(results.report)
app.command(short_help="Write a scenario as each site's own files, with a config.")(deploy.split)
app.command(short_help="Write the bundles of a real federation, or add or revoke a site.")(deploy.provision)
app.command(short_help="Run a job with the sites that dial in.")(deploy.server)
app.command(short_help="Take part in a federation with this site's data.")(deploy.site)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fedlnl {fedlnl.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """\b
    Examples:
      fedlnl train                  the demo: digits at 10 sites, 40% of the labels wrong
      fedlnl train method=fedavg    the same, without correcting for them
      fedlnl train data=fashion_mnist noise=pair noise.rate=0.45 partition.sites=100
      fedlnl init north/ south/ --out mine.yaml && fedlnl train --config mine.yaml

    Federated learning that stays accurate when the sites' labels are wrong.
    """
