"""All that opens the pickles of earlier releases: where their names went, and what their objects lack."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

State = dict[str, Any]

# A module that pickles name, and the one that now has its contents.
MODULES = {
    # Release 0.1.0
    "lfrac._estimators": "lfrac",
    **{
        f"lfrac._estimators.{name}": "lfrac"
        for name in ("adaptive", "metric", "plugin", "scoring", "utility")
    },
    "lfrac._math": "lfrac",
    **{f"lfrac._math.{name}": "lfrac" for name in ("constraint", "metric", "profile")},
    **{f"lfrac._math.{name}": f"lfrac.metrics.{name}" for name in ("counts", "names", "ranking")},
    **{f"lfrac._math.{name}": f"lfrac.linear.{name}" for name in ("design", "features", "losses")},
    "lfrac._math.calibration": "lfrac.utility.calibration",
    "lfrac._math.thresholds": "lfrac.decisions.thresholds",
    "lfrac._solvers": "lfrac",
    "lfrac._solvers.projection": "lfrac.adaptive.projection",
    "lfrac._studies": "lfrac.studies",
    "lfrac._studies.baselines": "lfrac.studies.baselines",
    # Release 0.2.0
    "lfrac.metrics.thresholds": "lfrac.decisions.thresholds",
}
# Single names that went elsewhere.
NAMES = {
    "lfrac._estimators.scoring:lfrac_score": "lfrac:scorer.lfrac_score",
    "lfrac._studies.baselines:PlugIn": "lfrac.studies.baselines:HoldOutThreshold",
    "lfrac.tuning:Bins": "lfrac._migrations:Bins",
}
# What a class has gained since, where its own default would not keep an older object as it was.
PARAMETERS: dict[str, State] = {
    "Column": {"odd": []},
    "Text": {"word_pattern": r"\w+"},  # Release 0.3 took words by Python's definition.
}
RENAMED = {
    "Column": {"spelling": "format"},
    "Text": {"pieces": "ngrams"},
    "Numbers": {"gappy": "has_missing"},
}
FITTED: dict[str, State] = {
    "TunedClassifier": {"multilabel_": False, "label_names_": None, "group_weights_": None},
    "PluginClassifier": {"calibration_": None},
    "MetricEnsembleClassifier": {"schema_": None},
}


def migrated(thing: object, state: State) -> State:
    """The state of an unpickled estimator, metric or constraint, in today's layout."""
    kinds = [kind.__name__ for kind in type(thing).__mro__]
    for kind in kinds:
        state = {RENAMED.get(kind, {}).get(name, name): value for name, value in state.items()}
        state = PARAMETERS.get(kind, {}) | (FITTED.get(kind, {}) if "classes_" in state else {}) | state
    if "_factors" in state:  # a LinearFractional of 0.1.0
        top, bottom = (
            dict(zip(("tp", "fp", "fn", "tn"), row, strict=True)) for row in state["_factors"].tolist()
        )
        state |= {"numerator": top, "denominator": bottom}
    if "PluginClassifier" in kinds and "estimator_" in state and "response_method_" not in state:  # of 0.1.0
        has_probabilities = hasattr(state["estimator_"], "predict_proba")
        state["response_method_"] = "predict_proba" if has_probabilities else "decision_function"
    if "Sparse" in kinds:
        state.setdefault("unit", state["largest"] ** 0)
    if "encoders_" in state:
        thing.__class__ = _ensemble_of_0_2()
    return state


class Migrated:
    """A base for plain records that are brought up to date when they are unpickled."""

    def __setstate__(self, state: State) -> None:
        vars(self).update(migrated(self, state))


class Bins:
    """A step before the boosting of release 0.2, which numbers each cell by its place among the cuts."""

    cuts_: dict[int, Any]

    def transform(self, X: Any) -> Any:
        import numpy as np  # not above, as `import lfrac` loads no library

        binned = X.copy()
        for j, cuts in self.cuts_.items():
            binned[:, j] = np.where(np.isnan(X[:, j]), np.nan, np.searchsorted(cuts, X[:, j]))
        return binned


@cache
def _ensemble_of_0_2() -> type:
    """Make the class that such an ensemble becomes. It is made late, as `import lfrac` loads no library."""
    today: Any = resolve_name("lfrac:MetricEnsembleClassifier")

    class MetricEnsembleClassifier(today):
        __qualname__ = "MetricEnsembleClassifier"

        def _forget(self) -> None:
            self.__class__ = today  # a new fit has today's layout
            self._forget()

        def _input(self, X: Any, reset: bool = False) -> Any:
            validate = resolve_name("sklearn.utils.validation:validate_data")
            if hasattr(X, "columns"):
                return validate(self, X, reset=False, skip_check_array=True)
            return validate(self, X, reset=False, accept_sparse="csr", dtype=None, ensure_all_finite=False)

        def _predicted(self, X: Any, groups: bool) -> tuple[Any, Any]:
            with resolve_name("lfrac._threads:one_thread")():
                return probabilities_of_0_2(self, X, groups)

        def _require_shares(self, error: type[Exception]) -> None:
            raise error(
                "explain and feature_importances_ are not available: this ensemble was saved by release 0.2, "
                "whose members are not sums over the columns. Fit it again."
            )

    return MetricEnsembleClassifier


def __getattr__(name: str) -> type:
    if name != "MetricEnsembleClassifier":  # as one of release 0.2 is called when it is saved anew
        raise AttributeError(name)
    return _ensemble_of_0_2()


def probabilities_of_0_2(model: Any, X: Any, groups: bool) -> tuple[Any, Any]:
    """What an ensemble of release 0.2 predicts. Each fold has its own encoder, from skrub."""
    import numpy as np
    import pandas as pd
    from sklearn.utils import check_array

    members, total = resolve_name("lfrac.ensemble.members"), 0.0
    for fold, encoder in enumerate(model.encoders_):
        if encoder is None:
            numbers = check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")
        else:
            X = X if hasattr(X, "columns") else pd.DataFrame(X).infer_objects()
            numbers = np.asarray(encoder.transform(X).to_numpy(), np.float32)
        scores = []
        for fit in (fits[fold] for fits in model.estimators_):
            given = X if members.reads_tables(fit) else numbers
            scores.append(members.classifier_log_odds(fit, given, len(model.intercepts_), model.multilabel_))
        total += model._fold_shares[fold] * np.array(scores)
    p = model._probabilities(model._blend(total / model._fold_shares.sum()))
    if not groups:
        return p, None
    q, _ = probabilities_of_0_2(model.group_estimator_, X, False)
    return p, np.vstack([1 - q, q]) if len(q) == 1 else q


def moved(module: str) -> Callable[[str], Any]:
    """A ``__getattr__`` that finds what a module once held."""

    def find(name: str) -> Any:
        old = f"{module}:{name}"
        if old not in NAMES and module not in MODULES:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return resolve_name(NAMES.get(old) or f"{MODULES[module]}:{name}")

    return find


class _FormerModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved(module.__name__)


sys.meta_path.append(_FormerModules())
