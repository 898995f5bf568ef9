"""The strongest peers of the ensemble. They come with the extra `benchmarks`, and each uses one thread."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, train_test_split

import lfrac
from lfrac.schema import Schema

Predict = Callable[[np.ndarray], np.ndarray]
PATIENCE = 50  # rounds without a lower log loss on the validation rows


def catboost(X: Any, y: np.ndarray, seed: int, **options: Any) -> Predict:
    """CatBoost stopped early on each of five folds, and averaged, with the best out-of-fold threshold."""
    from catboost import CatBoostClassifier

    models, out_of_fold = [], np.empty(len(y))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        model = CatBoostClassifier(
            thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False, **options
        )
        own, other = X.take(train, axis=0), X.take(test, axis=0)
        model.fit(own, y[train], eval_set=(other, y[test]), early_stopping_rounds=PATIENCE)
        out_of_fold[test] = model.predict_proba(other)[:, 1]
        models.append(model)
    threshold = lfrac.best_threshold(y, out_of_fold, "f1").threshold
    return lambda rows: np.mean([model.predict_proba(rows)[:, 1] for model in models], axis=0) > threshold


def catboost_on_a_table(X: pd.DataFrame, y: np.ndarray, seed: int) -> Callable[[pd.DataFrame], np.ndarray]:
    """The same with its own encoding of categories, and with the parts of dates."""
    kinds = {column.name: column.kind for column in Schema.of(X).columns}
    words = [name for name, kind in kinds.items() if kind in ("category", "text")]

    def prepared(table: pd.DataFrame) -> pd.DataFrame:
        table = table.fillna(dict.fromkeys(words, "")).astype(dict.fromkeys(words, str))
        for name in (name for name, kind in kinds.items() if kind == "date"):
            dates = pd.to_datetime(table[name])
            table[name] = (dates - pd.Timestamp(0)).dt.total_seconds()
            for part in ("month", "day", "day_of_week", "hour"):
                table[f"{name} {part}"] = getattr(dates.dt, part)
        return table

    predict = catboost(prepared(X), y, seed, cat_features=words)
    return lambda table: predict(prepared(table))


def thresholded(model: Any, X_val: np.ndarray, y_val: np.ndarray) -> Predict:
    """The model's decisions at the threshold with the best F1 on the validation rows."""
    threshold = lfrac.best_threshold(y_val, model.predict_proba(X_val)[:, 1], "f1").threshold
    return lambda rows: model.predict_proba(rows)[:, 1] > threshold


def single_lightgbm(X: np.ndarray, y: np.ndarray, seed: int) -> Predict:
    """One LightGBM with short steps and a ridge. A fifth of the rows stop it and set its threshold."""
    from lightgbm import LGBMClassifier, early_stopping

    X, X_val, y, y_val = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
    model = LGBMClassifier(
        n_estimators=2000, learning_rate=0.05, reg_lambda=1.0, n_jobs=1, random_state=seed, verbose=-1
    )
    model.fit(X, y, eval_X=X_val, eval_y=y_val, callbacks=[early_stopping(PATIENCE, verbose=False)])
    return thresholded(model, X_val, y_val)


def single_catboost(X: np.ndarray, y: np.ndarray, seed: int) -> Predict:
    """One CatBoost with its defaults. A fifth of the rows stop it and set its threshold."""
    from catboost import CatBoostClassifier

    X, X_val, y, y_val = train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)
    model = CatBoostClassifier(thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False)
    model.fit(X, y, eval_set=(X_val, y_val), early_stopping_rounds=PATIENCE)
    return thresholded(model, X_val, y_val)


def counted_f1(y: np.ndarray, predicted: np.ndarray) -> float:
    """scikit-learn's ``f1_score`` without the checks, which AutoGluon would pay for in every round."""
    return float(2 * np.sum(y * predicted) / (np.sum(y) + np.sum(predicted)))


def autogluon(X: np.ndarray, y: np.ndarray, seed: int, eval_metric: str) -> Predict:
    """AutoGluon's default models, in five bagged folds, with its own threshold for F1 and no time limit."""
    from autogluon.core.metrics import make_scorer
    from autogluon.tabular import TabularPredictor

    f1 = make_scorer("f1", counted_f1, needs_class=True)
    scorer = f1 if eval_metric == "f1" else eval_metric
    folder = tempfile.TemporaryDirectory()
    predictor = TabularPredictor("y", eval_metric=scorer, path=folder.name, verbosity=0)
    predictor.fit(
        pd.DataFrame(X).add_prefix("x").assign(y=y),
        num_bag_folds=5,
        num_cpus=1,
        calibrate_decision_threshold=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    predictor.set_decision_threshold(predictor.calibrate_decision_threshold(metric=f1, verbose=False))

    def predict(rows: np.ndarray) -> np.ndarray:
        with folder:
            return predictor.predict(pd.DataFrame(rows).add_prefix("x")).to_numpy()

    return predict


PEERS: dict[str, Callable[[np.ndarray, np.ndarray, int], Predict]] = {
    "CatBoost": catboost,
    "AutoGluon, log loss": partial(autogluon, eval_metric="log_loss"),
    "AutoGluon, F1": partial(autogluon, eval_metric="f1"),
}
