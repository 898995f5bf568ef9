"""Print pip constraints that pin what users install, the Dask extra included, to its declared lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]:
    if not (bound := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
        raise SystemExit(f"{requirement} declares no plain lower bound")
    print(f"{bound[1]}=={bound[2]}")
