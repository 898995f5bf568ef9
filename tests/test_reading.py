import bz2
import contextvars
import gzip
import io
import lzma
import re
import zipfile
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lfrac import read_data
from lfrac._messages import SPELLING
from lfrac.datasets import unpacking
from lfrac.datasets.reading import read
from lfrac.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")

X_CLEAN = pd.DataFrame(
    {
        "age": [31, np.nan, 52, 28],
        "city": ["Köln", "Bonn, West", np.nan, "Orléans"],
        "income": [1234.5, 25000, -310.75, 1250000],
    }
)
Y_CLEAN = ["yes", "no", "no", "yes"]
CLEAN = """age,city,income,churn
31,Köln,1234.5,yes
,"Bonn, West",25000,no
52,,-310.75,no
28,Orléans,1250000,yes
"""
GERMAN = """age;city;income;churn
31;Köln;1.234,5;yes
;Bonn, West;25.000;no
52;;-310,75;no
28;Orléans;1.250.000;yes
"""


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


ROWS = [
    ["age", "city", "income", "churn"],
    [31, "Köln", 1234.5, "yes"],
    [None, "Bonn, West", "25,000", "no"],
    ["52 ", "NA", -310.75, "no"],
    [28, "Orléans", 1250000, "yes"],
]
FORMS = {
    "clean": CLEAN,
    "semicolons, decimal commas and thousands": GERMAN,
    "spaces for thousands": GERMAN.replace(".", "\u202f"),
    "apostrophes for thousands": GERMAN.replace(".", "'").replace(",5", ".5").replace(",7", ".7"),
    "commas for thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1250000", '"12,50,000"'),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-310.75", "($310.75)"),
    "signs and exponents": CLEAN.replace(",25000", ",+2.5E4")
    .replace("-", "−")
    .replace("1250000", "1250000."),
    "tabs": GERMAN.replace(";", "\t"),
    "bars": GERMAN.replace(";", "|"),
    "all quoted": "\n".join('"' + line.replace(";", '" , "') + '"' for line in GERMAN.splitlines()),
    "Excel's sep line": "sep=;\n" + GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "Windows-1252": GERMAN.replace("-310,75", "-310,75 €").encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Customers, by churn\nExported today\n\n" + GERMAN,
    "padded title": "churn,,,\nRegion:,West,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "rows of commas": CLEAN.replace('"Bonn, West"', "Bonn, West").replace(",", ";").replace("n; W", "n, W")
    + ";;;\n",
    "empty columns": "\n".join(f";{line};;" for line in GERMAN.splitlines()),
    "spaces around values": GERMAN.replace(";", "  ;\u00a0"),
    "NA and ?": GERMAN.replace("\n;", "\nNA;").replace(";;", "; ? ;"),
    "a dash for a number": GERMAN.replace("\n;", "\n-;"),
    "labels in any case": CLEAN.replace("5,yes", "5,YES").replace("0,no", "0,No"),
    "header repeated": CLEAN.replace("52,", "age,city,income,churn\n52,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(GERMAN.encode("utf-16")),
    "zip": zipped(table=CLEAN),
    "xlsx": workbook(data=ROWS),
    "xlsx with a title and a cover": workbook(
        cover=[["About"]], data=[["Customers"], [], *([None, *row] for row in ROWS)]
    ),
    "Parquet": X_CLEAN.assign(churn=Y_CLEAN).astype({"age": "Int64", "city": "category"}).to_parquet(),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_equals_the_clean_one(save, form):
    X, y = read_data(save(FORMS[form]), target="churn")
    pd.testing.assert_frame_equal(X, X_CLEAN, check_exact=True)
    assert y.tolist() == Y_CLEAN


@pytest.mark.parametrize("sep, decimal", [(",", "."), (";", ","), ("\t", ","), (" ", ".")])
def test_random_numbers_come_back_exactly(save, sep, decimal):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 1e-9, 1e20], columns=list("abc"))
    X, _ = read_data(save(frame.assign(y=1).to_csv(sep=sep, decimal=decimal, index=False)), target="y")
    pd.testing.assert_frame_equal(X, frame, check_exact=True)


@pytest.mark.parametrize(
    "labels, expected",
    [
        (["TRUE", "False", "true"], [True, False, True]),
        (["1.0", "0", "+1"], [1, 0, 1]),
        (["1,0", "-1", "1"], [1, -1, 1]),
        (["Yes", "No", "Yes"], ["Yes", "No", "Yes"]),
        (["yes", "0", "TRUE"], [1, 0, 1]),
        ([" >50K", " <=50K.", " >50K."], [">50K", "<=50K", ">50K"]),
        (["None", "+", "-"], ["None", "+", "-"]),
    ],
)
def test_spellings_of_a_label_are_one_class(save, labels, expected):
    _, y = read_data(save("x;y\n" + "".join(f"2;{label}\n" for label in labels)), target="y")
    assert repr(y.tolist()) == repr(expected)


@pytest.mark.parametrize(
    "content, options, expected",
    [
        ("x;y\n1.234;1\n5.678;0", {"decimal": ","}, [1234, 5678]),
        ("x;y\n1.234;1\n5.678;0", {"decimal": "."}, [1.234, 5.678]),
        ("x;z;y\n1.234;0,5;1\n5.678;2;0", {}, [1234, 5678]),
        ("x;y\n1 234,567;1\n2;0", {}, [1234.567, 2]),
        ("x,y\n1.234,1\n5.678,0", {}, [1.234, 5.678]),
        ('x,y\n"1,234",1\n5,0', {}, [1234, 5]),
        (workbook(a=[["x", "z", "y"], [1.234, "0,5", 1], [5.678, "2", 0]]), {}, [1.234, 5.678]),
        (workbook(a=[["y", "x"], [1, 2], [0]], b=[["x", "y"], [7, 1]]), {"sheet": "a"}, [2, np.nan]),
        ("x,y\n12.5%,1\n50 %,0", {}, [0.125, 0.5]),
        ("x,y\nTRUE,1\nfalse,0", {}, [1, 0]),
        ("x,y\n3,1\nunknown,0", {"missing": "unknown"}, [3, np.nan]),
        ("x,y\n007,1\n3+,0", {"text": "x"}, ["007", "3+"]),
        ("w,x,y\n1,2,1\n3+,4,0", {"drop": ["w"]}, [2, 4]),
        ("x:y\n2:1\n3:0", {"sep": ":"}, [2, 3]),
        ("x,y\nДа,1\nНет,0".encode("cp1251"), {"encoding": "cp1251"}, ["Да", "Нет"]),
        ("by,y\nx,y\n2,1\n3,0", {"header": 2}, [2, 3]),
        ('x,y\n"a\n""b""",1\nc,0', {}, ['a\n"b"', "c"]),
        ("x,x,Y\n2,5,1\n3,6,0", {}, [2, 3]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_cells_and_options_give_the_right_values(save, content, options, expected):
    X, y = read_data(save(content), target="y", **options)
    np.testing.assert_equal(X.iloc[:, 0].tolist(), expected)
    assert y.tolist() == [1, 0]


@pytest.mark.parametrize(
    "content, message",
    [
        ("x;y\n2;1\n1.234;0", r"column 'x' has '1.234' on line 3.*decimal="),
        ("x,y\n1,1\n2,5,0\n3,1", r"line 3 has 3 cells.*sep="),
        ('x,y\n1,1\n"2,0\n3,1', r"line 3 has a stray quote"),
        ("a,b\n1,0", r"target=.*the columns are 'a', 'b'"),
        ("a,b\n1,y\n2,n", r"target=.*the columns are 'a', 'b'"),
        ("y,x,y\n1,2,3", "two columns are called 'y'"),
        ("1,2\n3,4", "header="),
        ("x,y\n1,\n2,NA", "no labels"),
        ("y\n1\n0", "no column of features"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        (b"x,y\n\x81,1", "Windows-1252; set encoding="),
        (CLEAN.encode("utf-16-be"), "line 1 has a NUL byte.*encoding="),
        (zipped(**{"xl/workbook.xml": "http://purl.oclc.org/ooxml/spreadsheetml/main"}), "Strict Open XML"),
        ("1 qid:1 1:2\n0 1:3", "only 1 of its 2 rows have a qid"),
        (b"x,y\n1,1\n2,\0\n", "line 3 has a NUL byte"),
        (b"x,y\n1,1\n22,\0\n", "line 3 has a NUL byte"),
        ("x,z,y\n1,2,3,1\n4,0\n5,6,1", "line 2 has 4 cells"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
        (bytes(range(128)), "line 1 has a NUL byte"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (FORMS["xlsx"][:-30], "damaged"),
        (zipped(**{"xl/workbook.xml": "<"}), "damaged"),
        (FORMS["Parquet"][:-30], "damaged"),
        (zipped(a=CLEAN, b=CLEAN), "archive of 2 files"),
        (workbook(a=[["x", "y"]], b=[["x", "y"]]), "'a', 'b'.*sheet="),
        ("1 1:2\n-1 3:1 2:1", "line 2.*rising"),
        ("1 1:2\n-1 1:nan", "line 2"),
        ("1 2000000000:1", "limit"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_an_ambiguous_or_bad_file_is_refused_with_its_cause(save, content, message):
    with pytest.raises(ValueError, match=f"^cannot read .*data: .*{message}"):
        read_data(save(content), target="y")


def test_no_target_lists_the_columns(save):
    with pytest.raises(ValueError, match="'age', 'city', 'income', 'churn'"):
        read_data(save(GERMAN))


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(ValueError, match=path.name):
            read_data(path, target="y")


@pytest.mark.parametrize(
    "content, message, y",
    [
        ("x,y\n1,1\n2,\n3,0\nTotal,?", "dropped 2 rows without a label, the first on line 3", [1, 0]),
        ("y,x\n1,1\n0,2\n1,\nSource: survey,", "only.*'Source: survey' on line 5", [1, 0, 1]),
        ("x,y\n-,-\n2,1\n3,0", "only.*'-' on line 2", [1, 0]),
        ("y,x,z\n1,2,3\n0,4", "shorter than the header.*lines 3", [1, 0]),
        ("x,y\n1,5,1\n2,5,0", "one cell shorter", [1, 0]),
        ("x,y\n2 kg,1\n3 kg,0", "'x' is read as text.*'2 kg'", [1, 0]),
        ("x,y\n1,1\n2,0\n3,0\na,1\nb,1", "'x' is read as text.*missing= or text=", [1, 0, 0, 1, 1]),
        ("x,y\n1,1\n\n2,0\n3o,1", r"'x'.*'3o' on line 5 \(1 such.*missing=, text=", [1, 0, 1]),
        ("x;y\n1.5;1\n2.5;0\n3,5;1", "decimal point, but has '3,5' on line 4", [1, 0, 1]),
        ("x,y\n1,1\n2,1\ninf,0", "'inf' on line 4", [1, 1, 0]),
    ],
)
def test_what_may_not_be_meant_is_a_warning(save, content, message, y):
    with pytest.warns(UserWarning, match=message):
        X, labels = read_data(save(content), target="y")
    assert labels.tolist() == y and (X.index.tolist() == list(range(len(y))) or "shorter" in message)


def test_notes_tell_what_was_dropped_and_merged(save, caplog):
    caplog.set_level("INFO", "lfrac")
    read_data(save(CLEAN), target="churn")
    assert not caplog.text
    read_data(save("Title\nx,z,y\n1,,a\n2,NA,A\n3,,b"), target="y")
    notes = caplog.text
    assert "line 2 as the header" in notes and "empty columns 'z'" in notes and "'a', 'A', 'b'" in notes


def test_notes_come_as_data_and_name_options_as_the_caller_does(save):
    path, command = save("Title\nx,z,y\n2 kg,,a\n3 kg,,b"), contextvars.copy_context()
    notes = read(path, target="y").notes
    assert [(note.columns, note.warns) for note in notes] == [((), False), (("x",), True), (("z",), False)]
    command.run(SPELLING.set, "--{}".format)
    assert "text=" in notes[1].text and "--text" in command.run(read, path, target="y").notes[1].text


def test_tables_without_a_header_stack_in_order(save):
    paths = [save("39, Private, <=50K\n", "train"), save("25, State, >50K.\n40, ?, <=50K.\n", "test")]
    X, y = read_data(paths, target="3", header=0)
    assert X["1"].tolist() == [39, 25, 40] and y.tolist() == ["<=50K", ">50K", "<=50K"]
    with pytest.raises(ValueError, match="same columns"):
        read_data([save("a,y\n1,1", "train"), save("b,y\n1,1", "test")], target="y")


def test_libsvm_is_sparse(save):
    X, y = read_data(save(gzip.compress(b"# made up\r\n-1\r\n+1 1:0.5 3:2 # note\r\n")))
    assert sparse.issparse(X) and X.toarray().tolist() == [[0, 0, 0], [0.5, 0, 2]] and y.tolist() == [-1, 1]


def test_two_libsvm_files_share_their_columns(save):
    train, test = save("1 0:1 2:5\n", "train"), save("-1 1:7\n", "test")
    assert read_data([train, test])[0].toarray().tolist() == [[1, 0, 5], [0, 7, 0]]
    assert read_data(test, n_features=3, zero_based=True)[0].toarray().tolist() == [[0, 7, 0]]
    for options in ({"n_features": 2}, {"zero_based": False}):
        with pytest.raises(ValueError, match=next(iter(options))):
            read_data(train, **options)


LONG = pd.DataFrame({"x": ["long" * 50] * 2000, "y": 1})


@pytest.mark.parametrize("unit, limit", [("bytes", 50_000), ("cells", 1000), ("columns", 1)])
@pytest.mark.parametrize("form", ["plain", "xz", "zip", "xlsx", "Parquet"])
def test_limits_apply_to_the_unpacked_size(save, monkeypatch, form, unit, limit):
    text = LONG.to_csv(index=False)
    content = {
        "plain": lambda: text,
        "xz": lambda: lzma.compress(text.encode()),
        "zip": lambda: zipped(a=text),
        "xlsx": lambda: workbook(a=[["x", "y"], *LONG.to_numpy().tolist()]),
        "Parquet": LONG.to_parquet,
    }[form]()
    monkeypatch.setitem(unpacking.LIMITS, unit, limit)
    with pytest.raises(ValueError, match=f"limit of {limit:,} {unit}"):
        read_data(save(content), target="y")


def parquet(**columns):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), data)
    return data.getvalue()


@pytest.mark.parametrize(
    "column",
    [
        pa.array([Decimal("1.234"), Decimal("5.678"), None]),
        pa.array([1.234, 5.678, None]).dictionary_encode(),
        pa.array([1.234, 5.678, None], pa.float32()),
        pa.array([1234, 5678, None], pa.uint16()),
        pa.array([2**62 + 1, 2**62 + 2, 0]),
        pa.array([True, False, None]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_stored_number_never_passes_through_text(save, column):
    X, _ = read_data(save(parquet(x=column, z=["1,5", "2,5", "3"], y=[1, 0, 1])), target="y")
    own = [np.nan if cell is None else cell for cell in column.to_pylist()]
    np.testing.assert_equal(X["x"].tolist(), [float(cell) if type(cell) is Decimal else cell for cell in own])
    assert X["z"].tolist() == [1.5, 2.5, 3]


def test_a_workbook_column_may_mix_stored_and_typed_numbers(save):
    X, _ = read_data(save(workbook(a=[["x", "y"], [1.234, 1], ["2,5", 0], ["1.000", 0]])), target="y")
    assert X["x"].tolist() == [1.234, 2.5, 1000]


@pytest.mark.parametrize(
    "content, message",
    [
        ('x\ty\nbig\t1\n"too small\t0\nok\t1\nfifteen"\t0\nfine\t1', "quotes join.*lines 3"),
        ('x,z,y\nbig,a,1\n"too small,b,0\n\nfifteen",c,0\nfine,d,1', "quotes join.*lines 3"),
        (workbook(a=[["x", "twice", "y"], [1, "=2*A2", 1], [2, "=2*A3", 0]]), "formulas in 'twice'"),
        ('x,z,y\n"a\nb",1,1\n"c, d",2\ne,3,0', "shorter than the header.*lines 4|without a label"),
    ],
    ids=range(4),
)
def test_nothing_is_lost_or_changed_in_silence(save, content, message):
    with pytest.warns(UserWarning, match=message):
        read_data(save(content), target="y")


def test_a_formula_gives_its_saved_value(save):
    with zipfile.ZipFile(io.BytesIO(workbook(a=[["x", "y"], ["=1+1", 1], [3, 0]]))) as book:
        parts = {name: re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", book.read(name)) for name in book.namelist()}
    assert read_data(save(zipped(**parts)), target="y")[0]["x"].tolist() == [2, 3]


@pytest.mark.parametrize(
    "content, expected",
    [
        ('x,y\n"NA",1\nNA,0\n0420,1\n420,0', ["NA", np.nan, "0420", "420"]),
        ('x,y\n"say ""hi"" , ok",1\n"""NA""",0', ['say "hi" , ok', '"NA"']),
        ('x,y\n"one, two,\nthree",1\n15",0', ["one, two,\nthree", '15"']),
        (parquet(x=["NA", None], y=[1, 0]), ["NA", np.nan]),
        (workbook(a=[["x", "y"], ["NA", 1], [420, 0], [None, 0]]), ["NA", "420", np.nan]),
    ],
    ids=range(5),
)
def test_text_is_kept_as_written(save, content, expected):
    np.testing.assert_equal(read_data(save(content), target="y", text="x")[0]["x"].tolist(), expected)


@pytest.mark.parametrize("other", ["3", '"$1,000"'])
def test_long_ids_stay_apart(save, other):
    X, _ = read_data(save(f"id,z,y\n{2**59 + 1},{other},1\n{2**59 + 2},4,0"), target="y")
    assert X["id"].tolist() == [2**59 + 1, 2**59 + 2]


def test_a_row_may_be_longer_than_the_limit_of_a_cell(save):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 7000))).add_prefix("x")
    X, _ = read_data(save(frame.assign(y=1).to_csv(index=False)), target="y")
    assert X.columns.equals(frame.columns) and (X.to_numpy() == frame.to_numpy()).all()


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("above", [0, 300])
def test_a_cell_past_the_limit_names_the_limit(save, quote, above):
    with pytest.raises(ValueError, match=f"line {above + 2} .*limit of 131,072 characters"):
        read_data(save("x,y\n" + "a,1\n\n" * (above // 2) + f"{quote}{'a' * 140_000}{quote},0\n"), target="y")


@pytest.mark.parametrize("sep", " \t,")
def test_the_row_names_of_r_are_the_index(save, sep):
    content = '"x" "z" "y"\n"ann" 1.5 "a" 1\n"bo" NA "b" 0\n'.replace(" ", sep)
    X, y = read_data(save(content), target="y")
    expected = pd.DataFrame({"x": [1.5, np.nan], "z": ["a", "b"]}, index=["ann", "bo"])
    pd.testing.assert_frame_equal(X, expected)
    assert y.tolist() == [1, 0]


def test_a_late_cell_is_treated_like_an_early_one(save):
    rows = "x,z,y\n" + "1,a,0\n" * 300_000
    X, _ = read_data(save(f"{rows}$5,Köln,1".encode("cp1252")), target="y")
    assert X.iloc[-1].tolist() == [5, "Köln"] and X["x"].sum() == 300_005
    with pytest.raises(ValueError, match="line 300002 has a NUL byte"):
        read_data(save(f"{rows}5,\0,1"), target="y")


def test_a_long_column_that_turns_to_text_keeps_its_early_cells_as_written(save):
    X, _ = read_data(save("x,z,y\n" + "1.50,2,0\n" * 270_000 + "a,2,1\n" * 280_000), target="y")
    assert set(X["x"]) == {"1.50", "a"}


def test_a_byte_outside_the_named_encoding_is_placed(save):
    with pytest.raises(ValueError, match="line 2 has a byte that is not utf-8"):
        read_data(save(b"x,y\n\xe9,1"), target="y", encoding="utf-8")


def test_a_lack_of_memory_names_the_file(save, monkeypatch):
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda *_, **__: np.empty(2**58))
    with pytest.raises(MemoryError, match="cannot read .*data: .*memory"):
        read_data(save(CLEAN), target="churn")


TRAINING = 'id,bill,zip,city,y\n1,"$3,913",0420,Oslo,yes\n2,$12.50,A100,Lyon,no\n'


@pytest.fixture
def trained(save):
    return read_data(save(TRAINING, "train"), target="y", drop="id", text="zip")[0]


def test_new_rows_get_the_columns_and_types_of_the_old(save, trained):
    X, y = read_data(save('CITY,more,zip,bill\n,x,0420,"$1,000"\nNA,NA,NA,NA\n\n,,420,7'), like=trained)
    expected = {"bill": [1000, np.nan, 7], "zip": ["0420", np.nan, "420"], "city": np.nan}
    pd.testing.assert_frame_equal(X, pd.DataFrame(expected).astype(trained.dtypes))
    assert y is None


def test_new_rows_keep_their_labels_and_none_is_dropped(save, trained):
    X, y = read_data(save(TRAINING), like=trained)
    assert X.equals(trained) and y.tolist() == ["yes", "no"]
    X, y = read_data(save(TRAINING.replace("yes", "")), like=trained, target="y")
    assert X.equals(trained) and pd.isna(y).tolist() == [True, False]


def test_new_rows_match_a_frame_from_elsewhere(save):
    kinds = {"day": "datetime64[ns]", "size": "category", "tier": "category", "ok": bool, "n": "Int8"}
    like = pd.DataFrame([["2024-01-01", "S", 1, True, 1, 1]], columns=[*kinds, "visits"]).astype(kinds)
    X, _ = read_data(save("day,size,tier,ok,n,visits\n31/01/2025,XL,1,false,,2.5"), like=like)
    assert X.iloc[0].tolist() == [pd.Timestamp("2025-01-31"), "XL", 1, False, pd.NA, 2.5]
    assert list(map(str, X.dtypes)) == [*map(str, like.dtypes[:-1]), "float64"]
    with pytest.raises(ValueError, match="'day'.*day or month.*'02/01/2025' on line 2"):
        read_data(save("day,size,tier,ok,n,visits\n02/01/2025,S,1,false,1,2"), like=like)


@pytest.mark.parametrize(
    "content, message",
    [
        ("zip,city\n1,a", "'bill', which is no column"),
        ("bill,zip,city\nfree,1,a", "'bill'.*'free' on line 2"),
    ],
)
def test_a_missing_or_unreadable_column_of_new_rows_is_named(save, trained, content, message):
    with pytest.raises(ValueError, match=message):
        read_data(save(content), like=trained)


def test_a_table_cannot_be_read_like_an_array(save):
    with pytest.raises(ValueError, match="like= must be a pandas DataFrame"):
        read_data(save(CLEAN), like=np.eye(3))


def test_new_libsvm_rows_get_the_width_and_the_first_index_of_the_old(save):
    X, _ = read_data(save("1 0:1 2:5\n", "train"))
    assert read_data(save("-1 1:7\n"), like=X)[0].toarray().tolist() == [[0, 7, 0]]


@pytest.fixture(params=["table", "model"])
def later(request, save):
    """Reads a second file like a first."""

    def read_both(first, second, **options):
        X, _ = read_data(save(first, "first"), target="y", **options)
        like = X[::-1] if request.param == "table" else SimpleNamespace(schema_=Schema.of(X))
        return read_data(save(second), like=like)

    return read_both


@pytest.mark.parametrize(
    "first, options, second, expected",
    [
        ('x,y\n"0,5",1\n"1,250",0', {}, 'x\n"1,250"', [1.25]),
        ("x;y\n0,5;1\n1,250;0", {}, "x\n1,250\n2,500", [1.25, 2.5]),
        ("x;y\n1.500;1\n7;0", {"decimal": ","}, "x;y\n2.500;1", [2500]),
        ("x,y\n1.500,1\n7,0", {"decimal": ","}, "x,y\n2.500,1", [2500]),
        ("x;y\n0.5;1\n7;0", {}, "x;y\n2.500;1", [2.5]),
        ("x;z;y\n0.5;0,5;1\n7;1;0", {}, "x;z\n1,250;0,5", [1250]),
        ("x;z;y\n0,5;0,5;1\n7;1;0", {}, "x;z\n2.500;0.5", [2.5]),
        ("x;z;y\n0,5;0,5;1\n7;1;0", {}, "x,z\n2.500,0.5", [2.5]),
        ("x,z,y\n0.5,0.5,1\n7,1,0", {}, "x;z\n2.500;0,5", [2500]),
        ("x,y\n-999,1\n7,0\n8,0", {"missing": "-999"}, "x\n-999\n-999.0\n$3", [np.nan, np.nan, 3]),
        ("x,y\n0420,1\n420,0", {}, "x\n0420", ["0420"]),
        ("x,y\n420,1\n421,0", {"text": "x"}, "x\n0420\n420", ["0420", "420"]),
        ('x,y\n"NA",1\nNA,0', {"text": "x"}, 'x,y\n"NA",1\nNA,0', ["NA", np.nan]),
        (parquet(x=["NA", "DE"], y=[1, 0]), {"text": "x"}, "x,y\nNA,1\n,0\n?,0", ["NA", np.nan, np.nan]),
        ("x,y\n2024-01-01,1\n2024-01-02,0", {"text": "x"}, "x\nsoon", ["soon"]),
        ("x:y\n2:1\n3:0", {"sep": ":"}, "x:y\n4:1", [4]),
        ("x,y\nДа,1\nНет,0".encode("cp1251"), {"encoding": "cp1251"}, "x\nДа".encode("cp1251"), ["Да"]),
        ("x,y\nДа,1\nНет,0".encode("cp1251"), {"encoding": "cp1251"}, "x\nДа", ["Да"]),
        ("x,z,y\n1,2,1\n3,4,0", {}, "x,z\n,\n5,6\n\n,\n7,8\n,\n", [np.nan, 5, np.nan, 7, np.nan]),
        ("x,y\n1,1\n3,0", {}, 'x\n\n5\n\n""\n7\n\n', [np.nan, 5, np.nan, np.nan, 7]),
        (
            "x,y\n1,1\n3,0",
            {},
            workbook(a=[["x"], [], [5], [], [7], [""], []]),
            [np.nan, 5, np.nan, 7],
        ),
        ("x,y\n1,1\n3,0", {}, workbook(a=[["x", "y"], [5, 1], [], ["", ""], [7, 0]]), [5, 7]),
        ("x,y\n1,1\n3,0", {}, workbook(cover=[["About"], ["us"]], data=[["x"], [5]]), [5]),
    ],
    ids=range(23),
)
def test_new_rows_are_read_as_the_first_were(later, first, options, second, expected):
    np.testing.assert_equal(later(first, second, **options)[0]["x"].tolist(), expected)


def test_several_empty_rows_at_the_end_are_padding(later):
    with pytest.warns(UserWarning, match="dropped the rows of empty cells below line 3"):
        assert len(later("x,y\n1,1\n3,0", "x,y\n,\n5,\n,\n,\n")[0]) == 2


def test_a_mark_is_not_carried_over_to_a_file_of_another_layout(later):
    assert later("x;y\n0,5;1\n7;0", 'x,y\n"$3,913",1')[0]["x"].tolist() == [3913]
    with pytest.raises(ValueError, match="'2.500' on line 2.*decimal="):
        later("x,y\n0.5,1\n7,0", "x;y\n2.500;1")


def test_new_labels_get_the_first_spellings(later):
    assert later("x,y\n1,>50K\n2,<=50K", "x,y\n1,>50k.")[1].tolist() == [">50K"]
    assert later("x,y\n1,Yes\n2,No", "x,y\n1,0\n2,1")[1].tolist() == ["No", "Yes"]
    with pytest.warns(UserWarning, match="the labels 'maybe' are none of the earlier ones"):
        later("x,y\n1,Yes\n2,No", "x,y\n1,maybe")


def test_a_whole_file_may_settle_the_order_of_day_and_month(later):
    first = workbook(a=[["x", "y"], [datetime(2024, 9, 12), 1], [datetime(2024, 9, 13), 0]])
    X, _ = later(first, "x\n01/06/2023\n15/06/2023")
    assert pd.to_datetime(X["x"]).tolist() == [datetime(2023, 6, 1), datetime(2023, 6, 15)]
    with pytest.raises(
        ValueError, match="'x' holds dates with the day first, but has '06/15/2023' on line 2"
    ):
        later("x,y\n15/06/2023,1\n01/06/2023,0", "x\n06/15/2023")


def test_a_model_needs_no_column_that_it_ignores(save):
    model = SimpleNamespace(schema_=Schema.of(pd.DataFrame({"same": 1, "x": [1, 2]})))
    assert read_data(save("x\n3"), like=model)[0]["x"].tolist() == [3]


@pytest.mark.parametrize(
    "model", [LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_new_rows_for_a_model_without_a_schema(save, model):
    with pytest.raises(ValueError, match="not fitted"):
        read_data(save("a\n1"), like=model)
    model.fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), ["No", "Yes"])
    X, y = read_data(save("B;more;a;y\n1,5;x;$2;YES"), like=model, target="y")
    assert X.to_dict("list") == {"a": [2], "b": [1.5]} and list(X) == ["a", "b"] and y.tolist() == ["Yes"]
    model.fit(np.eye(2), [0, 1])
    with pytest.warns(UserWarning, match="took 1 as the first index"):
        assert read_data(save("1 1:7"), like=model)[0].toarray().tolist() == [[7, 0]]


def test_long_ids_stay_apart_beside_a_gap(save):
    X, _ = read_data(save(f"id,z,y\n{2**59 + 1},1,1\n,2,0"), target="y")
    assert X["id"].tolist() == [2**59 + 1, pd.NA]


def test_cells_merged_down_a_column_are_filled(save):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [["Title"], ["x", "region", "y"], [1, "West", 1], [2, None, 0], [3, None, 0], [4, "East", 1]]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B4")
    book.save(data)
    X, _ = read_data(save(data.getvalue()), target="y")
    np.testing.assert_equal(X["region"].tolist(), ["West", "West", np.nan, "East"])


def test_the_queries_of_a_libsvm_file_are_kept(save):
    with pytest.warns(UserWarning, match="kept as X.qid"):
        X, _ = read_data(save("# qid:9\n1 qid:7 1:2 # qid:9\n0 qid:3 2:1\n"))
    assert X.qid.tolist() == [7, 3] and X.toarray().tolist() == [[2, 0], [0, 1]]


def test_several_labels_in_a_libsvm_file_become_columns(save):
    X, y = read_data(save("0,2 1:0.5\n 2:1\n1 1:3\n"))
    assert y.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]] and X.shape == (3, 2)
    assert read_data(save("2 1:1\n"), like=X)[1].tolist() == [[0, 0, 1]]
    with pytest.raises(ValueError, match="the label 3"):
        read_data(save("3 1:1\n"), like=X)


def test_a_header_may_be_very_long(save):
    names = [f"ENSG{j:0150}" for j in range(2000)]
    X, y = read_data(save(",".join([*names, "y"]) + ("\n" + "2," * 2000 + "1") * 2), target="y")
    assert X.columns.tolist() == names and y.tolist() == [1, 1]


@pytest.mark.parametrize("names", [["№", "€", "±", "µ"], ["\x1b[31mé\x1b[0m", "b"]])
def test_valid_utf_8_is_read_as_such(save, names):
    X, _ = read_data(save(";".join([*names, "y"]) + "\n" + "1;" * len(names) + "0"), target="y")
    assert X.columns.tolist() == names
