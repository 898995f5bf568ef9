"""Made the files `0.3-*` beside it. Run it with the package of commit 90574bd, and with no later one.

The layout is that of `make_0_2.py`. The file "plain" holds no object of another library, so it must open
under every version of them.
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
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import lfrac
from lfrac import AdaptiveSurrogateClassifier as Adaptive
from lfrac import Constraint, metrics
from lfrac import MetricClassifier as Linear
from lfrac import MetricEnsembleClassifier as Ensemble
from lfrac import PluginClassifier as Plugin
from lfrac import SurrogateUtilityClassifier as Utility

assert lfrac.__version__ == "0.3.0"
HERE = Path(__file__).parent
LIBRARIES = {"sklearn": "scikit-learn", "pandas": "pandas"}
N = 300
warnings.simplefilter("ignore")

rng = np.random.default_rng(0)
X = rng.normal(size=(N, 4)).round(2)
noisy = X + 0.6 * rng.normal(size=X.shape)
y = (noisy[:, 0] + noisy[:, 1] + noisy[:, 2] > 0.7).astype(int)
hours = np.where(X[:, 2] > 0, rng.integers(0, 8, N), rng.integers(8, 24, N))
moments = np.datetime64("2024-01-01T00", "s") + (24 * rng.integers(0, 360, N) + hours).astype("timedelta64[h]")
late = X[:, 0] > 0
DATA = {  # a dict stands for a DataFrame, a pair for dates in UTC and their zone, and "sparse" for a CSR matrix
    "array": X,
    "sparse": np.where(np.abs(X) > 0.5, X, 0),
    "priced": {name: X[:, j].copy() for j, name in enumerate("abcd")} | {"amount": 1.0 * rng.integers(1, 10, N)},
    "mixed": {
        "id": np.arange(N),
        "a": np.where(rng.random(N) < 0.1, np.nan, X[:, 0]),
        "size": np.array(["small", "medium", "large"])[np.digitize(X[:, 1], [-0.5, 0.5])],
        "note": np.array([f"{'Überfällige' if one else 'paid'} bill, no. {i}" for i, one in enumerate(late)]),
        "review": np.array([f"{'质量很差' if one else '非常满意'}{i % 90}" for i, one in enumerate(late)]),
        "tags": np.array([f"t{i},{'urgent' if one else 'calm'}" for i, one in enumerate(X[:, 1] > 0)]),
        "code": np.array(["01234", "1234", "00777"])[np.digitize(X[:, 2], [-0.5, 0.5])],
        "bill": np.array([f"${2000 + 300 * value:,.2f}" for value in X[:, 1]]),
        "comma": np.array([f"{value:.2f}".replace(".", ",") for value in X[:, 2]]),
        "lap": np.array([f"{int(20 + 5 * value)}:17" for value in X[:, 0].clip(-3, 3)]),
        "paid": np.where(X[:, 0] > 0.5, "Yes", "no"),
        "day": moments.astype("datetime64[D]").astype(str),
        "zoned": (moments, "America/New_York"),
        "offset": np.array([f"{moment}+09:00" for moment in moments]),
    },
    "binary": y,
    "noisy": np.where(X[:, 3] > 0.5, 1 - y, y),
    "text": np.where(y, "ill", "well"),
    "classes": np.array(["ash", "elm", "oak"])[(noisy[:, :3] + [0.5, 0, -0.3]).argmax(axis=1)],
    "labels": (noisy[:, :3] > [0.2, 0.5, 0.8]).astype(int),
    "sensitive_features": np.where(noisy[:, 1] + X[:, 3] > 0, "north", "south"),
    "sample_weight": rng.uniform(0.5, 2, N).round(2),
    "groups": np.arange(N) // 6,
    "qid": np.arange(N) // 10,
}


def column(cells):
    return pd.DatetimeIndex(cells[0], tz="UTC").tz_convert(cells[1]) if isinstance(cells, tuple) else cells


def data(name):
    if isinstance(DATA[name], dict):
        return pd.DataFrame({key: column(cells) for key, cells in DATA[name].items()})
    return sparse.csr_array(DATA[name]) if name == "sparse" else DATA[name]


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


def answers(model, X, y, **scoring):
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(model, name)]
    found = {name: np.asarray(getattr(model, name)(data(X))) for name in methods}
    return {"X": X, "y": y, "answers": found, "score": float(model.score(data(X), data(y), **scoring))}


def model(name, estimator, X="array", y="binary", *per_row, skops_too=False):
    estimator.fit(data(X), data(y), **{key: data(key) for key in per_row})
    queries = {"qid": data("qid")} if "qid" in per_row else {}
    expected = answers(estimator, X, y, **queries) | {"per_row": per_row, "rows": N}
    save("models", name, estimator, **expected)
    if skops_too:
        save("skops", name, estimator, skops.io.dumps, **expected)


def with_clean_rows(name, estimator, X, **options):
    estimator.fit(data(X)[100:], data("noisy")[100:], X_val=data(X)[:100], y_val=y[:100], **options)
    save("models", name, estimator, **answers(estimator, X, "binary"), per_row=(), rows=N)


money = metrics.cost(fp=2, fn="amount")
costs = metrics.cost_matrix([[0, 1, 2], [3, 0, 1], [5, 2, 0]], labels=["ash", "elm", "oak"])
parity = Constraint("positive_rate", max_gap=0.1)
bounds = [Constraint("positive_rate", at_most=0.5), Constraint("precision", at_least=0.6, confidence=0.7)]

for kind, make in {"linear": Linear, "plugin": Plugin, "ensemble": Ensemble}.items():
    model(f"{kind}, text labels", make(pos_label="ill", cv=2), "array", "text", skops_too=True)
    model(f"{kind}, sparse", make(cv=2), "sparse")
    model(f"{kind}, groups and weights", make(metric="mcc", cv=2), "array", "binary", "groups", "sample_weight")
    model(f"{kind}, classes", make(metric=costs, cv=2), "array", "classes")
    model(f"{kind}, labels", make(metric="f1_micro", cv=2), "array", "labels")
    model(f"{kind}, prices", make(metric=money, constraint=bounds, cv=2), "priced")
    model(f"{kind}, gap", make(constraint=parity, cv=2), "array", "binary", "sensitive_features")
    model(f"{kind}, queries", make(metric=metrics.precision_at_k(3), cv=2), "array", "binary", "qid")
model("linear, our scorer", Linear(lfrac.scorer("jaccard")))
model("ensemble, table", Ensemble(cv=2), "mixed", skops_too=True)
model("ensemble, table of classes", Ensemble("f1_macro", cv=0.3), "mixed", "classes")
model("ensemble, own members on a table", Ensemble(estimators=[GaussianNB()], cv=2), "mixed")
model("encoder", make_pipeline(lfrac.TableEncoder(), Linear(cv=2)), "mixed")
model("utility", Utility("jaccard", pos_label="ill"), "array", "text", skops_too=True)
model("adaptive", Adaptive("gmean", max_iter=5, pos_label="ill"), "array", "text")
with_clean_rows("adaptive, clean rows", Adaptive(max_iter=5), "array", surrogate_groups="auto")
with_clean_rows("ensemble, clean rows", Ensemble(cv=2), "mixed")

for table, methods in {"array": ["metric", "plugin", "tuner"], "mixed": ["metric", "plugin"]}.items():
    comparison = lfrac.compare(data(table), data("text"), methods=methods, splits=2)
    expected = answers(comparison.best_estimator_, table, "text")
    means = comparison.table["mean"].to_dict()
    save("comparisons", table, comparison, best=comparison.best_, means=means, **expected)

judged = Linear(pos_label="well").fit(X, data("text"))
scorer = lfrac.scorer("f1", pos_label="ill")
save("scorers", "named class", (scorer, judged), value=float(scorer(judged, X, data("text"))))
point = lfrac.operating_point(y, X[:, :3].sum(axis=1), "recall", constraint=bounds)
fields = ["threshold", "threshold_interval", "value", "value_interval", "apparent_value"]
save("records", "operating point", point, fields={field: np.asarray(getattr(point, field)) for field in fields})

for name, content in (files | {"data": DATA}).items():
    (HERE / f"0.3-{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(content), preset=9))
    print(name, [*content.get("models", ())])
