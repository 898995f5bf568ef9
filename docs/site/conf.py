"""Sphinx's settings for `make site`. The sources are the README, the manual and the stored notebooks."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

import lfrac

project = html_title = "lfrac"
release = lfrac.__version__
html_theme = "furo"
html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx-mathjax-offline"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**", "notebooks/*.ipynb"]
nb_execution_mode = "off"
nb_merge_streams = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
default_role = "literal"
napoleon_use_ivar = True
napoleon_use_param = False
autodoc_typehints = "none"

FIRST = ["choosing", "decisions", "compare", "command", "api", "data", "mathematics", "results", "speed"]
PARTS = {
    "The first paper": ["notebooks/0[1-4]_*", "docs/utility"],
    "The second paper": ["notebooks/0[5-8]_*", "docs/adaptive"],
    "Beyond the papers": ["notebooks/09_*", "notebooks/1*", "docs/when", "docs/notation"],
    "Manual": [
        *(f"docs/{name}" for name in FIRST),
        "docs/*",
        "data/README",
        "docs/site/reference",
        "CHANGELOG",
    ],
}


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar. It is added here, so that the README stays plain Markdown."""
    if page == root_doc:
        left = sorted(app.env.found_docs)
        for caption, patterns in PARTS.items():
            found = (name for pattern in patterns for name in left if Path("/", name).match(f"/{pattern}"))
            pages = list(dict.fromkeys(found))
            left = [name for name in left if name not in pages]
            source[0] += "\n".join(["\n```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```\n"])


def descriptions(path: Path) -> Iterator[str]:
    """For each figure of a notebook, its alt text, or else the caption in the next cell."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    for cell, following in pairwise([*cells, {"source": ""}]):
        caption = re.sub(r"[*$]", "", "".join(following["source"]).split("\n\n")[0])
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                yield output["metadata"].get("image/png", {}).get("alt", caption)


def describe_figures(app: Sphinx, tree: nodes.document) -> None:
    path = Path(app.env.doc2path(app.env.docname))
    if path.suffix == ".ipynb":
        for image, text in zip(tree.findall(nodes.image), descriptions(path), strict=True):
            image["alt"] = text


def is_routing(app: Sphinx, kind: str, name: str, *rest: object) -> bool | None:
    """scikit-learn adds these methods to every estimator, and they link into its own manual."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", is_routing)
    app.connect("source-read", add_contents)
    app.connect("doctree-read", describe_figures)
