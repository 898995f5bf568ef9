import ast
import json
import re
import subprocess
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import lfrac

PACKAGE = Path(lfrac.__file__).parent
LAYERS = [
    ["_arrays", "_messages", "_migrations", "_threads"],
    ["_checks"],
    ["metrics", "schema"],
    ["decisions"],
    ["_base"],
    ["linear"],
    ["adaptive", "utility"],
    ["tuning"],
    ["ensemble"],
    ["datasets"],
    ["studies"],
    ["plots"],
    ["comparison"],
    ["_cli"],
    ["__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
LIBRARIES = {"numpy", "scipy", "cvxpy", "joblib", "sklearn", "skrub", "pandas", "pyarrow", "matplotlib"}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_down(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    used = {name.split(".")[1] for name in imports(path) if name.startswith("lfrac.")} - {own, "__version__"}
    assert [name for name in used if HEIGHT.get(name, HEIGHT["comparison"]) >= HEIGHT[own]] == []


def cycle_in(package):
    """Modules that import each other in a ring, or none. Late imports and those for types count."""
    paths = {}
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        paths[name.removesuffix(".__init__")] = path

    def module_of(name):
        return name if name in paths or not name else module_of(name.rpartition(".")[0])

    graph = {name: set(map(module_of, imports(path))) for name, path in paths.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_import_runs_in_a_cycle():
    assert [name for path in MODULES for name in imports(path) if name.startswith(".")] == []
    assert cycle_in(PACKAGE) == []


@pytest.mark.parametrize(
    "back",
    [
        "def late():\n    from toy.inner.a import thing",
        "if TYPE_CHECKING:\n    import toy.inner.a",
        "from toy.inner import a",
        "from toy.inner import thing",
    ],
)
def test_a_cycle_inside_a_folder_is_seen(back, tmp_path):
    folder = tmp_path / "toy" / "inner"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("from toy.inner.a import thing")
    (folder / "a.py").write_text("import numpy\nfrom toy.inner.b import other")
    (folder / "b.py").write_text("import numpy")
    assert cycle_in(folder.parent) == []
    (folder / "b.py").write_text(back)
    assert {"toy.inner.a", "toy.inner.b"} <= set(cycle_in(folder.parent))


def loaded_by(script):
    code = f"import sys\ntry:\n exec({script!r})\nexcept SystemExit:\n pass\nprint('\\n', *sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split())


@pytest.mark.parametrize("flags", [["--help"], ["compare", "--help"], ["reproduce", "--help"], ["--version"]])
def test_help_loads_no_library(flags):
    loaded = loaded_by(f"from lfrac._cli.main import main; main({flags})")
    assert "lfrac" in loaded and not loaded & LIBRARIES


def test_the_newton_estimators_load_neither_cvxpy_nor_matplotlib():
    loaded = loaded_by("""
import lfrac
X, y = lfrac.load_dataset("heart")
for name in lfrac.__all__:
    if name.endswith("Classifier") and "Ensemble" not in name:
        getattr(lfrac, name)().fit(X, y).score(X, y)
lfrac.project(lfrac.SurrogateProfile(X, y), [0.1, 0.1])
""")
    assert "sklearn" in loaded and not loaded & {"cvxpy", "matplotlib"}


def test_the_conda_environment_and_the_citation_follow_the_package():
    root = Path(__file__).parents[1]
    wanted = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = re.findall(r"- (\S+)", (root / "environment.yml").read_text().replace("-base", ""))
    assert set(wanted) <= set(listed)
    assert f"\nversion: {lfrac.__version__}\n" in (root / "CITATION.cff").read_text()


def private_parts(source):
    """The names with a leading underscore that the source takes from lfrac."""
    imported = re.findall(r"^\s*(?:from|import) lfrac\b.*", source, re.M)
    reached = re.findall(r"\b(?:lfrac|studies)\.[\w.]+", source)
    return re.findall(r"\b_[a-z]\w*", " ".join([*imported, *reached]))


def test_notebooks_and_benchmarks_use_public_names_only():
    assert private_parts("from lfrac._math import x\nlfrac.studies._y") == ["_math", "_math", "_y"]
    root = Path(__file__).parents[1]
    sources = {path.name: path.read_text(encoding="utf-8") for path in root.glob("benchmarks/*.py")}
    for path in root.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        sources[path.name] = "\n".join("".join(cell["source"]) for cell in cells)
    assert {name: found for name, source in sources.items() if (found := private_parts(source))} == {}
