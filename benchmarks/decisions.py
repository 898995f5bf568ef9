"""Prices and groups on the bundled credit and income data, beside the usual recipes, on test rows.

python benchmarks/decisions.py prices     earn the most, and decline at most 5%
python benchmarks/decisions.py parity     the best F1 with the sexes' flag rates within 0.02, beside fairlearn
python benchmarks/decisions.py campaign   a mailing whose gifts are known only afterwards, on made-up
populations

Each split of the real data trains on 10,000 rows and tests on the others. fairlearn comes with the extra
`benchmarks`.
"""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from common import Row, grid, main, run, show
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import studies
from lfrac.studies.baselines import logistic

TRAINING_ROWS = 10_000
MARGIN, LOSS, CAP = 0.08, 0.3, 0.05  # a good loan earns and a default loses these shares of the limit
GAP = 0.02
OURS = {
    "PluginClassifier": lfrac.PluginClassifier,
    "MetricClassifier": lfrac.MetricClassifier,
    "ensemble": lfrac.MetricEnsembleClassifier,
}
RECIPES = {
    "expected saving, logistic": logistic,
    "expected saving, boosting": lambda: HistGradientBoostingClassifier(random_state=0),
}

LETTER, BUDGET = 5, 0.2  # the cost of a letter, and the fraction of the people that a budget allows
USUAL_GIFTS = {
    "linear": lambda X: np.maximum(25 + 8 * X[:, 3] - 6 * X[:, 0], 3),
    "exponential": lambda X: np.exp(3 + 0.6 * X[:, 3] - 0.4 * X[:, 0]),
    "far from linear": lambda X: 8 + 70 * (abs(X[:, 3]) > 1) * (X[:, 4] > 0) + 15 * np.sin(2 * X[:, 5]) ** 2,
}
REGRESSIONS = {
    "probability × the mean gift": DummyRegressor,
    "probability × linear regression": LinearRegression,
    "probability × boosted regression": lambda: HistGradientBoostingRegressor(
        max_depth=4, early_stopping=True, random_state=0
    ),
}


def table(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The columns as numbers, without the one for sex; the labels; and each row's sex."""
    frame, y = lfrac.load_dataset(name, as_frame=True), studies.dataset(name)[1]
    sex, unused = ("sex", ["income", "split"]) if name == "adult-raw" else ("SEX", ["ID", frame.columns[-1]])
    return pd.get_dummies(frame.drop(columns=[sex, *unused])).astype(float), y, frame[sex].to_numpy()


def by_expected_saving(model: Any, X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """Decline where the saving is positive, and among the largest 5% by the out-of-fold savings."""

    def saving(p: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        return (p[:, 1] * rows["loss"] + p[:, 0] * rows["margin"]).to_numpy()

    cut = np.quantile(saving(cross_val_predict(model, X, y, method="predict_proba"), X), 1 - CAP)
    return saving(model.fit(X, y).predict_proba(X_test), X_test) > max(cut, 0)


def prices(options: Namespace) -> None:
    cost = lfrac.metrics.cost(fp=0, fn="loss", tn="margin")
    cap = lfrac.Constraint("positive_rate", at_most=CAP)

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, y, _ = table(dataset)
        X = X.assign(loss=LOSS * X["LIMIT_BAL"], margin=-MARGIN * X["LIMIT_BAL"])
        X, X_test, y, y_test = train_test_split(X, y, train_size=TRAINING_ROWS, stratify=y, random_state=seed)
        if method in RECIPES:
            declined = by_expected_saving(RECIPES[method](), X, y, X_test)
        else:
            declined = OURS[method](metric=cost, constraint=cap).fit(X, y).predict(X_test)
        return {
            "earned": -lfrac.score(cost, y_test, 1 * declined, X=X_test),
            "declined": 100 * declined.mean(),
        }

    trials = grid(dataset=["credit-default"], seed=range(options.splits or 10), method=[*RECIPES, *OURS])
    found = run("decisions-prices", trials, measure, options)
    columns = {
        "earned a row": studies.table(found, of="earned", digits=0).iloc[0],
        "declined, %": studies.table(found, of="declined", digits=2).iloc[0],
    }
    show("Credit under a cap", pd.DataFrame(columns).rename_axis("method"))


def fairlearn(method: str, X: Any, y: Any, sex: Any, X_test: Any, sex_test: Any) -> np.ndarray:
    """Neither can aim at F1. The threshold optimiser gets the better of its objectives for it."""
    from fairlearn.postprocessing import ThresholdOptimizer
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
    base = LogisticRegression(max_iter=1000)
    if method == "ExponentiatedGradient":
        from_the_mean = (
            GAP * pd.Series(sex).value_counts(normalize=True).max()
        )  # the same bound, in its terms
        model = ExponentiatedGradient(base, DemographicParity(difference_bound=from_the_mean))
        return model.fit(X, y, sensitive_features=sex).predict(X_test, random_state=0)
    model = ThresholdOptimizer(
        estimator=base, objective="balanced_accuracy_score", predict_method="predict_proba"
    )
    return model.fit(X, y, sensitive_features=sex).predict(
        X_test, sensitive_features=sex_test, random_state=0
    )


def parity(options: Namespace) -> None:
    bound = lfrac.Constraint("positive_rate", max_gap=GAP)

    def measure(dataset: str, seed: int, method: str) -> Row:
        X, y, sex = table(dataset)
        parts = train_test_split(X, y, sex, train_size=TRAINING_ROWS, stratify=y, random_state=seed)
        X, X_test, y, y_test, sex, sex_test = parts
        if method == "no bound":
            flagged = lfrac.MetricClassifier().fit(X, y).predict(X_test)
        elif method in OURS:
            flagged = OURS[method](constraint=bound).fit(X, y, sensitive_features=sex).predict(X_test)
        else:
            flagged = fairlearn(method, X, y, sex, X_test, sex_test)
        rates = pd.Series(flagged).groupby(sex_test).mean()
        return {"F1": lfrac.score("f1", y_test, flagged), "gap": np.ptp(rates)}

    methods = ["no bound", "ExponentiatedGradient", "ThresholdOptimizer", *OURS]
    trials = grid(seed=range(options.splits or 10), dataset=["adult-raw", "credit-default"], method=methods)
    found = run("decisions-parity", trials, measure, options)
    for column in ("F1", "gap"):
        show(column, studies.table(found, of=column).T.rename_axis("method"))


def donors(population: str, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return eight columns, who gave, and how much."""
    X = rng.normal(size=(n, 8))
    gave = rng.random(n) < expit(-1.8 + X[:, 0] + 0.6 * X[:, 1] - 0.5 * X[:, 2])
    return X, 1 * gave, gave * USUAL_GIFTS[population](X) * rng.lognormal(-0.125, 0.5, n)


def campaign(options: Namespace) -> None:
    money = lfrac.metrics.profit(tp="net", fp=-LETTER)

    def measure(population: str, seed: int) -> Row:
        rng = np.random.default_rng([seed, list(USUAL_GIFTS).index(population)])
        (X, y, gifts), (X_new, _, new_gifts) = (donors(population, n, rng) for n in (5000, 30_000))
        promises, row = {}, {}
        for name, kind in OURS.items():
            model = kind(metric=money).fit(X, y, prices={"net": gifts - LETTER})
            promises[name], row[f"reported: {name}"] = model.decision_function(X_new), model.best_score_
        chance = model.predict_proba(X_new)[:, 1]  # The recipes get the ensemble's own probabilities.
        for name, kind in REGRESSIONS.items():
            promises[name] = chance * kind().fit(X[y == 1], gifts[y == 1]).predict(X_new) - LETTER
        for name, promise in promises.items():
            within_budget = promise > max(0, np.quantile(promise, 1 - BUDGET))
            row[f"earned: {name}"] = np.mean((promise > 0) * (new_gifts - LETTER))
            row[f"within the budget: {name}"] = np.mean(within_budget * (new_gifts - LETTER))
        return row

    trials = grid(seed=range(options.splits or 10), population=USUAL_GIFTS)
    found = run("decisions-campaign", trials, measure, options).set_index("population")

    def figures(kind: str) -> pd.DataFrame:
        return found.filter(like=f"{kind}: ").rename(columns=lambda name: name.partition(": ")[2])

    for kind in ("earned", "within the budget"):
        means = figures(kind).groupby("population", sort=False).mean()
        show(f"Money a person, {kind}", means.T.map("{:.2f}".format).rename_axis("method"))
    excess = (figures("reported") - figures("earned")[list(OURS)]).groupby("population", sort=False)
    text = excess.mean().map("{:+.2f}".format) + excess.sem().map(" ± {:.2f}".format)
    show("best_score_ minus the money on new rows", text.T.rename_axis("method"))


if __name__ == "__main__":
    main(__doc__, {"prices": prices, "parity": parity, "campaign": campaign})
