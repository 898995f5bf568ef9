"""Run notebooks from an empty folder: compare their output with the stored one, then run their solutions.

After that, the same kernel runs the notebook again with each of the reader's edits in edits.toml.

python .ci/run_notebooks.py [NOTEBOOK ...] [pytest's options]
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
EDITS = tomllib.loads((ROOT / ".ci" / "edits.toml").read_text(encoding="utf-8"))
FOLDED = re.compile(r"<details>.*?</details>", re.DOTALL)
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def edited(cells: list[nbformat.NotebookNode], settings: dict[str, str]) -> Iterator[str]:
    """The code of the cells, from a clean slate, with other values for the settings in the first one."""
    first, *rest = (cell for cell in cells if cell.cell_type == "code")
    code = first.source
    for name, value in settings.items():
        code, found = re.subn(rf"^{name} = .*", f"{name} = {value}", code, flags=re.MULTILINE)
        if found != 1:
            sys.exit(f"edits.toml changes {name}, which is not set once in the notebook's first cell")
    yield "%reset -f"
    yield code
    yield from (cell.source for cell in rest if "skip-in-edits" not in cell.metadata.get("tags", []))


def extended(path: Path) -> nbformat.NotebookNode:
    """The notebook, and after it the code of each folded solution, and then of each edit."""
    notebook = nbformat.read(path, as_version=4)
    if any(cell.cell_type == "code" and cell.execution_count is None for cell in notebook.cells):
        sys.exit(f"{path.name} has a cell that was never run, and nbval would not compare its output")
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    solutions = [code for folded in FOLDED.findall(prose) for code in PYTHON.findall(folded)]
    if not solutions:
        sys.exit(f"{path.name} has no folded solution")
    edits = [code for settings in EDITS.get(path.stem, []) for code in edited(notebook.cells, settings)]
    unchecked = {"tags": ["nbval-ignore-output"]}
    notebook.cells += [nbformat.v4.new_code_cell(code, metadata=unchecked) for code in solutions + edits]
    return notebook


def main() -> int:
    paths = [Path(word) for word in sys.argv[1:] if word.endswith(".ipynb")]
    options = [word for word in sys.argv[1:] if not word.endswith(".ipynb")]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "notebooks" / "conftest.py", folder)
        for path in paths or sorted(ROOT.glob("notebooks/*.ipynb")):
            nbformat.write(extended(path), Path(folder, path.name))
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", *options]
        return subprocess.run(command, cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main())
