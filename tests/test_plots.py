from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score, recall_score

import lfrac
from lfrac import Constraint, plots

RNG = np.random.default_rng(0)
Y = RNG.random(200) < 0.3
SCORES = RNG.standard_normal(200) + 2 * Y
OPTIONS = {"sensitive_features": np.arange(200) % 2, "X": pd.DataFrame({"amount": RNG.exponential(5, 200)})}


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("metric", "limit", "constraints"),
    [
        ("recall", "at_least", [Constraint("precision", at_least=0.7)]),
        ("recall", "at_least", [Constraint("precision", at_least=0.6, confidence=0.9)]),
        ("f1", "at_least", [Constraint("recall", at_least=0.9, per_group=True)]),
        ("f1", "max_gap", [Constraint("recall", max_gap=0.02), Constraint("positive_rate", at_most=0.2)]),
        (lfrac.metrics.cost(fp=1, fn="amount"), "at_most", [Constraint("positive_rate", at_most=0.1)]),
        (lambda y, flagged: np.mean(y == flagged), "at_most", [Constraint("positive_rate", at_most=0.1)]),
    ],
)
def test_the_trade_off_is_the_best_threshold_at_each_bound(metric, limit, constraints):
    def best(bound):
        moved = [clone(constraints[0]).set_params(**{limit: bound}), *constraints[1:]]
        try:
            return lfrac.best_threshold(Y, SCORES, metric, constraint=moved, **OPTIONS).value
        except ValueError:
            return np.nan

    given = getattr(constraints[0], limit)
    line, mark = plots.trade_off(Y, SCORES, metric, constraint=constraints, **OPTIONS).lines
    bounds, values = line.get_xydata()[::20].T
    assert values == pytest.approx([best(bound) for bound in bounds], nan_ok=True)
    assert np.nanmin(values) < np.nanmax(values)
    assert mark.get_xydata()[0] == pytest.approx([given, best(given)])
    assert getattr(constraints[0], limit) == given


def test_a_trade_off_shows_what_is_possible_when_the_bound_is_not():
    ax = plots.trade_off(
        Y, SCORES, "recall", constraint=Constraint("precision", at_least=0.99, confidence=0.9)
    )
    assert "no threshold meets 0.99" in ax.get_legend().get_texts()[0].get_text()
    assert np.isfinite(ax.lines[0].get_ydata()).any()


@pytest.mark.parametrize("constraint", [None, Constraint("recall", at_least=0.5, at_most=0.9)])
def test_a_trade_off_needs_one_bound_to_move(constraint):
    with pytest.raises(ValueError, match="exactly one of"):
        plots.trade_off(Y, SCORES, constraint=constraint)


def arrows(ax):
    """The names from the top down, the values before, and the (value, place) of each gain and loss."""
    before, gained, lost = (line.get_xydata() for line in ax.lines)
    return [label.get_text() for label in ax.get_yticklabels()], before[:, 0], gained, lost


TRUE, BEFORE, AFTER = list("bbbbaac"), list("bbbbbad"), list("bbaaaac")


@pytest.mark.parametrize(("metric", "theirs"), [("f1_macro", f1_score), ("recall", recall_score)])
def test_class_gains_are_scikit_learns_values(metric, theirs):
    weight = [1, 2, 3, 1, 1, 2, 1]
    names, before, gained, lost = arrows(plots.class_gains(TRUE, BEFORE, AFTER, metric, sample_weight=weight))
    options = {"labels": list("bacd"), "average": None, "sample_weight": weight, "zero_division": 0}
    old, new = (theirs(TRUE, predicted, **options) for predicted in (BEFORE, AFTER))
    assert names == ["b (7)", "a (3)", "c (1)", "d (0)"]
    assert before == pytest.approx(old)
    assert gained == pytest.approx(np.c_[new, range(4)][new > old])
    assert lost == pytest.approx(np.c_[new, range(4)][new < old])


def test_a_loss_gains_by_falling_and_only_the_largest_changes_are_drawn():
    ax = plots.class_gains(TRUE, BEFORE, list("aaaaaac"), "ber", most=2)
    names, _, gained, lost = arrows(ax)
    assert names == ["b (4)", "c (1)"]
    assert gained.tolist() == [[0, 1]] and lost[0, 1] == 0
    assert "2 of 4" in ax.get_ylabel()


def test_labels_are_named_by_their_columns_and_names_stay_text():
    true = pd.DataFrame({r"$\nonsense$": [1, 1, 0], "_b": [0, 0, 1]})
    ax = plots.class_gains(true, sparse.csr_array((3, 2)), true)
    assert arrows(ax)[0] == [r"$\nonsense$ (2)", "_b (1)"]
    ax.figure.canvas.draw()  # mathtext would fail here
    odd = lfrac.LinearFractional({"tp": 1}, {"tp": 1, "fp": 1}, name=r"$\nonsense$")
    plots.class_gains(TRUE, BEFORE, AFTER, odd).figure.canvas.draw()
    plots.trade_off(Y, SCORES, odd, constraint=Constraint(odd, at_most=0.8)).figure.canvas.draw()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((TRUE, BEFORE, AFTER[1:]), "after has 6 values"),
        ((TRUE, BEFORE, range(7)), "same classes"),
        ((TRUE, BEFORE, AFTER, "roc_auc"), "four counts"),
    ],
)
def test_class_gains_name_bad_input(arguments, words):
    with pytest.raises(ValueError, match=words):
        plots.class_gains(*arguments)


def test_an_explanation_has_the_largest_shares_on_top_and_sums_the_rest():
    shares = pd.DataFrame(
        [[0.1, -2, 1, 0.2, -3], [0.1, 1, 0, -0.6, -3]], columns=["a", "$b$", "c", "d", "base"]
    )
    one, both = plots.explanation(shares[:1], most=2), plots.explanation(shares, most=2)
    assert [label.get_text() for label in one.get_yticklabels()] == ["$b$", "c", "the other 2"]
    assert not one.get_yticklabels()[0].get_parse_math()
    assert [bar.get_width() for bar in one.patches] == pytest.approx([-2, 1, 0.3])
    assert "base -3.00, total -3.70" in one.get_xlabel()
    assert [bar.get_width() for bar in both.patches] == pytest.approx([1.5, 0.5, 0.4])
    with pytest.raises(ValueError, match="what explain gives"):
        plots.explanation(shares.iloc[0])


QUESTION = "How satisfied were you with the speed at which {} answered your last question about a bill? {}"
NAMES = [
    *(QUESTION.format(who, when) for who in ("our staff", "the robot") for when in ("(May)", "(June)")),
    *("_hidden", r"$\nonsense$", "one\ntwo\nthree\nfour", "a\ttab", "возраст", "W" * 300),
]


def of_classes(names):
    return plots.class_gains(names * 2, names[:1] * 2 * len(names), names * 2)


def of_columns(names):
    return plots.explanation(pd.DataFrame(np.ones((2, len(names) + 1)), columns=[*names, "base"]))


def assert_readable(ax):
    """Every text lies inside the figure, and the picture keeps a good part of its width."""
    ax.figure.canvas.draw()
    for text in [ax.xaxis.label, ax.yaxis.label, ax.get_legend()]:
        box = text.get_window_extent()
        assert not box.width or ax.figure.bbox.padded(1).count_contains(box.corners()) == 4
    assert ax.get_position().width > 0.25


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [of_classes, of_columns])
@pytest.mark.parametrize("names", [NAMES, [f"{k} {name}" for k in range(30) for name in NAMES[:-1]]])
def test_any_names_stay_readable_and_distinct(draw, names):
    ax = draw(names)
    assert_readable(ax)
    labels = ax.get_yticklabels()
    assert len({label.get_text() for label in labels}) == len(labels) >= len(NAMES)
    boxes = [label.get_window_extent() for label in labels]
    assert min(box.x0 for box in boxes) >= 0
    assert not any(above.overlaps(below) for above, below in pairwise(boxes))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [NAMES[0], "_hidden", r"$\nonsense$", None])
def test_any_name_of_a_metric_stays_readable(name):
    metric = lfrac.LinearFractional({"tp": 2.125}, {"tp": 2.125, "fp": 1.125, "fn": 1.125}, name=name)
    for draw in (plots.threshold_curve, plots.precision_recall):
        ax = draw(Y, SCORES, metric)
        assert_readable(ax)
        assert metric.name[:10] in ax.get_legend().get_texts()[0].get_text()
    assert_readable(plots.trade_off(Y, SCORES, metric, constraint=Constraint(metric, at_least=0.5)))


@pytest.mark.filterwarnings("error")  # matplotlib warns of each character that it draws as a box
@pytest.mark.parametrize("draw", [of_classes, of_columns])
@pytest.mark.parametrize("name", ["の", "年龄" * 40, "나이", "उम्र"])
def test_a_script_is_drawn_in_any_installed_font_that_has_it(draw, name):
    """The default font has none of these. Another one that comes with matplotlib has the first."""
    files = {font.fname for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name}
    if name != "の" and not any(font_manager.get_font(file).get_char_index(ord(name[0])) for file in files):
        pytest.skip("No installed font has this script.")
    assert_readable(draw([name, "age"]))
