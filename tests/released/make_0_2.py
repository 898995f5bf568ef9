"""Made the files `0.2-*` beside it. Run it with the package of commit 8e4d9b5, and with no later one.

Each file is a pickle of plain data, in which every saved thing is a string of bytes. So one that fails to
open hides no other. Things are filed by the libraries whose objects they hold.
"""

import io
import lzma
import pickle
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import lfrac
from lfrac import AdaptiveSurrogateClassifier as Adaptive
from lfrac import Constraint, metrics
from lfrac import MetricClassifier as Linear
from lfrac import MetricEnsembleClassifier as Ensemble
from lfrac import PluginClassifier as Plugin
from lfrac import SurrogateUtilityClassifier as Utility
from lfrac.studies import baselines

HERE = Path(__file__).parent
LIBRARIES = {"sklearn": "scikit-learn", "pandas": "pandas", "skrub": "skrub"}
N, FEW = 180, 80
warnings.simplefilter("ignore")

rng = np.random.default_rng(0)
X = rng.normal(size=(N, 4)).round(2)
noisy = X + 0.6 * rng.normal(size=X.shape)
y = (noisy[:, 0] + noisy[:, 1] > 0.7).astype(int)
numbers = {name: X[:, j].copy() for j, name in enumerate("abcd")}
DATA = {  # a dict stands for a DataFrame, and "sparse" for a CSR matrix
    "array": X,
    "sparse": np.where(np.abs(X) > 0.5, X, 0),
    "priced": numbers | {"amount": rng.integers(1, 10, N).astype(float)},
    "mixed": {
        "a": np.where(rng.random(N) < 0.1, np.nan, X[:, 0]),
        "size": np.array(["small", "medium", "large"])[np.digitize(X[:, 1], [-0.5, 0.5])],
        "note": np.array([f"{'late' if value > 0 else 'paid'} bill {i}" for i, value in enumerate(X[:, 0])]),
        "day": np.datetime64("2024-01-01", "s") + rng.integers(0, 300, N).astype("timedelta64[D]"),
    },
    "binary": y,
    "text": np.where(y, "ill", "well"),
    "classes": np.array(["ash", "elm", "oak"])[(noisy[:, :3] + [0.5, 0, -0.3]).argmax(axis=1)],
    "labels": (noisy[:, :3] > [0.2, 0.5, 0.8]).astype(int),
    "sensitive_features": np.where(noisy[:, 1] + X[:, 2] > 0, "north", "south"),
    "sample_weight": rng.uniform(0.5, 2, N).round(2),
    "qid": np.arange(N) // 10,
    "surrogate_groups": (X[:, 3] > 0).astype(int),
}


def data(name, rows=N):
    if isinstance(DATA[name], dict):
        return pd.DataFrame(DATA[name])[:rows]
    return sparse.csr_array(DATA[name][:rows]) if name == "sparse" else DATA[name][:rows]


class Reader(pickle.Unpickler):
    """Notes the libraries whose classes a pickle names."""

    def find_class(self, module, name):
        found = super().find_class(module, name)
        if isinstance(found, type):
            self.named.add(module.partition(".")[0])
        return found


files = {}


def save(part, name, thing, dumps=pickle.dumps, **expected):
    reader = Reader(io.BytesIO(pickle.dumps(thing)))
    reader.named = set()
    reader.load()
    needs = [library for module, library in LIBRARIES.items() if module in reader.named]
    file = files.setdefault("+".join(needs) or "plain", {"needs": {key: version(key) for key in needs}})
    file.setdefault(part, {})[name] = {"bytes": dumps(thing), **expected}


def answers(model, X, y):
    """On all rows, of which a small ensemble has seen only the first."""
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(model, name)]
    found = {name: np.asarray(getattr(model, name)(data(X))) for name in methods}
    return {"X": X, "y": y, "answers": found, "score": float(model.score(data(X), data(y)))}


def model(name, estimator, X="array", y="binary", *per_row, rows=N, skops_too=False):
    estimator.fit(data(X, rows), data(y, rows), **{key: data(key, rows) for key in per_row})
    expected = answers(estimator, X, y) | {"per_row": per_row, "rows": rows}
    save("models", name, estimator, **expected)
    if skops_too:
        save("skops", name, estimator, skops.io.dumps, **expected)


money = metrics.cost(fp=2, fn="amount")
costs = metrics.cost_matrix([[0, 1, 2], [3, 0, 1], [5, 2, 0]], labels=["ash", "elm", "oak"])
parity = Constraint("positive_rate", max_gap=0.1)
bounds = [Constraint("positive_rate", at_most=0.4), Constraint("precision", at_least=0.6, confidence=0.7)]
floors = Constraint("recall", at_least=0.7, per_group=True)
negatives = make_scorer(recall_score, pos_label=0)

for kind, make in {"linear": Linear, "plugin": Plugin}.items():
    model(f"{kind}, text labels", make(pos_label="well"), "array", "text")
    model(f"{kind}, first class positive", make(pos_label="ill"), "array", "text", skops_too=True)
    model(f"{kind}, guessed class", make(metric=metrics.resolve("f1")), "array", "text")
    model(f"{kind}, sparse", make(metric=metrics.f_beta(2)), "sparse")
    model(f"{kind}, weights", make(metric="mcc"), "array", "binary", "sample_weight")
    model(f"{kind}, classes", make(metric="f1_macro"), "array", "classes")
    model(f"{kind}, resolved average", make(metric=metrics.resolve("f1_weighted")), "array", "classes")
    model(
        f"{kind}, worst class", make(metric=metrics.average(metrics.f_beta(2), "worst")), "array", "classes"
    )
    model(f"{kind}, gmean of classes", make(metric=metrics.resolve("gmean")), "array", "classes")
    model(f"{kind}, cost matrix", make(metric=costs), "array", "classes", skops_too=kind == "linear")
    model(f"{kind}, cost matrix of two", make(metric=metrics.cost_matrix([[0, 1], [5, 0]])))
    model(f"{kind}, labels", make(metric="f1_micro"), "array", "labels")
    model(f"{kind}, labels averaged", make(metric=metrics.average("jaccard", "macro")), "array", "labels")
    model(f"{kind}, prices", make(metric=money), "priced")
    model(
        f"{kind}, prices and bounds", make(metric=money, constraint=bounds, pos_label="ill"), "priced", "text"
    )
    model(f"{kind}, gap", make(constraint=parity), "array", "binary", "sensitive_features")
    model(f"{kind}, floors", make(constraint=floors, pos_label="ill"), "array", "text", "sensitive_features")
    model(
        f"{kind}, prices and gap",
        make(metric=money, constraint=parity),
        "priced",
        "binary",
        "sensitive_features",
    )
    model(f"{kind}, constraints", make(metric="recall", constraint=bounds), skops_too=kind == "linear")
    model(f"{kind}, raw scorer", make(metric=negatives))
    model(f"{kind}, resolved scorer", make(metric=metrics.resolve(negatives)))
    model(f"{kind}, our scorer", make(metric=lfrac.scorer("jaccard")))
    model(f"{kind}, black box", make(metric=lfrac.BlackBox(cohen_kappa_score), cv=2), rows=FEW)
model("linear, ranking", Linear(metrics.resolve("prbep"), cv=2), rows=FEW)
model("linear, queries", Linear(metrics.precision_at_k(3), cv=2), "array", "binary", "qid", rows=FEW)
model("plugin, frozen", Plugin(FrozenEstimator(LogisticRegression().fit(X[FEW:], y[FEW:]))), rows=FEW)
model("plugin, margins", Plugin(LinearSVC(random_state=0), pos_label="ill"), "array", "text")
model("plugin, margins of classes", Plugin(LinearSVC(random_state=0), "f1_macro"), "array", "classes")

model("utility", Utility(metrics.resolve("jaccard"), pos_label="ill"), "array", "text", skops_too=True)
model("utility, bfgs", Utility(metrics.tversky(0.3, 0.7), solver="bfgs"))
model("adaptive", Adaptive("gmean", max_iter=5, pos_label="ill"), "array", "text")
model("adaptive, groups", Adaptive(max_iter=5), "array", "binary", "surrogate_groups")
model("adaptive, ranking", Adaptive("prbep", surrogates="precision_at_recall", max_iter=3))
model("adaptive, black box", Adaptive(lfrac.BlackBox(cohen_kappa_score), max_calls=30))
for baseline in ("ERM", "WeightedERM", "HoldOutThreshold", "KarPRBEP", "PostShift", "TunedThreshold"):
    model(baseline, getattr(baselines, baseline)())
model("TunedThreshold, lean", baselines.TunedThreshold(tune_C=True, lean=True))

own = [GaussianNB(), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0)), LinearSVC(random_state=0)]
model("ensemble", Ensemble(cv=0.4, pos_label="ill"), "array", "text", rows=152)
model("ensemble, weights", Ensemble(cv=0.4), "array", "binary", "sample_weight", rows=140)
model("ensemble, sparse", Ensemble(cv=0.4), "sparse", rows=40)
model("ensemble, table", Ensemble(cv=2), "mixed", rows=FEW)
model("ensemble, classes", Ensemble(costs, cv=0.4), "array", "classes", rows=40)
model("ensemble, labels", Ensemble("f1_macro", cv=0.4), "array", "labels", rows=40)
model("ensemble, prices", Ensemble(money, cv=0.4), "priced", rows=40)
model("ensemble, gap", Ensemble(cv=0.4, constraint=parity), "array", "binary", "sensitive_features", rows=40)
model("ensemble, own members", Ensemble(estimators=own, cv=2), skops_too=True)
model("ensemble, own members on a table", Ensemble(estimators=own, cv=2), "mixed", rows=FEW)
model("ensemble, ranking", Ensemble("auc_pr", estimators=own, cv=2))
model("ensemble, foreign", Ensemble(metrics.resolve("neg_log_loss"), estimators=own, cv=2))
model("ensemble, constraints", Ensemble("recall", estimators=own, constraint=bounds, cv=2))

for table, methods in {"array": ["metric", "plugin", "erm", "tuner"], "mixed": ["metric", "plugin"]}.items():
    comparison = lfrac.compare(data(table, FEW), data("text", FEW), methods=methods, splits=2)
    expected = answers(comparison.best_estimator_, table, "text") | {"per_row": (), "rows": FEW}
    save("models", f"best of a comparison, {table}", comparison.best_estimator_, **expected)
    means = comparison.table["mean"].to_dict()
    save("comparisons", table, comparison, best=comparison.best_, means=means, **expected)

guesses = {
    "binary": (X[:, 0] > 0.3).astype(int),
    "classes": np.array(["ash", "elm", "oak"])[X[:, :3].argmax(axis=1)],
    "labels": (X[:, :3] > 0.5).astype(int),
}
for name, (metric, truth) in {
    "f1": ("f1", "binary"),
    "mcc": ("mcc", "binary"),
    "ber of classes": ("ber", "classes"),
    "f1_macro": ("f1_macro", "labels"),
    "cost": (metrics.cost(fp=1, fn=5), "binary"),
    "cost matrix": (costs, "classes"),
    "own ratio": (lfrac.LinearFractional({"tp": 3}, {"tp": 3, "fp": 1, "fn": 2}), "binary"),
    "black box": (cohen_kappa_score, "binary"),
    **{name: (name, "binary") for name in ("prbep", "auc_pr", "roc_auc", "ndcg", "map", "mrr")},
    "recall at k": (metrics.recall_at_k(20), "binary"),
    "foreign": ("neg_log_loss", "binary"),
}.items():
    metric = metrics.resolve(metric)
    guess = guesses[truth] if metric.response == "labels" else 1 / (1 + np.exp(-X[:, 0]))
    save("metrics", name, metric, y=truth, guess=guess, value=float(lfrac.score(metric, data(truth), guess)))

judged = Linear(pos_label="well").fit(X, data("text"))
for name, scorer in {
    "named class": lfrac.scorer("f1", pos_label="ill"),
    "loss": lfrac.scorer(metrics.cost(fp=1, fn=5), pos_label="ill"),
    "ranking": lfrac.scorer("prbep", pos_label="well"),
}.items():
    save("scorers", name, (scorer, judged), value=float(scorer(judged, X, data("text"))))

point = lfrac.operating_point(y, X[:, 0], "recall", constraint=bounds)
profile = lfrac.SurrogateProfile(X[:20], y[:20], loss="hinge")
for name, (record, fields) in {
    "operating point": (
        point,
        ["threshold", "threshold_interval", "value", "value_interval", "apparent_value"],
    ),
    "threshold": (lfrac.best_threshold(y, X[:, 0]), ["threshold", "value"]),
    "calibration": (lfrac.check_calibration("f1", 0.1, 0.7), ["holds"]),
    "projection": (lfrac.project(profile, [0, 0]), ["theta", "distance"]),
    "constraint": (bounds[1], ["at_least", "confidence"]),
}.items():
    save("records", name, record, fields={field: np.asarray(getattr(record, field)) for field in fields})
save("profiles", "hinge", profile, theta=np.ones(5), losses=profile(np.ones(5)))

for name, content in (files | {"data": DATA}).items():
    (HERE / f"0.2-{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(content), preset=9))
