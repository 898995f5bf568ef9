"""Time and peak memory of `lfrac.read_data` against `pandas.read_csv`, on clean CSV files.

    python benchmarks/reading.py [--repeats N]

Each reading runs in a process of its own, after its imports. The time is the best of the repeats, and the
memory is what the reading adds to the process's peak. It needs Linux or macOS, and 400 MB in the
temporary folder.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

FILES = [  # rows, columns, decimals
    (100_000, 20, 4),
    (1_000_000, 20, 4),
    (1_000_000, 20, 17),
    (1_000_000, 20, 0),
    (100, 10_000, 4),
]
READERS = {"pandas": ("pandas.read_csv", ""), "lfrac": ("lfrac.read_data", "target='y'")}
WRITE = """
import numpy, pandas, pyarrow, pyarrow.csv
rng = numpy.random.default_rng(0)
frame = pandas.DataFrame(rng.normal(size=({rows}, {columns})).round({decimals}) + 0.0).add_prefix("x")
pyarrow.csv.write_csv(pyarrow.table(frame.assign(y=rng.integers(0, 2, {rows}))), {path!r})
"""
READ = """
import resource, sys, time, pandas, lfrac
read = {function}
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
start = time.perf_counter()
read({path!r}, {options})
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def python(code: str) -> list[float]:
    return [float(word) for word in subprocess.check_output([sys.executable, "-c", code]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        for rows, columns, decimals in FILES:
            python(WRITE.format(rows=rows, columns=columns, decimals=decimals, path=path))
            row = table[f"{rows:,} × {columns:,}, {decimals} decimals"] = {}
            for name, (function, options) in READERS.items():
                runs = [
                    python(READ.format(function=function, path=path, options=options)) for _ in range(repeats)
                ]
                row[f"{name} s"], row[f"{name} MiB"] = min(runs)
            row["time ratio"] = row["lfrac s"] / row["pandas s"]
            row["memory ratio"] = row["lfrac MiB"] / row["pandas MiB"]
    print(pd.DataFrame(table).T.to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
