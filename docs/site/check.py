"""Check the built site for faults that Sphinx does not report: python docs/site/check.py build/site"""

import doctest
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup
from sklearn.base import ClassifierMixin

import lfrac

METHODS = ["fit", "predict", "score", "decision_function"]


def read(page: Path) -> BeautifulSoup:
    return BeautifulSoup(page.read_text(encoding="utf-8"), "html.parser")


def estimator_faults(reference: BeautifulSoup) -> Iterator[str]:
    """A classifier's entry must have a link to its source, its methods and its main attributes."""
    X, y = lfrac.load_dataset("heart")
    for name in lfrac.__all__:
        estimator = getattr(lfrac, name)
        if not isinstance(estimator, type) or not issubclass(estimator, ClassifierMixin):
            continue
        model = estimator().fit(X, y)
        entry = reference.find(id=f"lfrac.{name}").parent
        if not entry.select("dt a[href*='/source/lfrac/']"):
            yield f"The reference does not link to the source of {name}."
        for method in METHODS:
            if hasattr(model, method) and not entry.find(id=f"lfrac.{name}.{method}"):
                yield f"The reference does not list {name}.{method}."
        terms = {term for bold in entry.select(".field-list strong") for term in bold.text.split(", ")}
        for attribute in ("best_score_", "classes_"):
            if hasattr(model, attribute) and attribute not in terms:
                yield f"The reference does not show {name}.{attribute}."


def example_faults(reference: BeautifulSoup) -> Iterator[str]:
    """Each example must run as it stands on the page, with nothing imported beforehand."""
    for signature in reference.select("dt.sig[id]"):
        blocks = signature.parent.select(":scope > dd > .doctest")
        text = "\n".join(block.text for block in blocks)
        example = doctest.DocTestParser().get_doctest(text, {}, signature["id"], None, None)
        if doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed:
            yield f"The example of {signature['id']} fails when it is copied."


def page_faults(page: Path) -> Iterator[str]:
    """No link may download a file or lead nowhere, and no TeX may stand outside a formula."""
    article = read(page).article
    for link in article.select("a.download, a.internal[href]"):
        target = link["href"].partition("#")[0] or page.name
        if "download" in link["class"] or not (page.parent / target).exists():
            yield f"{page} links to {target}, which is no page."
    for literal in article.select(".math, pre, code, .cell_output"):
        literal.extract()
    for tex in re.findall(r"\$[^$\s][^$\n]*[\\_^][^$\n]*\$|\\[a-z]{2,}", article.text):
        yield f"{page} shows {tex} as plain text."


def faults(site: Path) -> Iterator[str]:
    reference = read(site / "docs/site/reference.html")
    yield from estimator_faults(reference)
    yield from example_faults(reference)
    for page in [site / "README.html", *site.glob("docs/**/*.html"), *site.glob("notebooks/*.html")]:
        yield from page_faults(page)


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
