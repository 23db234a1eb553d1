"""MkDocs fills the page of commands from their own help."""

from typer.main import get_command
from typer.testing import CliRunner

from fedlnl.cli.commands import app


def on_page_markdown(markdown: str, **_: object) -> str:
    if "<!-- commands -->" not in markdown:
        return markdown
    helps = {
        name: CliRunner().invoke(app, [name, "--help"], prog_name="fedlnl").output for name in get_command(app).commands
    }
    return markdown.replace(
        "<!-- commands -->", "\n".join(f"## `{name}`\n\n```text\n{text}```\n" for name, text in helps.items())
    )
