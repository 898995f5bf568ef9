"""Made the files beside it. Run it with the package of commit f60c472, and with no later one."""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import lfrac
from lfrac._studies import baselines

HERE = Path(__file__).parent
X, y = lfrac.load_dataset("heart")
floor = lfrac.Constraint("precision", at_least=0.8, confidence=0.6)
own = lfrac.LinearFractional({"tp": 3}, {"tp": 3, "fp": 1, "fn": 2})
opaque = lfrac.BlackBox(np.dot, response="scores")
models = [
    lfrac.MetricClassifier(),
    lfrac.MetricClassifier(lfrac.metrics.cost(fp=1, fn=5)),
    lfrac.MetricClassifier("recall", constraint=floor),
    lfrac.MetricClassifier("f1", constraint=lfrac.Constraint("mcc", at_least=0.3)),
    lfrac.MetricClassifier("f1", constraint=lfrac.Constraint("ber", at_most=0.4)),
    lfrac.MetricClassifier(lfrac.metrics.precision_at_k(20), cv=2),
    lfrac.SurrogateUtilityClassifier(lfrac.metrics.f_beta(2)),
    lfrac.AdaptiveSurrogateClassifier(own),
    lfrac.AdaptiveSurrogateClassifier(opaque, max_calls=30),
    baselines.ERM(),
    baselines.WeightedERM(),
    baselines.PlugIn(),
    baselines.KarPRBEP(),
]
with warnings.catch_warnings(action="ignore"):
    for model in models:
        model.fit(X, y)
profile = lfrac.SurrogateProfile(X[:20], y[:20], loss="hinge")
things = {
    "models": models,
    "decisions": [model.decision_function(X[:30]) for model in models],
    "scores": [model.score(X, y) for model in models],
    "profile": (profile, profile(np.ones(14))),
    "records": (
        lfrac.best_threshold(y, X[:, 0]),
        lfrac.check_calibration("f1", 0.1, 0.7),
        lfrac.project(profile, [0, 0]),
    ),
}
(HERE / "models.pickle").write_bytes(pickle.dumps(things))

# These hold objects of scikit-learn's, which only its own version of the day is sure to open.
labels = np.where(y, "ill", "well")
plugins = [
    lfrac.PluginClassifier(metric=lfrac.metrics.tversky(0.3, 0.7), pos_label="ill").fit(X, labels),
    lfrac.PluginClassifier(metric="recall", pos_label="well", constraint=floor).fit(X, labels),
]
things = {
    "models": plugins,
    "decisions": [model.decision_function(X[:30]) for model in plugins],
    "scorers": [(scorer := lfrac.scorer("gmean"), scorer(models[0], X, y))],
}
(HERE / "plugins.pickle").write_bytes(pickle.dumps(things))

command = [sys.executable, "-m", "lfrac"]
for method in ("erm", "w-erm", "plug-in-20", "kar", "metric", "tuner"):
    flags = ["--splits", "2", "--method", method, "--metric", "prbep" if method == "kar" else "f_beta(2)"]
    report = subprocess.check_output([*command, "compare", "heart", *flags], text=True)
    (HERE / f"{method}.txt").write_text(report[report.index("# Python") :])
subprocess.check_call([*command, "reproduce", "prbep", "rare-positives", "--quick", "--out", HERE])
