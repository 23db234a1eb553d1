"""`fedlnl describe`, `init` and `check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The label column; guessed if not given.")]
Id = Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The id column; guessed if not given.")]
Data = Annotated[Path, typer.Argument(help="A folder of images, a table of image files, or a table of features.")]


def describe(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The profile to write.")],
    label: Label = None,
    id_column: Id = None,
) -> None:
    """\b
    Examples:
      fedlnl describe photos/north --out north.yaml
      fedlnl describe north.csv --label income --id record --out north.yaml

    Write a profile of a site's data that the site can read, approve and send: its columns, its labels and their
    counts, without rare values.
    """
    from fedlnl.onboarding.init import write_profile

    print(write_profile(data, label, id_column, out))


def init(
    data: Annotated[list[Path], typer.Argument(help="Each site's data or profile. One named test is the test set.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The config to write.")],
    label: Label = None,
    id_column: Id = None,
    test: Annotated[Path | None, typer.Option(metavar="PATH", help="A test set with labels that you trust.")] = None,
) -> None:
    """\b
    Examples:
      fedlnl init photos/north photos/south --test photos/checked --out photos.yaml
      fedlnl init north.csv south.xlsx --label income --out census.yaml
      fedlnl init north.yaml south.yaml --out shared.yaml

    Draft a config from the sites' data or their profiles, and show what was guessed.
    """
    from fedlnl.onboarding.init import write_config

    print(write_config(list(dict.fromkeys(data)), test, label, id_column, out))


def check(
    data: Data,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The shared config.")],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose data it is, if its name does not say.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """\b
    Example:
      fedlnl check photos/north --config photos.yaml

    List every problem in a site's data, with its fix. Exits with 1 if one of them would stop training.
    """
    from fedlnl.config.resolve import resolve_settings
    from fedlnl.onboarding.check import check_site, report_text
    from fedlnl.reports.progress import showing_notices

    with showing_notices(progress=True):
        report = check_site(data, resolve_settings({}, config), site)
    print(json.dumps(report, indent=2) if as_json else report_text(report))
    raise typer.Exit(0 if report["ok"] else 1)
