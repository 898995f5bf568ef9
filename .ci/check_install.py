"""Install the package into an empty environment, and run the commands there, outside the checkout."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INSTALLED = """
import importlib.util, pathlib, sys, lfrac
from lfrac.studies.registry import STUDIES
package = pathlib.Path(lfrac.__file__).resolve().parent
assert package.is_relative_to(pathlib.Path(sys.prefix).resolve()), f"imported from {package}"
assert (package / "py.typed").is_file(), "py.typed is missing"
assert not any(map(importlib.util.find_spec, ["pytest", "ipykernel", "dask"])), "an extra was installed"
assert all(len(lfrac.studies.stored(name)) for name in STUDIES), "stored trials are missing"
heart = lfrac.load_dataset("heart", as_frame=True)
heart = heart.assign(ward=["east", "west", None] * 90).rename(columns={"label": "churned"})
heart.to_excel("heart.xlsx", index=False)
heart[:200].to_csv("churn.csv", index=False)
heart[200:].drop(columns="churned").to_csv("next.csv", index=False)
"""
SCORED = """
import pandas as pd
scored, truth = pd.read_csv("scored.csv"), pd.read_excel("heart.xlsx")["churned"][200:].to_numpy()
assert list(scored) == [*pd.read_csv("next.csv"), "prediction", "probability"], list(scored)
assert (scored["prediction"] == truth).mean() > 0.7, "the predictions are poor"
"""
QUICK_STUDIES = ["rare-positives", "prbep"]  # one of each paper


def run(*command: str | Path, cwd: Path) -> str:
    kept = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "LFRAC_DATA")}
    done = subprocess.run(command, cwd=cwd, env=kept | {"LFRAC_OFFLINE": "1"}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nfailed with {done.returncode}: {' '.join(map(str, command))}")
    return done.stdout


def check(kind: str, requirement: str | Path, folder: Path) -> Path:
    """Returns the environment's Python."""
    venv.create(folder / "env", with_pip=True)
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, lfrac = scripts / "python", scripts / "lfrac"
    run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=folder)
    run(python, "-c", INSTALLED, cwd=folder)
    for command in re.findall(r"^lfrac (.*)", (ROOT / "README.md").read_text(encoding="utf-8"), re.M):
        if "Left out" in (report := run(lfrac, *shlex.split(command), cwd=folder)):
            sys.exit(f"{report}\nthe comparison is incomplete")
    run(python, "-c", SCORED, cwd=folder)
    flags = ["--target", "churned", "--splits", "2", "--method", "cvxpy", "--plot", "heart.png"]
    run(lfrac, "compare", "heart.xlsx", *flags, cwd=folder)
    if not (folder / "heart.png").is_file():
        sys.exit("the comparison left no plot")
    run(lfrac, "reproduce", "--quick", "--jobs", "1", *QUICK_STUDIES, cwd=folder)
    if len(list(folder.glob("results/*-quick.csv"))) != len(QUICK_STUDIES):
        sys.exit("the reproduction left no results")
    print(f"{kind}: installed; the README's commands and `lfrac reproduce --quick` work", flush=True)
    return python


def check_notebooks(python: Path, wheel: str | Path, folder: Path) -> None:
    run(python, "-m", "pip", "install", "--no-compile", f"{wheel}[notebooks]", "nbval", cwd=folder)
    run(python, ROOT / ".ci" / "run_notebooks.py", cwd=folder)
    print("wheel: the notebooks run", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also the sdist, the commit and the notebooks")
    everything = parser.parse_args().all
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(sys.executable, "-m", "build", "--outdir", scratch, ROOT, cwd=scratch)  # the wheel from the sdist
        sources: dict[str, str | Path] = {"wheel": next(scratch.glob("*.whl"))}
        if everything:
            sources |= {"sdist": next(scratch.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}
        for kind, requirement in sources.items():
            python = check(kind, requirement, scratch / kind)
            if everything and kind == "wheel":
                check_notebooks(python, requirement, scratch)


if __name__ == "__main__":
    main()
