"""A Sphinx extension that shapes the docstrings for the reference, and links the API page to it."""

import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

ESTIMATOR_METHODS = {"fit", "predict", "predict_proba", "decision_function", "score", "transform"}
USUAL_IMPORTS = {"np": "import numpy as np", "pd": "import pandas as pd"}
API_PAGE = "docs/api"
POINTER = "The [reference](site/reference.rst) has the parameters, attributes and methods of every name."


def is_skipped(app: Sphinx, kind: str, name: str, thing: Any, *rest: object) -> bool | None:
    """List the methods that users call. None leaves the choice to Sphinx, which wants a docstring."""
    if kind == "module" or not callable(thing):
        return None
    if name in ESTIMATOR_METHODS:
        return False
    home = str(getattr(thing, "__module__", ""))
    is_internal = home.startswith(("lfrac.metrics", "lfrac.decisions.constraints")) or name.endswith(
        "_params"
    )
    return True if is_internal or not home.startswith("lfrac") else None


def list_members(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """End a module's docstring with a table of its classes and functions."""
    if kind == "module":
        names = set(thing.__all__) - set(options.exclude_members or ())
        listed = [f"   {one}" for one in sorted(names) if callable(getattr(thing, one))]
        lines += ["", ".. autosummary::", "   :signatures: none", "", *listed, ""]


def import_in_example(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """A doctest sees its module's names. A reader who copies it needs their imports."""
    module, _, short = name.rpartition(".")
    example = [line for line in lines if line.startswith((">>> ", "... "))]
    imports = {short: f"from {module} import {short}"} if kind in ("class", "function") else {}
    for word, statement in (USUAL_IMPORTS | imports).items():
        is_used = any(re.search(rf"(?<![\w.]){word}[(.]", line) for line in example)
        is_imported = any(re.search(rf"import .*\b{word}\b", line) for line in example)
        if is_used and not is_imported:
            lines.insert(lines.index(example[0]), f">>> {statement}")


def point_to_reference(app: Sphinx, page: str, source: list[str]) -> None:
    """The pointer is added here, since outside the site there is no reference to point to."""
    if page == API_PAGE:
        title, rest = source[0].split("\n", 1)
        source[0] = f"{title}\n\n{POINTER}\n{rest}"


def link_names(app: Sphinx, tree: nodes.document, page: str) -> None:
    """On the API page, make each name that the reference describes a link to its entry."""
    if page != API_PAGE:
        return
    entries = app.env.domains.python_domain.objects
    for code in list(tree.findall(nodes.literal)):
        name = code.astext().partition("(")[0]
        entry = entries.get(name) or entries.get(f"lfrac.{name}")
        if entry and not isinstance(code.parent, nodes.reference):
            code.replace_self(make_refnode(app.builder, page, entry.docname, entry.node_id, code.deepcopy()))


def setup(app: Sphinx) -> None:
    for extension in ("autodoc", "autosummary", "napoleon"):
        app.setup_extension(f"sphinx.ext.{extension}")
    app.connect("autodoc-skip-member", is_skipped)
    app.connect("autodoc-process-docstring", list_members)
    app.connect("autodoc-process-docstring", import_in_example)
    app.connect("source-read", point_to_reference)
    app.connect("doctree-resolved", link_names)
