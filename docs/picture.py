"""Draw the README's picture: python docs/picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

import lfrac

X, y = lfrac.load_dataset("phoneme")
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
models = {
    "logistic regression, tuned threshold": lfrac.PluginClassifier(),
    "MetricClassifier": lfrac.MetricClassifier(),
}
figure, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
for model in models.values():
    lfrac.plots.precision_recall(y_test, model.fit(X, y).decision_function(X_test), "f1", threshold=0, ax=ax)
marks, values = ax.get_legend_handles_labels()
ax.legend(
    marks,
    [f"{name}:{value}" for name, value in zip(models, values, strict=True)],
    loc="lower left",
    framealpha=1,
)
ax.set(title="phoneme, test rows; grey lines are contours of F1", xlim=(0.3, 1), ylim=(0.3, 0.75))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
