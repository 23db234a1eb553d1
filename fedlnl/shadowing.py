"""Our inner packages have names that Flower users often give to files of their own."""

import importlib.util
from pathlib import Path


def check_packages(names: tuple[str, ...] = ("client", "server", "common")) -> None:
    """Name the file that Python would import in place of one of ours."""
    root = Path(__file__).resolve().parent.parent
    for name in names:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != root / name / "__init__.py":
            raise ImportError(
                f"{spec.origin} hides fedlnl's own `{name}` package. Rename it, start Python with -P, "
                "or use the `fedlnl` command."
            )
