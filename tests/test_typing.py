"""Columns as people really have them: in any script, with odd cells, in any zone, and in a broken feed."""

import io
import warnings
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from dateutil.tz import gettz
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy import sparse

import lfrac
from lfrac.datasets.reading import read_cells
from lfrac.schema import Schema
from lfrac.schema.tables import as_numbers
from lfrac.schema.views import Views

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 400


def column_of(values):
    """The typed column, its values, and the warnings about it."""
    table = pd.DataFrame({"x": values, "other": np.sin(np.arange(len(values)))})
    schema = Schema.of(table)
    return schema.columns[0], schema.conform(table)[0], [note.text for note in schema.notes if note.warns]


def dense(trained, later=None):
    return Views.of(Schema.of(trained), trained)(trained if later is None else later).dense.matrix


def ensemble(X, y):
    return lfrac.MetricEnsembleClassifier(cv=2).fit(X, y)


@pytest.fixture
def save(tmp_path):
    def write(content):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return write


# For each script: what parts sentences, two complaints, and eight sentences that say nothing of quality.
SENTENCES = {
    "Chinese": ""
    "|质量太差了，用了两天就坏了。|我要求退货。|昨天下午收到了包裹。"
    "|这是给我妈妈买的。|颜色是蓝色的。|快递员打了电话。"
    "|我住在上海。|盒子里有说明书。|这是第二次购买。"
    "|周末我会试一试。",
    "Japanese": ""
    "|二日で壊れてしまいました。|返品したいです。|昨日の午後に届きました。"
    "|母のために買いました。|色は青です。|配達員から電話がありました。"
    "|大阪に住んでいます。|箱に説明書が入っています。|二回目の購入です。"
    "|週末に使ってみます。",
    "Thai": ""
    "|ใช้ได้สองวันก็พังแล้ว|ขอคืนสินค้า|ได้รับพัสดุเมื่อวานตอนบ่าย"
    "|ซื้อให้แม่|สินค้าเป็นสีฟ้า|คนส่งของโทรมา"
    "|ฉันอยู่ที่เชียงใหม่|ในกล่องมีคู่มือ|ซื้อเป็นครั้งที่สอง"
    "|จะลองใช้วันหยุดนี้",
    "Korean": " "
    "|이틀 만에 고장났어요.|환불해 주세요.|어제 오후에 받았습니다."
    "|어머니께 드리려고 샀어요.|색상은 파란색입니다.|기사님이 전화하셨어요."
    "|부산에 살고 있습니다.|상자에 설명서가 있어요.|두 번째 구매입니다."
    "|주말에 써 볼게요.",
    "Hindi": " "
    "|दो दिन में ही टूट गया।|मुझे पैसे वापस चाहिए।|पार्सल कल दोपहर मिला।"
    "|यह माँ के लिए खरीदा है।|इसका रंग नीला है।|डाकिये ने फ़ोन किया था।"
    "|मैं दिल्ली में रहता हूँ।|डिब्बे में किताब है।|दूसरी बार खरीदा है।"
    "|रविवार को आज़माऊँगा।",
    "Arabic": " "
    "|تعطل بعد يومين فقط.|أريد استرجاع نقودي.|وصل الطرد مساء أمس."
    "|اشتريته لأمي.|لونه أزرق.|اتصل بي السائق."
    "|أسكن في القاهرة.|في العلبة دليل استخدام.|هذه ثاني مرة أشتريه."
    "|سأجربه يوم الجمعة.",
    "Russian": " "
    "|Сломался через два дня.|Верните мне деньги.|Посылка пришла вчера."
    "|Купила для мамы.|Цвет синий.|Курьер позвонил заранее."
    "|Я живу в Казани.|В коробке есть инструкция.|Покупаю второй раз."
    "|Попробую в выходные.",
}


def assert_learnt(texts, y):
    X = pd.DataFrame({"x": texts})
    model = ensemble(X[:200], y[:200])
    assert model.schema_.columns[0].kind == "text" and model.score(X[200:], y[200:]) > 0.9


@pytest.mark.parametrize("sentences", [4, 30])
@pytest.mark.parametrize("script", SENTENCES)
def test_text_is_learnt_in_any_script(script, sentences):
    rng, (space, *parts) = np.random.default_rng(0), SENTENCES[script].split("|")
    y = rng.random(300) < 0.3
    reviews = [
        [*rng.choice(parts[2:], sentences - 1), rng.choice(parts[:2] if bad else parts[2:])] for bad in y
    ]
    assert_learnt([space.join(rng.permutation(review)) for review in reviews], y)


@pytest.mark.parametrize("form", ["t{},t{},{}", "https://shop{0}.example/{2}/{1}", "w{0}x{1} {2}"])
def test_strings_that_seldom_repeat_are_learnt(form):
    rng = np.random.default_rng(0)
    y = rng.random(N) < 0.3
    assert_learnt([form.format(*rng.integers(99, size=2), "urgent" if one else "later") for one in y], y)


def test_words_keep_their_vowels():
    texts = [f"{i * i} किताब कातिब" for i in range(50)]
    table = pd.DataFrame({"x": texts})
    (text,) = Views.of(Schema.of(table), table).encoders
    assert {"किताब", "कातिब"} <= text.words.ranks.keys()


def test_many_categories_that_repeat_stay_categories():
    assert column_of([f"shop {i % 80}" for i in range(N)])[0].kind == "category"


AMOUNTS = np.random.default_rng(0).integers(100, 50_000, N) / 100


@pytest.mark.parametrize("form", ["USD {:.2f}", "{:.2f} EUR", "R$ {:.2f}", "₹{:.2f}", "{:.2f}元"])
def test_a_currency_is_no_part_of_a_number(form):
    column, values, warned = column_of([form.format(amount) for amount in AMOUNTS])
    assert values.tolist() == AMOUNTS.tolist() and not warned


@pytest.mark.parametrize(
    "cells, odd, count",
    [
        ((AMOUNTS % 20).astype(int).astype(str), "?", 4),
        (AMOUNTS.astype(str), "unknown", 1),
        (AMOUNTS.astype(str), "unknown", 100),
        (AMOUNTS.astype(str), "<0.2", 1),
        (pd.date_range("2024", periods=N).astype(str), "0000-00-00", 1),
    ],
    ids=range(5),
)
def test_a_few_odd_cells_are_missing_values_and_are_counted(cells, odd, count):
    clean, expected, _ = column_of(pd.to_numeric(cells) if "-" not in cells[0] else cells)
    column, values, (warning,) = column_of([odd] * count + list(cells[count:]))
    assert column.kind == clean.kind and f"'x', {count} of {N} cells" in warning and repr(odd) in warning
    np.testing.assert_equal(values, np.where(np.arange(N) < count, np.nan, expected))


def test_odd_cells_of_a_later_table():
    schema = Schema.of(pd.DataFrame({"x": ["<0.2", *map(str, AMOUNTS)]}))
    assert np.isnan(schema.conform(pd.DataFrame({"x": ["<0.2"]}))).all()
    with pytest.warns(UserWarning, match="'x'.*'<0.1' at position 0.*taken as missing"):
        assert np.isnan(schema.conform(pd.DataFrame({"x": ["<0.1"]}))).all()


def test_a_common_word_among_a_few_numbers_makes_categories():
    column, _, warned = column_of(["0", "1", "2", "3+"] * 100)
    assert column.kind == "category" and not warned


@pytest.mark.parametrize(
    "cells, seconds",
    [
        (["53:17", "1:00:36", "18:30"], [3197, 3636, 1110]),
        (["08:30", "17:00:36"], [30600, 61236]),
        (["05:15 PM", "12:05 am", "12:00:01 PM"], [62100, 300, 43201]),
        (["1970年2月10日", "1970년 1월 2일", "1970年3月"], [40 * 86400, 86400, 59 * 86400]),
        (["02/1970", "1/1970"], [31 * 86400, 0]),
        (["Feb-70", "Jan-70"], [31 * 86400, 0]),
        (["70-01-02", "70-02-01"], [86400, 31 * 86400]),
    ],
)
def test_dates_and_times_as_people_write_them(cells, seconds):
    assert column_of(cells)[1].tolist() == seconds


def test_a_year_of_two_digits_may_come_first():
    with pytest.raises(ValueError, match="'24-01-02' may begin with day or year"):
        column_of(["24-01-02", "24-01-15"])


@pytest.mark.parametrize(
    "cells, warns", [(["754", "1.261"], 1), (["754", "1,261"], 1), (["7.540", "1.261"], 0)]
)
def test_a_mark_that_may_part_thousands_draws_a_warning(cells, warns):
    assert len(column_of(cells)[2]) == warns


@pytest.mark.parametrize("others", [[2.5], ["2,5"], ["2.5"], ["1,250,000"]])
def test_the_order_of_the_rows_does_not_decide_a_reading(others):
    cells = [*[1, 2, 3] * 100, "1,250", *others]
    forward, backward = (column_of(pd.Series(order, dtype=object)) for order in (cells, cells[::-1]))
    assert forward[0].format == backward[0].format and forward[1].tolist() == backward[1].tolist()[::-1]


@pytest.mark.parametrize("codes", [["01234", "80331"], ["1.1", "1.10", "2.0"], ["0231", "231"]])
def test_codes_stay_apart_in_a_file_and_in_a_table(save, codes):
    X, _ = lfrac.read_data(save("x,y\n" + "".join(f"{code},1\n" for code in codes)), target="y")
    assert X["x"].tolist() == codes
    assert set(Schema.of(X).columns[0].categories) == set(column_of(codes)[0].categories) == set(codes)


def test_full_width_digits_are_numbers():
    assert column_of(["１２．５", "－３", "５０％"])[1].tolist() == [12.5, -3, 0.5]


def test_prices_with_and_without_a_final_zero_are_numbers():
    assert column_of(["1.5", "1.50", "2.05"])[1].tolist() == [1.5, 1.5, 2.05]


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["231", "0231"]])
def test_codes_stay_apart_in_the_target(save, labels):
    X, y = lfrac.read_data(save("x,y\n1,{}\n2,{}".format(*labels)), target="y")
    assert y.tolist() == labels
    assert lfrac.read_data(save(f"x,y\n1,{labels[1]}"), like=X)[1].tolist() == labels[1:]


AUTUMN = pd.date_range("2023-10-28 20:00", periods=12, freq="h", tz=UTC).tz_convert("Europe/Berlin")
ZONED = {
    "pandas": lambda: pd.DataFrame({"x": AUTUMN}),
    "dateutil": lambda: pd.DataFrame({"x": AUTUMN.tz_convert(tz.gettz("Europe/Berlin"))}),
    "objects": lambda: pd.DataFrame(
        {
            "x": pd.Series(
                [one.astimezone(gettz("Europe/Berlin")) for one in AUTUMN.to_pydatetime()], dtype=object
            )
        }
    ),
    "polars": lambda: pl.from_pandas(pd.DataFrame({"x": AUTUMN})),
    "Arrow": lambda: pa.table({"x": AUTUMN}),
    "text": lambda: pd.DataFrame({"x": AUTUMN.astype(str)}),
}


@pytest.mark.parametrize("trained", ZONED)
def test_hours_and_weekdays_are_local(trained):
    for later in ZONED.values():
        features = dense(ZONED[trained](), later())
        assert (features[:, 4] / 3600).tolist() == AUTUMN.hour.tolist()
        assert features[:, 3].tolist() == AUTUMN.day_of_week.tolist()
        assert Schema.of(ZONED[trained]()).conform(later())[0].tolist() == [one.timestamp() for one in AUTUMN]


def test_stored_dates_and_durations_in_nanoseconds_draw_no_warning():
    for dtype, kind in [("M8[ns]", "date"), ("m8[ns]", "number")]:
        column, values, warned = column_of(np.array(AMOUNTS.round() * 10**9, np.int64).astype(dtype))
        assert column.kind == kind and values.tolist() == AMOUNTS.round().tolist() and not warned


@pytest.mark.parametrize(
    "values, expected",
    [
        (pd.Categorical([3, 1]), [3, 1]),
        (pd.Categorical(["13/01/1970", "02/01/1970"]), [12 * 86400, 86400]),
        (pl.Series(AUTUMN[:2]), [one.timestamp() for one in AUTUMN[:2]]),
        ([2**60, 2**60 + 1], [2**60, 2**60]),
    ],
)
def test_times_of_any_type_are_numbers(values, expected):
    assert as_numbers(values, "time").tolist() == expected


def test_dates_in_another_zone_are_taken_to_that_of_training():
    later = pd.DataFrame({"x": AUTUMN.tz_convert("Asia/Tokyo")})
    np.testing.assert_equal(dense(ZONED["dateutil"](), later), dense(ZONED["pandas"]()))


@pytest.mark.parametrize(
    "zone", [None, ZoneInfo("America/New_York"), ZoneInfo("Asia/Tokyo"), timezone(timedelta(hours=5.5))]
)
def test_any_date_that_a_database_can_hold(zone):
    dates = [
        datetime(*parts, tzinfo=zone)
        for parts in [(1, 1, 1, 3), (1753, 1, 1, 8), (2024, 7, 1, 9), (9999, 12, 31, 23)]
    ]
    for cells in (dates, [date.isoformat() for date in dates]):
        table = pd.DataFrame({"x": pd.Series(cells, dtype=object)})
        assert (dense(table)[:, 4] // 3600).tolist() == [3, 8, 9, 23]
    naive = pl.DataFrame({"x": [date.replace(tzinfo=None) for date in dates]})
    assert (dense(pd.DataFrame({"x": AUTUMN}), naive)[:, 4] // 3600).tolist() == [3, 8, 9, 23]


def test_an_arrow_table_is_matched_by_name_and_wide_integers_are_numbers():
    table = pa.table({"a": AMOUNTS, "b": np.arange(N) % 7})
    wide = pl.from_arrow(table).with_columns(pl.col("b").cast(pl.Int128))
    for later in (table.select(["b", "a"]), wide):
        np.testing.assert_equal(dense(table, later), dense(table.to_pandas()))


@pytest.mark.parametrize("form", ["{}", "ORD-2024-{:05}"])
@pytest.mark.parametrize("flaw", ["missing", "repeated", "repeated far below"])
def test_row_numbers_are_left_out_despite_a_flaw(flaw, form):
    ids = [form.format(i) if "ORD" in form else i for i in range(N)]
    ids[{"repeated far below": N - 1}.get(flaw, 8)] = None if flaw == "missing" else ids[7]
    schema = Schema.of(pd.DataFrame({"n": ids, "x": AMOUNTS}), np.arange(N) >= 300)
    assert schema.columns[0].kind == "ignored"


def test_a_sorted_measurement_with_ties_is_no_row_number():
    values = np.sort(np.random.default_rng(0).integers(6000, size=N))
    assert (
        Schema.of(pd.DataFrame({"n": values, "x": AMOUNTS}), np.arange(N) >= 300).columns[0].kind == "number"
    )


def feed(seed, n=N):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "rate": np.where(rng.random(n) < 0.3, 0, rng.uniform(0, 100, n)),
            "growth": rng.normal(0, 8, n),
            "share": rng.random(n),
            "skewed": rng.lognormal(0, 3, n),
            "rare": rng.random(n) < 0.02,
            "optional": np.where(rng.random(n) < 0.7, np.nan, rng.random(n)),
            "city": rng.choice(["Oslo", "Lyon"], n),
            "day": pd.Timestamp(2020 + seed, 1, 1) + pd.to_timedelta(rng.integers(300, size=n), "D"),
            "epoch": 1_600_000_000 + 10**7 * seed + rng.integers(10**6, size=n),
        }
    )


@pytest.mark.parametrize("name, factor", [("rate", 0.01), ("growth", 0.01), ("share", 100)])
def test_a_column_in_another_unit_draws_a_warning(name, factor):
    later = feed(1)
    with pytest.warns(UserWarning, match=f"^nearly all values of column '{name}' are unlike"):
        Schema.of(feed(0)).conform(later.assign(**{name: later[name] * factor}))


@pytest.mark.parametrize("name", ["rate", "city", "day"])
def test_a_full_column_that_arrives_empty_draws_one_warning_at_predict(name):
    model = ensemble(feed(0), AMOUNTS + feed(0)["rate"] > 400)
    with pytest.warns(UserWarning, match=f"^column '{name}' is empty") as warned:
        model.predict(feed(1).assign(**{name: None}))
    assert len(warned) == 1


def test_ordinary_samples_later_dates_and_single_rows_draw_no_warning():
    schema = Schema.of(feed(0))
    for seed in range(1, 100):
        schema.conform(feed(seed, 10 + seed))
    schema.conform(feed(1).assign(optional=np.nan))
    schema.conform(feed(1, 1).assign(rate=np.nan, share=50))


@pytest.mark.parametrize("unit", [1e-300, 1e-40, 1e40, 1e300])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_unit_changes_no_prediction(unit, kind):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y, scaled = X[:, 0] * X[:, 1] > 0.3, kind(X * [unit, 1, 1])
    expected = ensemble(kind(X), y).decision_function(kind(X))
    assert ensemble(scaled, y).decision_function(scaled) == pytest.approx(expected, abs=1e-3)


def test_the_digits_behind_a_large_offset_survive_single_precision():
    X = np.arange(50.0)[:, None] / 7
    assert len(np.unique(dense(X + 1e12).astype(np.float32))) == 50
    np.testing.assert_equal(lfrac.TableEncoder().fit_transform(X + 1e12), X + 1e12)


def test_repeated_entries_of_a_sparse_matrix_are_summed():
    X = sparse.csr_array(([1.0, 2.0, 5.0], [0, 0, 1], [0, 2, 3]), (2, 2))
    encoded = Views.of(None, X)(X)
    assert encoded.dense.matrix.data.tolist() == [3, 5] and encoded.linear.matrix.data.tolist() == [1, 1]
    assert X.data.tolist() == [1, 2, 5]


def test_a_byte_order_mark_is_believed(save):
    with pytest.raises(ValueError, match="encoding="):
        lfrac.read_data(save("x,y\nCrème,1\n".encode("utf-8-sig") + b"\xe9,0"), target="y")


def test_an_error_in_a_file_of_another_encoding_names_the_option(save):
    path = save("나이,도시,이탈\n31,서울,예\n52,부산,아니오\n".encode("cp949"))
    with pytest.raises(ValueError, match="encoding="):
        lfrac.read_data(path, target="이탈")
    assert lfrac.read_data(path, target="이탈", encoding="cp949")[0]["도시"].tolist() == ["서울", "부산"]


def workbook(rows, merged=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    book.save(file)
    return file.getvalue()


def test_a_workbooks_line_break_is_one(save):
    X, _ = lfrac.read_data(save(workbook([["x", "y"], ["a_x000D_\nb", 1], ["c_x000D_d", 0]])), target="y")
    assert X["x"].tolist() == ["a\nb", "c\nd"]


def test_a_header_of_two_rows(save):
    rows = [["Customer", None, "y"], ["age", "income", None], [31, 10, 1], [52, 20, 0], [40, 5, 0]]
    X, y = lfrac.read_data(save(workbook(rows, ["A1:B1", "C1:C2"])), target="y")
    assert list(X) == ["age", "income"] and y.tolist() == [1, 0, 0]
    for below in (None, "yes or no"):
        rows[1][2] = below
        with pytest.warns(UserWarning, match="line 2.*header="):
            lfrac.read_data(save(workbook(rows)), target="y")


def test_cells_come_as_they_are_written_and_line_up_with_the_new_rows(save):
    X, _ = lfrac.read_data(save("id;x;y\n007;0,5;1\n8;2;0"), target="y", text="id")
    path = save('Title\nid;x;\n"NA"; 1,50 €;\n;;\n\n007;NA;a')
    cells = read_cells(path, like=X)
    assert cells.fillna("").to_numpy().tolist() == [["NA", "1,50 €", ""], ["", "", ""], ["007", "NA", "a"]]
    assert cells.index.tolist() == [3, 4, 6] and (cells.attrs["sep"], cells.attrs["names"]) == (
        ";",
        ["id", "x", ""],
    )
    np.testing.assert_equal(lfrac.read_data(path, like=X)[0]["x"].tolist(), [1.5, np.nan, np.nan])


def test_words_that_look_like_truths_or_times_keep_the_type_of_the_table(save):
    like = pd.DataFrame({"a": pd.Categorical(["True", "False"]), "b": ["0", "1"], "c": ["08:30", "09:00"]})
    X, _ = lfrac.read_data(save(like.to_csv(index=False)), like=like)
    pd.testing.assert_frame_equal(X, like)


def test_stored_types_and_marks_of_missing_values(save):
    table = pd.DataFrame(
        {"a": pd.Categorical(["u", "x", "v"]), "b": [1, -9, 2], "c": AUTUMN[:3], "y": [1, 0, 1]}
    )
    X, _ = lfrac.read_data(save(table.to_parquet()), target="y", missing=["x", "-9"])
    assert X.isna().sum().tolist() == [1, 1, 0] and X["c"].equals(table["c"])


def test_new_rows_get_the_types_that_a_plug_ins_estimator_was_fitted_to(save):
    X = feed(0)[["rate", "rare"]].assign(
        size=pd.Categorical(np.resize(["S", "L", "M"], N), ["S", "M", "L"], ordered=True),
        tier=pd.Categorical(np.resize([3, 1], N)),
    )
    y = (X["size"] == "L") & (X["tier"] == 1)
    trees = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    model = lfrac.PluginClassifier(estimator=trees, cv=2).fit(X, y)
    later, _ = lfrac.read_data(save(X.iloc[1:3, ::-1].to_csv(index=False)), like=model)
    pd.testing.assert_frame_equal(later, X[1:3].reset_index(drop=True))
    assert model.predict(later).tolist() == [True, False]
    with pytest.warns(UserWarning, match="knows no 'XL' in 'size'"):
        later, _ = lfrac.read_data(save("rate,rare,size,tier\n1,true,XL,"), like=model)
    assert later.dtypes.equals(X.dtypes) and later.isna().sum().tolist() == [0, 0, 1, 1]


def mixed_table(seed, n):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.normal(0, 10.0 ** rng.integers(-3, 7), n).round(rng.integers(3, 6)),
            "count": rng.integers(-5, 2000, n),
            "zip": rng.choice(["01234", "1234", "80331"], n),
            "city": rng.choice(["Köln", "東京", 'a "b", c', "x;y"], n),
            "note": ["、".join(rng.choice(SENTENCES["Japanese"].split("|")[1:], 3)) for _ in range(n)],
            "day": pd.Timestamp("2023") + pd.to_timedelta(rng.integers(10**6, size=n), "min"),
            "member": rng.random(n) < 0.5,
        }
    )
    table["amount"] += 0.0  # a workbook may not keep the sign of -0.0
    for name in ("amount", "count", "city", "day"):
        table[name] = table[name].mask(rng.random(n) < rng.choice([0, 0.2]))
    return table, (table["zip"] == "01234").to_numpy() ^ (rng.random(n) < 0.2)


@settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.integers(0, 2**31))
def test_a_table_gives_the_same_predictions_from_any_container(tmp_path_factory, seed):
    table, y = mixed_table(seed, 120)
    folder, whole = tmp_path_factory.mktemp("table"), table.assign(y=y)
    whole.to_csv(folder / "csv", index=False)
    whole.to_parquet(folder / "parquet")
    whole.to_excel(folder / "t.xlsx", index=False)
    files = sorted(folder.iterdir())
    tables = [table, pl.from_pandas(table), pa.table(table)]
    tables += [lfrac.read_data(path, target="y")[0] for path in files]
    expected = None
    for trained in tables:
        with warnings.catch_warnings(action="ignore"):  # of the label, which the zip code nearly gives away
            model = ensemble(trained, y)
        expected = model.decision_function(table) if expected is None else expected
        for later in (*tables, *(lfrac.read_data(path, like=model)[0] for path in files)):
            np.testing.assert_array_equal(model.decision_function(later), expected)


def test_a_column_that_training_seldom_saw_filled_is_no_broken_feed():
    rng = np.random.default_rng(0)
    losses = np.where(np.arange(3000) % 20 == 0, rng.uniform(100, 4000, 3000), 0)
    table = pd.DataFrame({"loss": losses, "age": rng.normal(size=3000)})
    with warnings.catch_warnings(action="error"):
        Schema.of(table[:15]).conform(table)
