"""Write the tables of configuration.md from the settings' own fields: python docs/write_reference.py"""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from common.sections import Mark, Section, keys_of
from common.setting_keys import GROUPS, SECTIONS, may_change
from common.settings import Settings
from fedlnl.config.groups import CONF, method_options, options

PAGE = Path(__file__).with_name("configuration.md")


def meanings(section: type[Section]) -> dict[str, str]:
    """Return the text under each field."""
    found = {}
    for owner in reversed(section.mro()[: section.mro().index(Section)]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        for field, text in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def shown(value: object) -> str:
    if value is None or value == {}:
        return "none"
    return (
        f"{value:g}"
        if isinstance(value, float)
        else f"`{value}`".lower()
        if isinstance(value, str | bool)
        else str(value)
    )


def key_row(section: type[Section], prefix: str, name: str, choices: list[str]) -> list[str]:
    field, key, by_default = section.model_fields[name], prefix + name, defaultdict(list)
    for choice in choices:
        by_default[shown(keys_of(section, choice)[name])].append(f"`{choice}`")
    usual, *others = sorted(by_default, key=lambda default: -len(by_default[default]))
    default = "; ".join([usual, *(f"{each} for {', '.join(by_default[each])}" for each in others)])
    meaning = meanings(section)[name]
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(map(shown, get_args(field.annotation)))}."
    return [f"`{key}`" + " ↻" * may_change(key), default, meaning]


def table(*rows: list[str]) -> str:
    lines = ["|" + "|".join(f" {cell} " if cell else " " for cell in row) + "|" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def choice_meaning(group: str, name: str) -> str:
    return (CONF / group / f"{name}.yaml").read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def own_choices(group: str) -> list[str]:
    return [name for name in options(group) if (CONF / group / f"{name}.yaml").exists()]


def method_rows() -> Iterator[list[str]]:
    for method in own_choices("method"):
        yield [f"`{method}`", "", "", choice_meaning("method", method)]
        for section in method_options(method):
            for name, field in section.model_fields.items():
                if Mark.RETIRED not in field.metadata:
                    yield ["", *key_row(section, "method.", name, [method])]


def tables(name: str) -> str:
    if name == "method":
        return table(["Choice", "Key", "Default", "Meaning"], *method_rows())
    section, prefix = (SECTIONS[name], f"{name}.") if name in SECTIONS else (Settings, "")
    if name not in GROUPS:
        return table(["Key", "Default", "Meaning"], *(key_row(section, prefix, key, [""]) for key in keys_of(section)))
    choices, rows = own_choices(name), []
    for key in section.model_fields:
        if takers := [choice for choice in choices if key in keys_of(section, choice)]:
            label, *rest = key_row(section, prefix, key, takers)
            rows.append([label, "all" if takers == choices else ", ".join(takers), *rest])
    listed = table(["Choice", "Meaning"], *([f"`{each}`", choice_meaning(name, each)] for each in choices))
    return f"{listed}\n\n{table(['Key', 'For', 'Default', 'Meaning'], *rows)}"


def with_tables(page: str) -> str:
    block = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(block, lambda found: f"{found[1]}\n{tables(found[2])}\n\n{found[3]}", page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
