import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from lfrac import read_data
from lfrac.datasets import unpacking
from lfrac.datasets.reading import match_label, read_table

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
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": GERMAN.replace("-310,75", "-310,75 €").encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Customers, by churn\nExported today\n\n" + GERMAN,
    "padded title": "churn,,,\nRegion:,West,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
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
    "text, y, expected",
    [
        ("YES", ["no", "yes"], "yes"),
        ("1.0", [-1, 1], 1),
        ("yes", [0, 1], 1),
        (">50k.", [">50K", "a"], ">50K"),
    ],
)
def test_a_typed_label_finds_its_class(text, y, expected):
    assert match_label(text, np.array(y)) == expected


def test_an_unknown_label_lists_the_classes():
    with pytest.raises(ValueError, match="'fraud', 'ok'"):
        match_label("yes", np.array(["fraud", "ok"]))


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
        ("x;y\n2;1\n1.234;0", r"column 'x' has '1.234' on line 3.*--decimal"),
        ("x,y\n1,1\n\n2,0\n3o,1", r"column 'x'.*'3o' on line 5.*--missing.*--text.*--drop"),
        ("x;y\n1.5;1\n2.5;0\n3,5;1", r"'3,5' on line 4 has another decimal mark"),
        ("x,y\n1,1\ninf,0", r"'inf' on line 3"),
        ("x,y\n1,1\n2,5,0\n3,1", r"line 3 has 3 cells.*--sep"),
        ('x,y\n1,1\n"2,0\n3,1', r"line 3 has a stray quote"),
        ("a,b\n1,0", r"--target.*the columns are 'a', 'b'"),
        ("a,b\n1,y\n2,n", r"--target.*the columns are 'a', 'b'"),
        ("y,x,y\n1,2,3", "two columns are called 'y'"),
        ("1,2\n3,4", "--header"),
        ("x,y\n1,\n2,NA", "no labels"),
        ("y\n1\n0", "no column of features"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        (b"x,y\n\x81,1", "line 2.*--encoding"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
        (bytes(range(128)), "not text"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (FORMS["xlsx"][:-30], "damaged"),
        (zipped(**{"xl/workbook.xml": "<"}), "damaged"),
        (FORMS["Parquet"][:-30], "damaged"),
        (zipped(a=CLEAN, b=CLEAN), "archive of 2 files"),
        (workbook(a=[["x", "y"]], b=[["x", "y"]]), "'a', 'b'.*--sheet"),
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
        ("y,x\n1,1\n0,2\n1,\nSource: survey,", "only 'Source: survey', the first on line 5", [1, 0, 1]),
        ("x,y\n-,-\n2,1\n3,0", "only '-', the first on line 2", [1, 0]),
        ("y,x,z\n1,2,3\n0,4", "shorter than the header.*lines 3", [1, 0]),
        ("x,y\n2 kg,1\n3 kg,0", "'x' is read as text.*'2 kg' on line 2", [1, 0]),
        ("x,y\nlow,1\nhigh,0\n7,0", "'x' is read as text.*'7' on line 4", [1, 0, 0]),
    ],
)
def test_what_may_not_be_meant_is_a_warning(save, content, message, y):
    with pytest.warns(UserWarning, match=message):
        X, labels = read_data(save(content), target="y")
    assert labels.tolist() == y and X.index.tolist() == list(range(len(y)))


def test_notes_tell_what_was_dropped_and_merged(save):
    notes = "\n".join(read_table(save("Title\nx,z,y\n1,,a\n2,NA,A\n3,,b"), target="y").notes)
    assert "line 2 as the header" in notes and "empty columns 'z'" in notes and "'a', 'A', 'b'" in notes
    assert read_table(save(CLEAN), target="churn").notes == []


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
