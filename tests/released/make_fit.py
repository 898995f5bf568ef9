"""Make the stored file of `lfrac fit`, and the rows that it scored. Run it once for each new format."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from lfrac._cli.main import main
from lfrac._cli.model_file import FORMAT

HERE = Path(__file__).parent
rng, n = np.random.default_rng(0), 160
bill, city = rng.gamma(4, 10, n).round(2), rng.choice(["Oslo", "Köln", "Lyon"], n)
is_angry = rng.random(n) < 0.3
table = pd.DataFrame(
    {
        "bill": np.where(rng.random(n) < 0.1, np.nan, bill),
        "city": city,
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        "note": [f"call {i} was {'bad' if angry else 'fine'} and long" for i, angry in enumerate(is_angry)],
        "churned": np.where(bill / 20 + (city == "Oslo") + is_angry + rng.normal(0, 0.5, n) > 3.3, "Yes", "No"),
    }
)
with tempfile.TemporaryDirectory() as folder:
    past, new, model = f"{folder}/past.csv", f"{folder}/next.tsv", str(HERE / f"fit-{FORMAT}.skops")
    table[:130].to_csv(past, index=False)
    table[130:].drop(columns="churned").to_csv(new, index=False, sep="\t")
    assert not main(["fit", past, "--target", "churned", "--constraint", "recall>=0.5", "--out", model])
    assert not main(["predict", model, new, "--out", str(HERE / f"fit-{FORMAT}-scored.tsv")])
