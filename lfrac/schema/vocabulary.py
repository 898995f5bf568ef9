"""The terms of a column, and how often each row holds them."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from lfrac._arrays import Array

MOST_TERMS = 2**15

# Python's \w leaves out the marks with which Indic scripts, Thai, Arabic and Hebrew write their vowels.
MARKS = (
    r"\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed\u0711-\u07f3"
    r"\u0900-\u0963\u0970-\u0dff\u0f40-\u0fbc\u200c\u200d"
)
# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean, whose words no space parts from their endings.
UNSPACED = (
    r"\u0e01-\u0edf\u1000-\u109f\u1780-\u17d3\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
LEADING_VOWELS = r"\u0e40-\u0e44\u0ec0-\u0ec4"
TRAILING_MARKS = r"\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ecd\u102b-\u103e\u17b6-\u17d3"
EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"
# In those scripts each character, with its vowels, counts as a word. Pairs of words then do the rest.
WORD = rf"[{LEADING_VOWELS}]?[{UNSPACED}{EMOJI}][{TRAILING_MARKS}]*|(?:[^\W{UNSPACED}]+|[{MARKS}])+"


@dataclass(eq=False)
class Vocabulary:
    """A *document* is a list of terms."""

    terms: str  # the commonest first, as JSON: one string is far quicker to save than a list
    shares: Array  # of the documents that hold each

    @classmethod
    def of(cls, documents: Iterable[Iterable[str]], least: int = 1) -> Self:
        """Learn the terms that stand in at ``least`` so many documents."""
        counts: Counter[str] = Counter()
        total = 0
        for document in documents:
            counts.update(set(document))
            total += 1
        alphabetical = sorted(term for term, count in counts.items() if count >= least)
        terms = sorted(alphabetical, key=counts.__getitem__, reverse=True)[:MOST_TERMS]
        return cls(json.dumps(terms), np.array([counts[term] / total for term in terms], np.float32))

    def __getstate__(self) -> dict[str, Any]:
        return {"terms": self.terms, "shares": self.shares}

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {term: rank for rank, term in enumerate(json.loads(self.terms))}

    def tf_idf(self, documents: Iterable[list[str]]) -> sparse.csr_array:
        """Return logarithmic counts, times the terms' rarity, in rows of length one."""
        ranks, starts = array("i"), array("i", [0])
        for document in documents:
            ranks.extend([rank for rank in map(self.ranks.get, document) if rank is not None])
            starts.append(len(ranks))
        entries = np.ones(len(ranks), np.float32), np.array(ranks), np.array(starts)
        matrix = sparse.csr_array(entries, (len(starts) - 1, len(self.shares)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * (1 - np.log(self.shares[matrix.indices]))
        # scikit-learn's `normalize` would add a quarter to the time in which one row is predicted.
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2))[rows]
        return matrix
