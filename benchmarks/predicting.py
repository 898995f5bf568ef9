"""The time and the peak memory of `lfrac predict`, on 100,000 rows and on a million.

python benchmarks/predicting.py

The table has eight columns of numbers, an id, two categories and a date. The model is the default ensemble,
fitted on 5,000 rows. Each run is a process of its own, and the run on 1,000 rows shows what starting costs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

SIZES = [1000, 100_000, 1_000_000]
BLOCK = 1000  # The file is written in blocks, since a child's peak memory starts from its parent's.


def customers(n: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 8)).round(3)).add_prefix("x")
    table["id"] = seed * n + np.arange(n)
    table["city"] = rng.choice(["Oslo", "Köln", "Lyon", "Porto"], n)
    table["plan"] = rng.choice(list("ABCDEFGH"), n)
    table["since"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, n)
    risk = table["x0"] * table["x1"] + table["x2"] + (table["city"] == "Oslo") + rng.normal(size=n)
    return table.assign(churned=np.where(risk > 1.8, "yes", "no"))


def measure(*flags: str | Path) -> dict[str, float]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lfrac", *flags], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"lfrac {flags[0]} failed")
    return {
        "seconds": time.perf_counter() - start,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "peak MB": usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        past, new, model, scored = (Path(name, file) for file in ("past.csv", "new.csv", "model", "out.csv"))
        customers(5000, 0).to_csv(past, index=False)
        measure("fit", past, "--target", "churned", "--drop", "id", "--out", model)
        runs, n_blocks = {}, 0
        for size in SIZES:
            while n_blocks * BLOCK < size:
                n_blocks += 1
                rows = customers(BLOCK, n_blocks).drop(columns="churned")
                rows.to_csv(new, index=False, mode="a", header=n_blocks == 1)
            runs[size] = measure("predict", model, new, "--out", scored)
    table = pd.DataFrame(runs).T.rename_axis("rows")
    start, small, large = table.to_numpy()
    table.loc["ratio"] = large / small
    table.loc["ratio, less the start"] = (large - start) / (small - start)
    print(table.round(1))


if __name__ == "__main__":
    main()
