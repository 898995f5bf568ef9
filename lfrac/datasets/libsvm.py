"""LIBSVM's text as a sparse matrix."""

import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from lfrac._arrays import Array, Matrix
from lfrac._messages import note
from lfrac.datasets.unpacking import BLOCK, check_size

LABEL = rb"(?:[-+.\deE]+|\d+(?:,\d+)+)"
# No possessive quantifier: early releases of Python 3.11 match them wrongly.
START = re.compile(rb"(?:%b[ \t]*\n\s*)*(?:%b[ \t]+(?:qid|\d+):|\d+:[-+.\deE]+ \d+:)" % (LABEL, LABEL))
NOT_ONE_LABEL = re.compile(rb"^[ \t]*\d+[,:]", re.MULTILINE)
QUERY = re.compile(rb"^[^#:\n]*qid:(-?\d+)", re.MULTILINE)


def is_libsvm(data: bytes) -> bool:
    return bool(START.match(re.sub(rb"#.*", b"", data[:BLOCK]).strip()))


def read_libsvm(
    texts: list[bytes], n_features: int | None, zero_based: bool | None, like: Any
) -> tuple[Matrix, Array | None]:
    """Return the rows of all the files, which share their number of features and their first index.

    What else they hold, or ``like=X`` must know, becomes the attributes qid, labels and zero_based of X.
    """
    if like is not None:
        n_features = like.n_features_in_ if hasattr(like, "fit") else like.shape[1]
        zero_based = getattr(like, "zero_based", None) if zero_based is None else zero_based
    text = b"\n".join(one.rstrip() for one in texts)
    is_multiple = hasattr(like, "labels") or bool(NOT_ONE_LABEL.search(text))
    X, labels = _parse(text, is_multiple)
    check_size(features=max(width := X.shape[1], n_features or 0))
    has_zero = bool((X.indices == 0).any())
    if has_zero and zero_based is False:
        raise ValueError("it has the index 0, but zero_based= is false")
    if like is not None and zero_based is None and not has_zero and width - 1 != n_features:
        note("took 1 as the first index; zero_based= settles it", warns=True)
    X = X if has_zero or zero_based else X[:, 1:]
    if n_features is not None and n_features < X.shape[1]:
        raise ValueError(f"it has {X.shape[1]} features, but n_features= is {n_features}")
    X.resize(X.shape[0], n_features or X.shape[1])
    X.zero_based = has_zero or bool(zero_based)
    if queries := b"qid:" in text and list(map(int, QUERY.findall(text))):
        if len(queries) != X.shape[0]:
            raise ValueError(f"only {len(queries):,} of its {X.shape[0]:,} rows have a qid")
        X.qid = np.array(queries)
        note("the rows' queries are kept as X.qid, to pass as qid=", warns=True, topic="qid")
    if not is_multiple:
        return X, labels if (labels % 1).any() else labels.astype(int)
    found = set().union(*labels)
    X.labels = list(getattr(like, "labels", sorted(found)))
    if new := found - set(X.labels):
        raise ValueError(f"it has the label {min(new):g}, which the first file has not; read them as a list")
    check_size(cells=len(labels) * len(X.labels))
    return X, MultiLabelBinarizer(classes=X.labels).fit_transform(labels) if found else None


def _parse(text: bytes, is_multiple: bool, line: int = 1) -> tuple[Matrix, Any]:
    from sklearn.datasets import load_svmlight_file  # slow to import, and tables do without it

    with suppress(ValueError, OverflowError):
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=is_multiple)
        if np.isfinite(X.data).all() and (is_multiple or np.isfinite(y).all()):
            return X, y
    lines = text.splitlines(keepends=True)
    if half := len(lines) // 2:  # one of the halves fails too, and so on down to the line at fault
        _parse(b"".join(lines[:half]), is_multiple, line)
        _parse(b"".join(lines[half:]), is_multiple, line + half)
    problem = f"is not 'label index:number ...' with rising indices: {text[:60].decode()!r}"
    raise ValueError(f"line {line}, counting through all files, {problem}")
