"""The ensemble and a comparison's best estimator read tables and files alike."""

import io
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lfrac

N = 300


def customers():
    """Each of the first five columns has a say in the label."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"bill": rng.uniform(0, 5000, N).round(2), "tier": pd.Categorical(rng.integers(1, 4, N))}
    )
    X["zip"] = rng.choice(["0420", "420", "None"], N)
    X["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, N), "D")
    X["city"] = rng.choice(np.array(["Köln", "Orléans, FR", None]), N)
    votes = [X["bill"] > 2500, X["tier"] == 2, X["zip"] == "0420", X["day"] > "2024", X["city"].isna()]
    return X.assign(empty=np.nan, same="a"), np.where(np.sum(votes, axis=0) > 2, "gone", "here")


def ensemble(X, y):
    return lfrac.MetricEnsembleClassifier(cv=2, random_state=0).fit(X, y)


def comparison(X, y):
    return lfrac.compare(X, y, methods=["plugin"], cv=2).best_estimator_


FITS = [ensemble, comparison]
X, Y = customers()


@pytest.fixture(scope="module", params=FITS)
def model(request):
    return request.param(X, Y)


def test_every_column_that_holds_something_counts(model):
    assert (model.predict(X) == Y).mean() > 0.85
    for name, value in [("bill", 0), ("tier", 1), ("zip", "420"), ("day", "2023-01-01"), ("city", "Köln")]:
        assert (model.predict(X.assign(**{name: value})) == "gone").mean() < 0.8 * (Y == "gone").mean()


def offsets(days):
    return [day.tz_localize("UTC").tz_convert(timezone(timedelta(hours=i % 3))) for i, day in enumerate(days)]


TABLES = {
    "dates as text": X.assign(day=X["day"].dt.strftime("%Y-%m-%d")),
    "dates with a T": X.assign(day=X["day"].dt.strftime("%Y-%m-%dT%H:%M")),
    "dates with a month's name": X.assign(day=X["day"].dt.strftime("%d-%b-%Y")),
    "dates of mixed offsets": X.assign(day=offsets(X["day"])),
    "dates of pyarrow": X.assign(day=X["day"].dt.date.astype("date32[pyarrow]")),
    "numbers as text": X.assign(bill=X["bill"].map("{:,.2f}".format)),
    "a categorical of floats": X.assign(tier=X["tier"].astype(float).astype("category")),
    "polars": pl.from_pandas(X.astype({"tier": int})),
    "another order": X.iloc[:, ::-1],
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_in_other_types_gives_the_same_predictions(model, form):
    np.testing.assert_array_equal(model.decision_function(TABLES[form]), model.decision_function(X))


def test_what_cannot_be_read_is_named(model):
    with pytest.raises(ValueError, match="'bill'.*'free'"):
        model.predict(X.assign(bill="free"))
    with pytest.raises(ValueError, match="'day'.*'01/06/2023'"):
        model.predict(X.assign(day="01/06/2023"))


def as_workbook(table, **options):
    file = io.BytesIO()
    table.to_excel(file, index=False, **options)
    return file.getvalue()


TABLE = X.drop(columns="empty").assign(churn=Y)
FILES = {
    "workbook": lambda: as_workbook(TABLE),
    "workbook below empty rows": lambda: as_workbook(TABLE.iloc[:, ::-1], startrow=2, startcol=1),
    "CSV": lambda: TABLE.to_csv(index=False).encode(),
    "German CSV": lambda: TABLE.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
    "American TSV": lambda: TABLE.to_csv(sep="\t", date_format="%m/%d/%y", na_rep="NA").encode("utf-16"),
    "money and capitals": lambda: (
        TABLE.assign(bill=X["bill"].map("${:,.2f}".format), churn=np.char.upper(Y)).to_csv().encode()
    ),
    "Parquet": TABLE.to_parquet,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("first", ["workbook", "CSV"])
def test_variants_of_a_file_give_the_same_predictions(tmp_path, fit, first):
    (path := tmp_path / "rows").write_bytes(FILES[first]())
    table, y = lfrac.read_data(path, target="churn")
    model = fit(table, y)
    for form, content in FILES.items():
        path.write_bytes(content())
        later, labels = lfrac.read_data(path, like=model)
        np.testing.assert_array_equal(model.decision_function(later), model.decision_function(table), form)
        assert labels.tolist() == Y.tolist()


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("start", [1_700_000_000, 20_240_301])
def test_large_numbers_keep_their_precision_beside_text(fit, start):
    steps = np.random.default_rng(0).integers(0, 20, N)
    table = X[["zip"]].assign(when=start + steps)
    assert fit(table, steps >= 15).score(table, steps >= 15) > 0.95


@pytest.mark.parametrize("fit", FITS)
def test_the_numbers_of_sorted_rows_tell_a_model_nothing(fit):
    table = X[["bill"]].assign(n=np.arange(N))
    with pytest.warns(UserWarning, match="'n', which number the rows"):
        model = fit(table, np.arange(N) >= 200)
    assert (model.decision_function(table.assign(n=0)) == model.decision_function(table)).all()


@pytest.mark.parametrize("kind", [pd.DataFrame, np.asarray])
def test_a_comparison_is_not_flattered_by_the_numbers_of_sorted_rows(kind):
    table = kind(X[["bill"]].assign(n=np.arange(N)))
    result = lfrac.compare(table, np.arange(N) >= 200, "mcc", methods=["logistic", "tuner"], cv=2)
    assert result.table["mean"].max() < 0.3 and "number the rows" in repr(result)


def test_a_comparison_types_its_columns_once_for_all_splits():
    """One row alone shows that the codes are no numbers, and that the day comes first."""
    codes, days = np.arange(N) ** 2, [f"0{1 + i % 9}/05/2023" for i in range(N)]
    table = X[["bill", "empty"]].assign(code=["A1", *map(str, codes[1:])], day=["15/05/2023", *days[1:]])
    assert not lfrac.compare(table, Y, methods=["ensemble", "boosting"], cv=2).left_out


@pytest.mark.parametrize("form", [form for form in TABLES if form.startswith("dates")])
def test_time_takes_dates_in_any_type(form):
    results = [lfrac.compare(table, Y, methods=["logistic"], time="day") for table in (TABLES[form], X)]
    assert results[0].trials["value"].tolist() == results[1].trials["value"].tolist()


def test_a_best_estimator_reads_files_without_the_columns_that_are_no_features(tmp_path):
    model = lfrac.compare(X.assign(n=2), Y, methods=["plugin"], sample_weight="n", cv=2).best_estimator_
    TABLE.to_csv(path := tmp_path / "rows", index=False)
    assert (model.predict(lfrac.read_data(path, like=model)[0]) == model.predict(X.assign(n=1))).all()


def test_a_price_passes_the_encoder_even_if_it_is_constant():
    metric = lfrac.metrics.cost(fp=1, fn="amount")
    table = X.assign(amount=50.0)
    result = lfrac.compare(table, Y, metric, methods=["plugin", "ensemble"], cv=2)
    flagged = [
        (result.estimator("plugin").fit(table, Y).predict(t) == "gone").mean()
        for t in (table, X.assign(amount=0.02))
    ]
    assert result.table["mean"].min() > 0 and flagged[0] > flagged[1] + 0.2


def test_the_encoder_serves_any_estimator():
    model = make_pipeline(lfrac.TableEncoder(), LogisticRegression()).fit(X[["tier", "zip", "city"]], Y)
    assert model[0].get_feature_names_out().tolist()[:4] == ["tier_1", "tier_2", "tier_3", "zip_1"]
    assert model.score(X, Y) > 0.75
