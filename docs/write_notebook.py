"""Write notebook.ipynb from tutorial-python.md, so that the two cannot differ: python docs/write_notebook.py"""

import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

TUTORIAL, NOTEBOOK = (Path(__file__).with_name(name) for name in ("tutorial-python.md", "notebook.ipynb"))


def notebook_text() -> str:
    parts = re.split(r"```python\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), flags=re.DOTALL)
    cells = [
        (new_code_cell if number % 2 else new_markdown_cell)(part.strip(), id=f"cell-{number}")
        for number, part in enumerate(parts)
        if part.strip()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


if __name__ == "__main__":
    NOTEBOOK.write_text(notebook_text(), encoding="utf-8")
