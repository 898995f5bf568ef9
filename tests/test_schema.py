import io
import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io

from lfrac.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def frame(values):
    return pl.DataFrame({"x": values}) if isinstance(values, pl.Series) else pd.DataFrame({"x": values})


def read(trained, later):
    """The later values, which must read the same one at a time as together."""
    schema, table = Schema.of(frame(trained)), frame(later)
    (together,) = schema.conform(table)
    np.testing.assert_equal(
        [schema.conform(table[i : i + 1])[0][0] for i in range(len(table))], list(together)
    )
    return together.tolist()


def objects(*cells):
    return pd.Series(cells, dtype=object)


def arrow(cells, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(cells, kind))


NUMBERS = [
    [2450.25, None, -3.0],
    np.array([2450.25, np.nan, -3], np.float32),
    pd.array([2450.25, None, -3], "Float64"),
    pd.arrays.SparseArray([2450.25, np.nan, -3]),
    arrow([2450.25, None, -3]),
    arrow([Decimal("2450.25"), None, Decimal(-3)]),
    pl.Series([2450.25, None, -3.0]),
    pl.Series([Decimal("2450.25"), None, Decimal(-3)]),
    pl.Series(["2450.25", None, "-3"]),
    objects(Decimal("2450.25"), pd.NA, "-3"),
    objects(b"2450.25", None, np.int8(-3)),
    ["2,450.25", "", "−3"],
    [" $2\u00a0450.25 ", "NA", "(3)"],
    pd.array(["2.45025e3", "-", "-300%"], "string"),
]


@pytest.mark.parametrize("trained", NUMBERS, ids=range(len(NUMBERS)))
def test_a_number_reads_the_same_in_any_type(trained):
    for later in [*NUMBERS, pd.Categorical([2450.25, None, -3])]:
        np.testing.assert_equal(read(trained, later), [2450.25, np.nan, -3])


def test_truths_are_numbers():
    forms = [pd.array([True, False, None]), arrow([True, False, None]), pl.Series([True, False, None])]
    forms += [["TRUE", "false", None], pd.array([1, 0, None]), pl.Series([1, 0, None])]
    for trained in forms:
        for later in [*forms, ["Yes", "no", ""]]:
            np.testing.assert_equal(read(trained, later), [1, 0, np.nan])


def test_the_training_column_settles_the_decimal_mark():
    assert read(["0,5", "1,250"], objects("1,250", "2.500", 2.5)) == [1.25, 2500, 2.5]
    assert read(["0.5", "1,250"], ["1,250", "2.500"]) == read([3, 4], ["1,250", "2.500"]) == [1250, 2.5]
    assert Schema.of(frame(["1,250", "3"])).notes[0].warns


STAMPS = pd.Series(pd.to_datetime(["2023-05-09 00:00", None, "2024-09-22 15:30"]))
DATES = [
    STAMPS,
    STAMPS.astype("M8[s]"),
    STAMPS.dt.tz_localize("UTC"),
    STAMPS.dt.to_period("min"),
    pd.Categorical(STAMPS),
    arrow(STAMPS),
    pl.Series(STAMPS),
    objects(date(2023, 5, 9), pd.NaT, datetime(2024, 9, 22, 17, 30, tzinfo=timezone(timedelta(hours=2)))),
    objects(np.datetime64("2023-05-09"), None, datetime(2024, 9, 22, 15, 30, tzinfo=UTC)),
    ["2023-05-09 00:00:00", None, "2024-09-22 15:30:00.000"],
    ["2023-05-09", "NaT", "2024-09-22T15:30"],
    ["2023-05-09T02:00:00+02:00", "", "2024-09-22 15:30:00 UTC"],
    ["9 May 2023 12 AM", None, "Sun Sep 22 17:30:00 +0200 2024"],
    ["2023/5/9", None, "22/09/2024 15:30"],
    ["09-May-2023", None, "22-SEP-24 3:30 PM"],
    ["May 9th, 2023 12:00 am", None, "Sun, 22 September 2024 10:30:00 -0500"],
]


@pytest.mark.parametrize("trained", DATES, ids=range(len(DATES)))
def test_a_date_reads_the_same_in_any_type(trained):
    zoned = STAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for later in [*DATES, zoned, pl.Series(zoned), arrow(zoned)]:
        np.testing.assert_equal(read(trained, later), [1683590400, np.nan, 1727019000])


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m-%d-%y %I:%M:%S %p", "%A, %B %d, %Y %H:%M:%S"])
def test_random_dates_come_back_exactly(form):
    seconds = np.random.default_rng(0).integers(0, 2**31, 100)
    texts = pd.to_datetime(seconds, unit="s").strftime(form)
    assert read(texts, texts) == seconds.tolist()


def test_days_without_a_time():
    days = [date(1970, 1, 1), date(1970, 2, 1)]
    forms = [
        arrow(days, pa.date32()),
        pl.Series(days),
        ["1970-01", "Feb 1970"],
        pd.PeriodIndex(days, freq="M"),
    ]
    for trained in forms:
        for later in [*forms, [19700101, 19700201]]:
            assert read(trained, later) == [0, 31 * 86400]


@pytest.mark.parametrize("kind", [pd.Series, arrow, pl.Series])
def test_a_date_without_a_zone_is_in_that_of_the_training_column(kind):
    trained = kind(STAMPS.dt.tz_localize("Asia/Tokyo"))
    for later in (trained, STAMPS, STAMPS.astype(str)):
        np.testing.assert_equal(read(trained, later), np.array([1683590400, np.nan, 1727019000]) - 9 * 3600)


def test_a_column_has_one_order_of_day_and_month():
    assert read(["15/01/1970", "01/01/1970"], ["01/02/1970"]) == [31 * 86400]
    assert read(["01/15/1970", "01/01/1970"], ["01/02/1970"]) == [86400]
    with pytest.raises(ValueError, match="'x', '01/06/2023' may begin with day or month"):
        Schema.of(frame(["01/01/2023", "01/06/2023"]))


def test_durations_are_seconds():
    spans = pd.Series(pd.to_timedelta(["1 day 01:00:00", None, "-90s"]))
    forms = [spans, spans.astype(str), arrow(spans), pl.Series(spans), ["25:00", None, "-1 day, 23:58:30"]]
    for trained in forms:
        for later in forms:
            np.testing.assert_equal(read(trained, later), [90000, np.nan, -90])
    assert read([time(8), time(9)], ["08:30", "00:00:01"]) == [30600, 1]


@pytest.mark.parametrize(
    "trained, cell",
    [
        ([0.5, 2], "free"),
        ([0.5, 2], "1,250"),
        ([0.5, 2], "2,5"),
        ([0.5, 2], np.inf),
        ([0.5, 2], pd.Timestamp("2024-01-01 08:00")),
        (["0,5", "2"], "2.5"),
        (STAMPS, "01/06/2023"),
        (STAMPS, "2023-02-30"),
        (STAMPS, 45000),
        (["15/06/2023", "16/06/2023"], "06/15/2023"),
        (pd.to_timedelta([1, 2], "h"), 3),
    ],
)
def test_what_cannot_be_read_is_an_error_that_names_the_column_and_the_value(trained, cell):
    with pytest.raises(ValueError, match=f"column 'x' holds .*, but has '{cell}' at position 1"):
        Schema.of(frame(trained)).conform(frame([None, cell]))


def test_a_list_is_no_value():
    with pytest.raises(TypeError, match="'x' must hold single values"):
        Schema.of(frame([[1], [2]]))
    with pytest.raises(TypeError, match="'x' must hold single values"):
        read(["a", "b"], [["a"]])


@pytest.mark.parametrize(
    "trained, later, expected",
    [
        (pd.Categorical([1, 2]), pd.Categorical([1.0, None, 3.0]), ["1", None, "3"]),
        (
            pd.Categorical([1.0, 2.5]),
            objects(1, "1.0", "01", "2.50", Decimal("2.5")),
            ["1"] * 3 + ["2.5"] * 2,
        ),
        (pd.Categorical([0.1, 0.2]), np.array([0.1], np.float32), ["0.1"]),
        (["0420", "420"], objects("0420", "420", 420, 420.0, "420.0"), ["0420"] + ["420"] * 4),
        (["0420", "0007"], objects(420, "420"), ["0420", "420"]),
        (["1.1", "beta"], ["1.10"], ["1.10"]),
        (["None", "NA", None], ["None", "NA", None, "nan", " "], ["None", "NA", None, None, None]),
        (["M", "F"], ["M", "F", "N", None], ["M", "F", "N", None]),
        (["yes", "no"], objects(True, 0, "TRUE", "No"), ["yes", "no", "yes", "no"]),
        (["New York", "Köln"], [" new  york", "Ko\u0308ln"], ["New York", "Köln"]),
        (["ab", "AB"], ["ab", "AB", "Ab"], ["ab", "AB", "Ab"]),
        ([2**60, 2**60 + 1], pd.array([2**60 + 1, None]), [str(2**60 + 1), None]),
        (pl.Series([2**60, 2**60 + 1, None]), [str(2**60), str(2**60 + 2)], [str(2**60), str(2**60 + 2)]),
        (pl.Series(["1", "2"], dtype=pl.Categorical), [2], ["2"]),
        (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]"], ["(0, 5]"]),
    ],
)
def test_categories_keep_values_apart_and_join_spellings(trained, later, expected):
    assert read(trained, later) == expected


def test_the_kinds_of_a_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.normal(size=100), "empty": None, "same": "a", "flag": [1, None] * 50})
    table["zip"] = rng.choice(["10115", "80331"], 100)
    table["count"] = rng.integers(1000, size=100).astype(str)
    table["remark"] = [f"remark number {i}" for i in range(100)]
    table["version"] = ["1.2.10", "2.1.11"] * 50
    table["nearly"] = [*map(str, table["price"][1:]), "unknown"]
    schema = Schema.of(table)
    kinds = "number ignored ignored number category number text category number"
    assert [column.kind for column in schema.columns] == kinds.split()
    told = {note.columns: note.warns for note in schema.notes}
    assert told == {("zip",): False, ("nearly",): True, ("empty", "same"): False}
    assert schema.conform(table.drop(columns="same"))[1:3] == [None, None]
    assert Schema.of(table[["price", "zip"]].to_numpy(str)).columns[1].kind == "number"


def test_dates_in_an_unknown_spelling_draw_a_warning():
    (note,) = Schema.of(frame(pd.date_range("2024", periods=50).strftime("%Y-%m-%d 10:00 CET"))).notes
    assert note.warns and "such as '2024-01-01 10:00 CET'" in note.text


def test_large_numbers_keep_their_digits():
    assert read([1727019000, 1727019001], ["1727019001"]) == [1727019001]


def test_columns_are_matched_by_name():
    table = pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 8]], columns=["a", "a", 7, ("b", "c")])
    schema = Schema.of(table)
    shuffled = table.iloc[:, [3, 0, 2, 1]].rename(columns=str).assign(more=0)
    for later in (shuffled, table.to_numpy(), table.to_numpy(str), table.to_numpy().tolist()):
        np.testing.assert_equal(np.transpose(schema.conform(later)), table.to_numpy())
    with pytest.raises(ValueError, match="lacks the columns 7"):
        schema.conform(table.iloc[:, [0, 1, 3]])
    with pytest.raises(ValueError, match="X has 3 features"):
        schema.conform(np.ones((1, 3)))


def test_a_column_of_nearly_all_unseen_values_draws_a_warning():
    schema = Schema.of(frame(["Oslo", "Lyon"] * 10))
    with pytest.warns(UserWarning, match="column 'x' were not seen in training.*; it has 'OSL'"):
        schema.conform(frame(["OSL"] * 20 + ["Lyon"]))
    schema.conform(frame(["Rome"]))
    schema.conform(frame(["Rome", "Oslo"] * 20))
    Schema.of(frame(list("abcdefgh"))).conform(frame(list("ijklmnopqrstu")))


ROWS = np.arange(200)
SOME = np.random.default_rng(0).permutation(200)[:120]


@pytest.mark.parametrize(
    "name, values, y, is_left_out",
    [
        ("n", ROWS, None, True),
        ("n", 5000.0 - 10 * ROWS, None, True),
        ("n", [f"C-{i:04}" for i in ROWS], None, True),
        ("n", SOME, SOME >= 150, True),
        ("order_id", SOME, None, True),
        ("order_id", ROWS**2, None, True),
        ("price_index", SOME**2, None, False),
        ("rank", SOME, SOME % 2, False),
        ("n", np.sort(np.random.default_rng(0).choice(10**6, 200, replace=False)), ROWS >= 150, False),
        ("n", ROWS // 2, ROWS >= 150, False),
        ("n", ROWS / 7, ROWS >= 150, False),
        ("seconds", 1_700_000_000 + ROWS, ROWS >= 150, False),
    ],
)
def test_a_column_that_numbers_the_rows_is_left_out(name, values, y, is_left_out):
    schema = Schema.of(pd.DataFrame({name: values, "x": np.sin(np.arange(len(values)))}), y)
    assert (schema.columns[0].kind == "ignored") == is_left_out
    assert [(note.columns, note.warns) for note in schema.notes] == [((name,), True)] * is_left_out


def test_a_schema_is_plain_data():
    table = pd.DataFrame({"day": STAMPS.dt.tz_localize("Asia/Tokyo"), "city": ["a", "b", None], "n": 1})
    schema = Schema.of(table)
    expected = schema.conform(table.replace("a", "A"))

    class OwnOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith("lfrac.")
            return super().find_class(module, name)

    saved = skops.io.dumps(schema)
    trusted = skops.io.get_untrusted_types(data=saved)
    for loaded in (OwnOnly(io.BytesIO(pickle.dumps(schema))).load(), skops.io.loads(saved, trusted)):
        assert loaded == schema and "categories" not in vars(loaded.columns[1])
        np.testing.assert_equal(loaded.conform(table), expected)
