"""`fedlnl split`, `provision`, `server` and `site`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedlnl.cli.long_commands import importing_quickly, resumable

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings.")]
BundleFolder = Annotated[Path, typer.Argument(help="A folder that `fedlnl provision` wrote.")]


def split(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    overrides: Overrides = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of settings.")] = None,
) -> None:
    """\b
    Example:
      fedlnl split partition.sites=3 --out demo

    Write a scenario as each site's own files, with a config: data to rehearse a deployment on.
    """
    from fedlnl.config.resolve import resolve_settings
    from fedlnl.config.sources import from_words
    from fedlnl.datasets.split import write_split

    print(write_split(resolve_settings(from_words(overrides or []), config), out))


def provision(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of the bundles.")],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The shared config.")] = None,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where the sites reach the server.")] = None,
    sites: Annotated[str | None, typer.Option(metavar="A,B", help="The sites; by default the config's.")] = None,
    add: Annotated[str | None, typer.Option(metavar="NAME", help="Add a site later.")] = None,
    public_key: Annotated[Path | None, typer.Option(metavar="FILE", help="With --add: the site's own key.")] = None,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="Shut a site out.")] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Replace the server's certificate.")] = False,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own certificate chain, as PEM.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    ca: Annotated[Path | None, typer.Option(metavar="FILE", help="Its authority, unless systems trust it.")] = None,
) -> None:
    """\b
    Examples:
      fedlnl provision --config shared.yaml --address fl.example.org:8443 --sites north,south --out bundles
      fedlnl provision --out bundles --add west --public-key site.key.pub
      fedlnl provision --out bundles --revoke south

    Write one bundle for the server and one for each site, with keys and instructions.
    """
    from common.errors import InputError

    actions = [bool(config or address or sites or ca), bool(add), bool(revoke), renew]
    if actions.count(True) != 1 or (actions[0] and not (config and address)):
        raise InputError("Give --config with --address for new bundles, or else one of --add, --revoke and --renew.")
    if public_key and not add:
        raise InputError("--public-key goes with --add, one site at a time.")
    if bool(certificate) != bool(key) or (ca and not certificate) or (certificate and (add or revoke)):
        raise InputError("--certificate and --key go together, with new bundles or --renew. --ca needs both.")
    from fedlnl.deploy import provision as bundles
    from fedlnl.transport.address import Address

    own = bundles.OwnCertificate(certificate, key, ca) if certificate and key else None
    if config and address:
        names = [name.strip() for name in (sites or "").split(",") if name.strip()]
        print(bundles.provision(config, Address.parse(address), names, out, own))
    elif add:
        print(bundles.add_site(out, add, public_key))
    else:
        print(bundles.revoke_site(out, revoke) if revoke else bundles.renew_certificate(out, own))


def server(
    bundle: BundleFolder,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; by default under runs/.")] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="By default the bundle's port: on all interfaces, or on its loopback address."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print summary.json alone on standard output.")] = False,
) -> None:
    """\b
    Examples:
      fedlnl server bundles/server
      fedlnl server bundles/server federation.rounds=50 --out runs/second

    Run a job with the sites that dial in. The same command again resumes, or serves the final model again.
    """
    with resumable():
        with importing_quickly():
            from fedlnl.config.sources import from_words
            from fedlnl.deploy.server import run_server
            from fedlnl.reports.closing import closing_summary
            from fedlnl.transport.address import Address

        run = run_server(bundle, from_words(overrides or []), out, Address.parse(listen) if listen else None)
    print(json.dumps(run.summary, indent=2) if as_json else closing_summary(run.summary, run.folder))


def site(
    bundle: BundleFolder,
    data: Annotated[Path, typer.Option(metavar="PATH", help="This site's table, or its folder of images or texts.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[device=… threads=… data.encoding=… policy.KEY=…]")
    ] = None,
    corrections: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="May be repeated, or a folder.")
    ] = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="Serve one job after another, reading new corrections for each.")
    ] = False,
    approve: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Approve the job that was shown with this code.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go; by default runs/<site>.")] = None,
) -> None:
    """\b
    Examples:
      fedlnl site bundles/north --data photos/north
      fedlnl site bundles/north --data north.csv --corrections corrections-north.csv --stay
      fedlnl site bundles/north --data north.csv policy.secure_sums=true policy.approve=true

    Take part in a federation: check the data, dial the server, train, and write the model and the labels to review.
    """
    with resumable("joins the job again"):
        with importing_quickly():
            from fedlnl.config.sources import from_words
            from fedlnl.deploy.site import run_site

        folder = run_site(bundle, data, corrections or [], from_words(overrides or []), out, stay, approve or [])
    print(f"Done. Files in {folder}:")
    print("  report.html       how the model does here, and what this site gained")
    print("  review.html       the rows to review, in a browser")
    print("  audit.csv         rows in a random order, whose review measures the labels and the model")
    print("  next.csv          the rows whose review would teach the model most")
    print("  label_issues.csv  every label, the most suspect first")
    print("  model/            the final model, for `fedlnl predict`")
    print("  sent.jsonl        all that this site sent")
    print("  ledger.json       each job's settings, and the ε that it spent")
