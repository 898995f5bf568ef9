"""Sphinx's settings for `make site`. The sources are the README, the manual and the stored notebooks."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

import lfrac

sys.path.append(str(Path(__file__).parent))  # for the two extensions beside this file

project = html_title = "lfrac"
release = lfrac.__version__
html_theme = "furo"
html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
extensions = ["myst_nb", "sphinx-mathjax-offline", "sphinx_copybutton", "reference_page", "source_pages"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**", "notebooks/*.ipynb"]
nb_execution_mode = "off"
nb_merge_streams = True
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]  # GitHub's way to display a formula
myst_dmath_double_inline = True  # JupyterLab needs no blank lines around a displayed formula
myst_heading_anchors = 4
copybutton_selector = ":not(.output) > div.highlight pre"
copybutton_prompt_text = r">>> |\.\.\. "
copybutton_prompt_is_regexp = True
default_role = "literal"
napoleon_custom_sections = [("Attributes", "params_style")]  # the usual style drops a final underscore
napoleon_use_param = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}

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


def replace_sliders(app: Sphinx, tree: nodes.document) -> None:
    """A slider needs a running kernel, so its cell gives way to a note that says so."""
    for cell in list(tree.findall(lambda node: node.tagname == "container" and "cell" in node["classes"])):
        code = cell.next_node(nodes.literal_block)
        if re.match(r"(\w+\.)*sliders\(", code.astext()):
            words = "The running notebook has a slider here. To try it, open the notebooks with "
            note = nodes.paragraph("", words, nodes.literal(text="make lab"), nodes.Text("."))
            cell.replace_self(nodes.container("", note, classes=["no-slider"]))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("doctree-read", describe_figures)
    app.connect("doctree-read", replace_sliders)
