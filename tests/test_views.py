"""A table as numbers."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from lfrac.schema import Schema
from lfrac.schema.views import Views
from lfrac.schema.vocabulary import Vocabulary

pytestmark = pytest.mark.filterwarnings("error")


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    words = ["late", "parcel", "refund", "thanks", "broken", "quick", "help", "order"]
    return pd.DataFrame(
        {
            "note": [" ".join(rng.choice(words, 5)) for _ in range(n)],
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "same": 1.0,
            "shop": rng.choice([f"shop{k}" for k in range(25)], n),
            "day": pd.Timestamp("1965") + pd.to_timedelta(rng.integers(10**9, size=n), "s"),
            "bill": rng.random(n),
        }
    )


def learnt(X, rows=None):
    return Views.of(Schema.of(X), X, rows)


def matrices(encoded):
    return sparse.csr_array(encoded.linear.matrix).toarray(), encoded.dense.matrix


def test_tf_idf_is_scikit_learns():
    texts = table()["note"]
    vocabulary = Vocabulary.of(map(str.split, texts))
    ours = vocabulary.tf_idf(map(str.split, texts)).toarray()
    theirs = TfidfVectorizer(sublinear_tf=True, smooth_idf=False).fit_transform(texts).toarray()
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=1e-5)


def test_the_parts_of_dates_are_those_of_the_calendar():
    X = table()[["day"]]
    day = X["day"].dt
    seconds = (X["day"] - pd.Timestamp(0)).dt.total_seconds()
    parts = [
        seconds,
        day.month - 1,
        day.day - 1,
        day.day_of_week,
        3600 * day.hour + 60 * day.minute + day.second,
    ]
    np.testing.assert_array_equal(learnt(X)(X).dense.matrix, np.transpose(parts))


def test_a_change_in_one_column_moves_only_the_features_that_come_from_it():
    X, other = table(), table(seed=1)
    views = learnt(X)
    for place, name in enumerate(X):
        encoded = views(X.assign(**{name: other[name]}))
        pairs = zip(matrices(views(X)), matrices(encoded), [encoded.linear, encoded.dense], strict=True)
        for before, after, view in pairs:
            moved = ~np.isclose(before, after, equal_nan=True).all(axis=0)
            assert set(view.sources[moved]) == (set() if name == "same" else {place})


def test_copies_order_and_rows_left_out_tell_the_views_nothing():
    X = table()
    padded = pd.concat([X[::-1], X[:30], X[:30], table(seed=1)])
    same = matrices(learnt(padded, np.arange(180))(X))
    for ours, theirs in zip(matrices(learnt(X)(X)), same, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_row_is_read_alike_alone_and_after_saving():
    X = table()
    views = learnt(X)
    together = matrices(views(X))
    alone = matrices(pickle.loads(pickle.dumps(views))(X[7:8]))
    for many, one in zip(together, alone, strict=True):
        np.testing.assert_array_equal(many[7:8], one)


def test_a_gap_where_training_had_none_is_the_median_and_the_linear_view_has_no_gaps():
    X = table(121)[["size", "bill", "day", "shop", "note"]]
    encoded = learnt(X)(pd.DataFrame(None, range(2), X.columns))
    assert np.isfinite(encoded.linear.matrix.data).all()
    assert np.isnan(encoded.dense.matrix[0, 0]) and encoded.dense.matrix[0, 1] == X["bill"].median()


def test_the_linear_view_does_not_depend_on_units():
    X = np.random.default_rng(0).normal(size=(50, 3))
    rescaled = (X + 5) * [1e-200, 1, 1e200]
    assert learnt(rescaled)(rescaled).linear.matrix == pytest.approx(learnt(X)(X).linear.matrix, abs=1e-6)


def test_text_in_which_no_word_comes_twice():
    X = pd.DataFrame({"note": [f"a{k * k} b{k * k} c{k * k}" for k in range(60)]})
    assert len(np.unique(learnt(X)(X).linear.matrix.toarray(), axis=0)) == 60


def test_views_of_release_0_3_give_the_features_that_they_gave():
    """`released/make_views_0_3.py` made the file."""
    file = Path(__file__).parent / "released" / "views-of-0.3.pickle.xz"
    saved = pickle.loads(lzma.decompress(file.read_bytes()))
    for views in (saved["views"], pickle.loads(pickle.dumps(saved["views"]))):
        linear, dense = matrices(views(pd.DataFrame(saved["cells"])[:10]))
        np.testing.assert_allclose(linear, saved["linear"], atol=1e-6)
        np.testing.assert_allclose(dense[:, 12:], saved["dense"][:, 12:], atol=1e-6)
        np.testing.assert_array_equal(dense[:, :12], saved["dense"][:, :12])  # the numbers and the dates
