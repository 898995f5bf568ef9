"""Printing for the benchmarks: Markdown, ready for the docs."""

import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table of text, with its index as the first column."""
    table = table.reset_index().fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n### {title}\n")
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), flush=True)


def target(what: str, goal: str, measured: str, met: bool) -> dict[str, str]:
    return {"what": what, "target": goal, "measured": measured, "met": "yes" if met else "**no**"}
