"""Check the certificate on every set, and the two projections on the bundled ones.

python benchmarks/exactness.py    (exits with 1 if a check fails)
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import show
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac.datasets import BUNDLED, EXTERNAL, DatasetUnavailable


def gap(X: np.ndarray, y: np.ndarray, metric: str) -> float:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The surrogate has collapsed")
        model = lfrac.SurrogateUtilityClassifier(metric).fit(X, y)
    return model.upper_bound_ - model.utility_


def disagreement(X: np.ndarray, y: np.ndarray) -> float:
    """The most by which the projections differ, or a reachable target's distance differs from zero."""
    if len(y) > 5000:
        X, _, y, _ = train_test_split(X, y, train_size=5000, stratify=y, random_state=0)
    X, rng, found = StandardScaler().fit_transform(X), np.random.default_rng(0), []
    for loss in ("logistic", "hinge"):
        for groups in (None, np.where(y, np.cumsum(y), np.cumsum(1 - y)) % 2):
            profile = lfrac.SurrogateProfile(X, y, groups=groups, loss=loss)
            target = rng.uniform(-0.05, 0.3, len(profile))
            fast, check = (lfrac.project(profile, target, solver=solver) for solver in ("newton", "cvxpy"))
            reachable = profile(check.theta + rng.normal(0, 0.05, len(check.theta)))
            found += [abs(fast.distance - check.distance), lfrac.project(profile, reachable).distance]
    return max(found)


def main() -> None:
    rows = {}
    for name in (*BUNDLED, *EXTERNAL):
        try:
            X, y = lfrac.load_dataset(name)
        except DatasetUnavailable as error:
            print(error)
            continue
        rows[name] = [
            gap(X, y, "f1"),
            gap(X, y, "jaccard"),
            disagreement(X, y) if name in BUNDLED else np.nan,
        ]
    table = pd.DataFrame(rows, index=["gap, F1", "gap, Jaccard", "projections"]).T.rename_axis("dataset")
    table.loc["**largest**"] = table.max()
    show("Exactness", table.map("{:.1e}".format, na_action="ignore"))
    sys.exit(int((table.max() > [1e-6, 1e-6, 1e-5]).any() or (table < 0).any(axis=None)))


if __name__ == "__main__":
    main()
