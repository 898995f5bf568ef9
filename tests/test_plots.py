import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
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
    before, gained, paid = (line.get_xydata() for line in ax.lines)
    return [label.get_text() for label in ax.get_yticklabels()], before[:, 0], gained, paid


TRUE, BEFORE, AFTER = list("bbbbaac"), list("bbbbbad"), list("bbaaaac")


@pytest.mark.parametrize(("metric", "theirs"), [("f1_macro", f1_score), ("recall", recall_score)])
def test_class_gains_are_scikit_learns_values(metric, theirs):
    weight = [1, 2, 3, 1, 1, 2, 1]
    names, before, gained, paid = arrows(plots.class_gains(TRUE, BEFORE, AFTER, metric, sample_weight=weight))
    options = {"labels": list("bacd"), "average": None, "sample_weight": weight, "zero_division": 0}
    old, new = (theirs(TRUE, predicted, **options) for predicted in (BEFORE, AFTER))
    assert names == ["b (7)", "a (3)", "c (1)", "d (0)"]
    assert before == pytest.approx(old)
    assert gained == pytest.approx(np.c_[new, range(4)][new > old])
    assert paid == pytest.approx(np.c_[new, range(4)][new < old])


def test_a_loss_gains_by_falling_and_only_the_largest_changes_are_drawn():
    ax = plots.class_gains(TRUE, BEFORE, list("aaaaaac"), "ber", most=2)
    names, _, gained, paid = arrows(ax)
    assert names == ["b (4)", "c (1)"]
    assert gained.tolist() == [[0, 1]] and paid[0, 1] == 0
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
