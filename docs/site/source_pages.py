"""A Sphinx extension that gives files a page of their own, where a link would otherwise download them."""

import inspect
from collections.abc import Iterator
from html import escape
from pathlib import Path
from pkgutil import resolve_name

from docutils import nodes
from pygments.lexers import find_lexer_class_for_filename
from sphinx import addnodes
from sphinx.application import Sphinx

import lfrac

PACKAGE = Path(lfrac.__file__).parent
linked: set[str] = set()  # the paths, from the project's root, of the files that some page links to


def link_to(app: Sphinx, path: str, *words: nodes.Node, anchor: str = "") -> nodes.reference:
    linked.add(path)
    address = app.builder.get_relative_uri(app.env.docname, f"source/{path}")
    return nodes.reference("", "", *words, internal=True, refuri=address + anchor)


def replace_downloads(app: Sphinx, tree: nodes.document) -> None:
    for download in list(tree.findall(addnodes.download_reference)):
        path, _ = app.env.relfn2path(download["reftarget"])
        download.replace_self(link_to(app, path, *download.children))


def link_definitions(app: Sphinx, tree: nodes.document) -> None:
    """Put a link to its source beside each class, function and method of the reference."""
    for signature in tree.findall(addnodes.desc_signature):
        if signature.parent["objtype"] not in ("class", "function", "method"):
            continue
        thing = inspect.unwrap(resolve_name(f"{signature['module']}:{signature['fullname']}"))
        file = Path(inspect.getfile(thing))
        if file.is_relative_to(PACKAGE):
            path = file.relative_to(PACKAGE.parent).as_posix()
            _, line = inspect.getsourcelines(thing)
            words = nodes.inline(text="[source]", classes=["viewcode-link"])
            signature += link_to(app, path, words, anchor=f"#line-{line}")


def pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for path in sorted(linked):
        lexer = find_lexer_class_for_filename(path)
        text = Path(app.srcdir, path).read_text(encoding="utf-8")
        code = app.builder.highlighter.highlight_block(
            text, lexer.aliases[0] if lexer else "text", linespans="line"
        )
        yield f"source/{path}", {"title": path, "body": f"<h1>{escape(path)}</h1>\n{code}"}, "page.html"


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", replace_downloads, priority=400)  # before Sphinx collects the downloads
    app.connect("doctree-read", link_definitions)
    app.connect("html-collect-pages", pages)
