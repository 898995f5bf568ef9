"""Which of the labels in a file are one class."""

import re
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import TRUTH, listing
from lfrac._messages import note

# Neither 0231 nor 1.10 counts as a number, since they may stand beside 231 and 1.1.
is_number = re.compile(r"(?!0\d|\d+\.[1-9]\d*0$)[+-]?\d+([.,]\d*)?(e[+-]?\d+)?").fullmatch


def label_key(label: object) -> str:
    """Return what all ways to write one label share: ' >50K.' and '>50k', or '+1' and '1,0'."""
    text = " ".join(str(label).replace("−", "-").split()).casefold()
    if is_number(text):
        return f"{float(text.replace(',', '.')) + 0.0:.17g}"
    return text.rstrip(".") or text


def same_labels(label: object, classes: list[Any]) -> list[Any]:
    """Return those of the classes that ``label`` may mean."""
    key, keys = label_key(label), list(map(label_key, classes))
    if key not in keys and {key, *keys} <= TRUTH.keys():
        return [known for known, other in zip(classes, keys, strict=True) if TRUTH[other] == TRUTH[key]]
    return [known for known, other in zip(classes, keys, strict=True) if other == key]


def parse_labels(column: pd.Series, known: list[Any]) -> Array:
    """Return the labels as numbers, booleans or text: one value for each class, and as ``known`` has it."""
    codes, written = pd.factorize(column)
    keys = written.map(label_key)
    plain = written.str.split().str.join(" ").str.rstrip(".")
    numbers = pd.to_numeric(keys, errors="coerce")
    if set(keys) <= {"true", "false"}:
        classes = pd.Index(keys == "true")
    elif set(keys) <= TRUTH.keys() and keys.nunique() > 2:
        classes = keys.map(TRUTH)
    else:  # the first form that tells the classes apart, and nothing more
        forms = [numbers, written, plain, keys] if np.isfinite(numbers).all() else [written, plain, keys]
        classes = next(form for form in forms if form.nunique() == keys.nunique())
    if classes.has_duplicates:
        note(f"read the labels {listing(written)} as {listing(classes.unique())}")
    if known:
        classes = pd.Index(
            [[*same_labels(text, known), label][0] for text, label in zip(written, classes, strict=True)]
        )
        if new := [label for label in classes.unique() if label not in known]:
            note(f"the labels {listing(new)} are none of the earlier ones, {listing(known)}", warns=True)
    return classes.to_numpy()[codes]
