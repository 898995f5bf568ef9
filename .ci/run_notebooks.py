"""Run notebooks from an empty folder: compare their output with the stored one, then run their solutions.

python .ci/run_notebooks.py [NOTEBOOK ...] [pytest's options]
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
FOLDED = re.compile(r"<details>.*?</details>", re.DOTALL)
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def with_solutions(path: Path) -> nbformat.NotebookNode:
    """The notebook, with the code of each folded solution as a further cell at its end."""
    notebook = nbformat.read(path, as_version=4)
    if any(cell.cell_type == "code" and cell.execution_count is None for cell in notebook.cells):
        sys.exit(f"{path.name} has a cell that was never run, and nbval would not compare its output")
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    solutions = [code for folded in FOLDED.findall(prose) for code in PYTHON.findall(folded)]
    if not solutions:
        sys.exit(f"{path.name} has no folded solution")
    notebook.cells += [nbformat.v4.new_code_cell(f"# NBVAL_IGNORE_OUTPUT\n{code}") for code in solutions]
    return notebook


def main() -> int:
    paths = [Path(word) for word in sys.argv[1:] if word.endswith(".ipynb")]
    options = [word for word in sys.argv[1:] if not word.endswith(".ipynb")]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "notebooks" / "conftest.py", folder)
        for path in paths or sorted(ROOT.glob("notebooks/*.ipynb")):
            nbformat.write(with_solutions(path), Path(folder, path.name))
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", *options]
        return subprocess.run(command, cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main())
