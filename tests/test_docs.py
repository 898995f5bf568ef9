"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import lfrac

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor


def test_every_public_name_is_in_the_manual():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = [*lfrac.__all__, *lfrac.plots.__all__, *lfrac.metrics.NAMES, *lfrac.metrics.__all__[1:]]
    words = set(re.findall(r"\w+", " ".join(code for _, code in re.findall(r"(`+)([^`]+)\1", text))))
    assert [name for name in names if name not in words] == []


def documented(modules):
    """The public objects that have an example. pytest skips those whose module is given as a public path."""
    things = {getattr(module, name) for module in modules for name in module.__all__ if name != "NAMES"}
    examples = [thing for thing in things if callable(thing) and ">>>" in (thing.__doc__ or "")]
    return sorted(examples, key=lambda thing: thing.__name__)


@pytest.mark.parametrize("thing", documented([lfrac, lfrac.metrics]), ids=lambda thing: thing.__name__)
def test_the_examples_of_public_names_run(thing):
    names = {name: getattr(lfrac, name) for name in lfrac.__all__} | {thing.__name__: thing}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed
