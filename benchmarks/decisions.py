"""Prices and groups on the bundled credit and income data, beside the usual recipes, on test rows.

python benchmarks/decisions.py prices   earn the most, and decline at most 5%
python benchmarks/decisions.py parity   the best F1 with the sexes' flag rates within 0.02, beside fairlearn

Each split trains on 10,000 rows and tests on the others. fairlearn comes with the extra `benchmarks`.
"""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from common import Row, grid, main, run, show
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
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


if __name__ == "__main__":
    main(__doc__, {"prices": prices, "parity": parity})
