"""Run with release 0.3, this stores the features of a table that later releases would encode otherwise."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import lfrac
from lfrac.schema import Schema
from lfrac.schema.views import Views

assert lfrac.__version__ == "0.3.0"
rng = np.random.default_rng(0)
WORDS = ["质量很差", "非常满意", "किताब", "कातिब", "ขอคืนสินค้า", "환불해", "👍", "a_b", "Crème"]
cells = {
    "short": [" ".join(rng.choice(WORDS, 4)) for _ in range(60)],
    "long": ["\t ".join(rng.choice(WORDS, 45)) for _ in range(60)],
    "tiny": (1e-20 * rng.normal(size=60)).tolist(),
    "far": (1e9 + rng.normal(size=60)).tolist(),
    "offsets": [f"2024-03-{1 + i % 28:02}T{i % 24:02}:30+0{1 + i % 2}:00" for i in range(60)],
    "day": [f"{13 + i % 15}-0{1 + i % 9}-24" for i in range(60)],
}
table = pd.DataFrame(cells)
views = Views.of(Schema.of(table), table)
encoded = views(table[:10])
saved = {"cells": cells, "views": views, "dense": encoded.dense.matrix, "linear": encoded.linear.matrix.toarray()}
(Path(__file__).parent / "views-of-0.3.pickle.xz").write_bytes(lzma.compress(pickle.dumps(saved)))
