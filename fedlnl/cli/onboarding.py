"""`fedlnl describe`, `init` and `check`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The label column; guessed if not given.")]
Id = Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The id column; guessed if not given.")]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that ties rows together, such as a patient number.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The encoding of text files, if it is not UTF-8.")]
Decimal = Annotated[Literal["auto", "point", "comma"], typer.Option(help="The decimal mark, if a file leaves it open.")]
DateOrder = Annotated[
    Literal["auto", "day_first", "month_first"], typer.Option(help="How to read 01/02/2024, if a file leaves it open.")
]
Data = Annotated[Path, typer.Argument(help="A table, or a folder of images or texts, or a table that lists them.")]


def describe(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The profile to write.")],
    label: Label = None,
    id_column: Id = None,
    group: Group = None,
    encoding: Encoding = None,
    decimal: Decimal = "auto",
    date_order: DateOrder = "auto",
) -> None:
    """\b
    Examples:
      fedlnl describe photos/north --out north.yaml
      fedlnl describe north.csv --label income --id record --out north.yaml

    Write a profile of a site's data that the site can read, approve and send: its columns, its labels and their
    counts, without rare values.
    """
    from fedlnl.onboarding.init import write_profile

    print(
        write_profile(
            data, label, id_column, out, group=group, encoding=encoding, decimal=decimal, date_order=date_order
        )
    )


def init(
    data: Annotated[list[Path], typer.Argument(help="Each site's data or profile. One named test is the test set.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The config to write.")],
    label: Label = None,
    id_column: Id = None,
    test: Annotated[Path | None, typer.Option(metavar="PATH", help="A test set with labels that you trust.")] = None,
    group: Group = None,
    encoding: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="The encoding of text files, if it is not UTF-8. Add SITE=NAME for one site."
        ),
    ] = None,
    decimal: Decimal = "auto",
    date_order: DateOrder = "auto",
) -> None:
    """\b
    Examples:
      fedlnl init photos/north photos/south --test photos/checked --out photos.yaml
      fedlnl init north.csv south.xlsx --label income --out census.yaml
      fedlnl init north.yaml south.yaml --out shared.yaml

    Draft a config from the sites' data or their profiles, and show what was guessed.
    """
    from fedlnl.onboarding.init import write_config

    named = [each.rpartition("=") for each in encoding or ()]
    encodings = {site: name for site, _, name in named}
    if len(encodings) < len(named):
        raise typer.BadParameter(
            "Give one for all sites, and SITE=NAME for each that differs.", param_hint="--encoding"
        )
    options = {"group": group, "encoding": encodings.pop("", None), "decimal": decimal, "date_order": date_order}
    print(write_config(list(dict.fromkeys(data)), test, label, id_column, out, encodings, **options))


def check(
    data: Data,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The shared config.")],
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose data it is, if its name does not say.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="This site's, in place of the config's.")] = None,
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
        report = check_site(data, resolve_settings({}, config), site, encoding)
    print(json.dumps(report, indent=2) if as_json else report_text(report))
    raise typer.Exit(0 if report["ok"] else 1)
