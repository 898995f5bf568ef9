"""Fodors-Zagats: every pair of a restaurant from each guide, and how alike the two entries are."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

SIMILARITIES = [
    ("name", "word"),
    ("name", "trigram"),
    ("addr", "word"),
    ("addr", "trigram"),
    ("city", "trigram"),
    ("type", "trigram"),
]


def read_pairs(fodors: Path, zagats: Path, matches: Path) -> pd.DataFrame:
    """One row a pair: the columns ``fodors_*`` and ``zagats_*``, and ``label``, 1 for the same restaurant."""
    left = pd.read_csv(fodors, keep_default_na=False).add_prefix("fodors_")
    right = pd.read_csv(zagats, keep_default_na=False).add_prefix("zagats_")
    pairs = left.merge(right, how="cross").merge(pd.read_csv(matches).assign(label=1), how="left")
    return pairs.fillna({"label": 0}).astype({"label": int})


def similarities(pairs: pd.DataFrame) -> pd.DataFrame:
    """The Jaccard indices in ``SIMILARITIES``, then whether the phone numbers have the same digits."""
    columns = {
        f"{field}_{unit}": _jaccard(pairs[f"fodors_{field}"], pairs[f"zagats_{field}"], unit)
        for field, unit in SIMILARITIES
    }
    left, right = (
        pairs[f"{guide}_phone"].str.replace(r"\D", "", regex=True) for guide in ("fodors", "zagats")
    )
    return pd.DataFrame(columns | {"same_phone": (left == right).to_numpy()})


def _jaccard(left: pd.Series, right: pd.Series, unit: str) -> np.ndarray:
    """|A ∩ B| / |A ∪ B| of each row's two sets of words or trigrams, computed once per distinct pair."""
    codes, texts = pd.factorize(pd.concat([left, right]))
    split = {"token_pattern": r"\w+"} if unit == "word" else {"analyzer": "char_wb", "ngram_range": (3, 3)}
    sets = CountVectorizer(binary=True, **split).fit_transform(texts)
    common = (sets @ sets.T).toarray()
    a, b = np.split(codes, 2)
    return common[a, b] / np.maximum(common[a, a] + common[b, b] - common[a, b], 1)
