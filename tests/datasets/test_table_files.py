"""Tables as people save them: the same rows as from a clean file, or a message with the cause."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mcengine.datasets import files
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid

CLEAN = "age,city,smokes,y\n1.5,Oslo,true,0\n,Köln,false,1\n-2,,,1\n4,Bern,true,0\n"
NAN = np.nan
VALUES = [[1.5, 2, 1, 0], [NAN, 1, 0, 1], [-2, NAN, NAN, 1], [4, 0, 1, 0]]
FROM_R = """"","age","city","smokes","y"
"1",1.5,"Oslo",TRUE,0
"2",NA,"Köln",FALSE,1
"3",-2,NA,NA,1
"4",4,"Bern",TRUE,0
"""
SEMICOLONS = CLEAN.replace(",", ";")
FROM_EXCEL = "\ufeffMy study;;;\r\n;;;\r\n" + SEMICOLONS.replace(".", ",").replace("\n", "\r\n")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grid_of(content, path="t.csv", **options):
    if content is not None:
        with open(path, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    model = {"name": "table", "path": path, "target": "y", **options}
    return read_grid({"model": model, "methods": ["lda"], "n": 1})


def model_of(content, **options):
    return grid_of(content, **options).experiments[0].products[0].model


def values_of(content, **options):
    return np.load(model_of(content, **options).files[0].path())


def column(*values, name="x"):
    return f"{name},z,y\n" + "".join(f"{v},0.5,{k % 2}\n" for k, v in enumerate(values))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (FROM_R, {}),
        (FROM_R.replace(",", ", ").replace("NA", '"NA"').replace('\n"', '\n  "'), {}),
        (FROM_EXCEL + ";;;\r\n\r\n", {"decimal": ",", "skip": 1}),
        (SEMICOLONS, {"separator": ";"}),
        (CLEAN.replace(",", "\t"), {"path": "t.tsv"}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        ("\n,,,\n" + CLEAN.replace("\n", "\n  \n").rstrip(), {}),
        (CLEAN.replace(",", " , ").replace("-2", "−2.0e0"), {}),
        (
            CLEAN.replace("-2,,,", "-2,?,#N/A,").replace("\n,", "\n-999.0,"),
            {"missing": ["?", -999]},
        ),
        (CLEAN.replace("\n,", "\n0,"), {"missing": 0}),
        (CLEAN.replace("\n,", "\n1,"), {"missing": {"age": [1]}}),
        (CLEAN.replace(",0\n", ",ill\n").replace(",1\n", ",fit\n"), {"positive": "fit"}),
        (CLEAN.replace(",0\n", ",2.0\n"), {"positive": 1}),
        (CLEAN.replace(",0\n", ",9\n").replace(",1\n", ",10\n"), {}),
        (CLEAN + "3,Rome,true,\n", {}),
        (CLEAN + "3,Rome,true,2\n", {"missing": {"y": 2}}),
        (CLEAN.replace("\n", ',"a,\nb"\n').replace('"a,\nb"', "note", 1), {"drop": "note"}),
    ],
)
def test_these_are_the_same_table(content, options):
    np.testing.assert_array_equal(values_of(content, **options), VALUES)
    assert model_of(content, **options).stored_name == model_of(CLEAN).stored_name


def test_pandas_files_are_the_same_table():
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis([5, 3, 8, 1])
    typed = frame.astype({"city": "category", "smokes": "boolean", "y": bool, "age": "float32"})
    for each in (frame, typed):
        np.testing.assert_array_equal(values_of(each.to_csv()), VALUES)
        np.testing.assert_array_equal(values_of(each.to_parquet(), path="t.parquet"), VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SEMICOLONS, 'has ";" between its columns: set separator = ";"'),
        (FROM_EXCEL, 'set decimal = "," and skip = 2'),
        (CLEAN.replace(",", "\t"), r'set separator = "\t"'),
        ("My study\n\n" + CLEAN, "starts only in line 3: set skip = 2"),
        (CLEAN.encode("cp1252"), 'save it again as "CSV UTF-8"'),
        (CLEAN.encode("utf-16"), 'save it again as "CSV UTF-8"'),
        ("", "has no rows"),
        ("x,y\n", 'no row with a value in "y"'),
        ("y\n0\n1\n0\n", "no column beside the target"),
        (CLEAN + "1,2\n", 'has 2 columns in the line "1,2", and 4 in its first line'),
        (CLEAN.replace("true,0", 'true,"0', 1), "a quote that is never closed"),
        (CLEAN.replace(",y", ",Y"), 'no column "y", which target names: did you mean Y?'),
        (CLEAN.replace("city", "age"), '2 columns named "age"'),
        (CLEAN.replace("city", ""), "values in column 2, which has no name"),
        (CLEAN + "1,Oslo,true,2\n", 'must hold two classes and holds "0", "1", "2"'),
        (column(1, 2, "n.a.", 3), '"x", which holds numbers and the word "n.a."'),
        (column(1, '"1,5"', 2), 'set decimal = ","'),
        (column("12%", "15%", "12%"), '"12%" is not a plain number'),
        (column('"1,200.5"', 3, 4), '"1,200.5" is not a plain number'),
        (column("1.5 mm", "2.5 mm", "1.5 mm"), '"1.5 mm" is not a plain number'),
        (column(">50K", "<50K", ">50K."), 'both ">50K" and ">50K."'),
        (column("T", "F", "TRUE"), 'both "T" and "true"'),
        (column(*["2024-01-02T10:00"] * 3), "holds dates"),
        (FROM_R.removeprefix('"",'), "pass row.names = FALSE"),
        (column(1, -1.7976931348623157e308), "add missing = [-1.7976931348623157e+308]"),
        (column(1, "inf", 2), '"x", which holds inf'),
        (column("2024-01-02", "2024-01-03", "2024-01-02"), "holds dates"),
        (column("Male", "female", "male"), 'both "Male" and "male"'),
        (column(*(f"p{k}" for k in range(60))), "as ids or free text do: leave it out with drop"),
        (column(*"abcdefg"), "no text repeats"),
        (column(*range(1001, 1011)), '"x", whose whole numbers count the rows'),
        (column(*np.random.default_rng(0).permutation(40)[:30]), "count the rows"),
        (column(7, 7, 912, name="patient_id"), "by its name holds ids"),
    ],
)
def test_the_cause_is_named(content, cause):
    with pytest.raises(UsageError) as caught:
        grid_of(content)
    assert cause in str(caught.value)


def test_a_point_beside_decimal_commas_is_not_guessed_at():
    with pytest.raises(UsageError, match=r'"1\.234" is not a plain number'):
        grid_of(SEMICOLONS.replace("1.5", "1.234"), decimal=",")


def test_an_accent_is_one_letter_however_it_is_stored():
    assert values_of(column("\u00e9", "e\u0301", "a"))[:, 0].tolist() == [1, 1, 0]


def test_the_options_that_the_messages_name_are_the_cure():
    assert values_of(column(10, "3+", 2, 2), categories="x")[:, 0].tolist() == [1, 2, 0, 0]
    assert values_of(column(*range(30)), numbers=["x"])[:, 0].tolist() == list(range(30))
    assert (
        model_of(column(1, 2, 3), categories="x").stored_name
        != model_of(column(0, 1, 2)).stored_name
    )


def test_codes_that_spell_one_number_stay_apart():
    codes = column("250.10", "250.1", "1", "01", "-9.0", "250.1")
    expected = [3, 2, 1, 0, NAN, 2]
    np.testing.assert_array_equal(values_of(codes, categories="x", missing=-9)[:, 0], expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mark", [-99.9, "-99.9"])
def test_a_mark_is_found_in_a_column_of_any_precision(dtype, mark):
    frame = pd.read_csv(io.StringIO(CLEAN)).fillna({"age": -99.9}).astype({"age": dtype})
    found = values_of(frame.to_parquet(), path="t.parquet", missing=[mark])
    np.testing.assert_array_equal(found, VALUES)


def test_spaces_and_quotes_inside_a_quoted_value_stay():
    rows = column('"a, ""b"""', ' "a, ""b"""', '"a,""b"""')
    assert values_of(rows, categories="x")[:, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("mark", ["?", "None", "na", "NAN", "Null", "n.a.", "-", "#DIV/0!"])
def test_a_category_that_may_be_a_gap_gets_a_notice(mark):
    rows = column("rents", "owns", mark, "owns")
    (notice,) = grid_of(rows).notices()
    assert f'add missing = ["{mark}"]' in notice
    assert not grid_of(rows, missing=mark).notices() + grid_of(rows, categories="x").notices()


def test_columns_that_are_mostly_gaps_get_a_notice():
    rows = "a,b,c,y\n" + "0.5,0.5,1.5,0\n" + ",,0.5,1\n" * 5
    (notice,) = grid_of(rows).notices()
    assert '2 columns are over 80% gaps, such as "a" and "b"' in notice
    assert not grid_of(rows, drop="a").notices()


def test_what_is_left_out_or_doubtful_gets_a_notice():
    ids = np.random.default_rng(0).choice(10**6, 30, replace=False)
    (notice,) = grid_of(column(*ids)).notices()
    assert 'No whole number repeats in the column "x"' in notice
    assert grid_of(column("", "NA", "") + "1,1,\n").notices() == [
        't.csv: 1 row with a gap in "y" left out.',
        't.csv: 1 empty column left out: "x".',
    ]


def test_batches_do_not_change_the_result(monkeypatch):
    words = ["b"] * 100 + ["NA"] * 100 + ["a", "c"] * 50
    monkeypatch.setattr(files, "_BATCH_BYTES", 128)
    expected = [1] * 100 + [NAN] * 100 + [0, 2] * 50
    np.testing.assert_array_equal(values_of(column(*words))[:, 0], expected)
    for late in (["a"] * 100 + ["NA"] * 100 + [1], [1] * 100 + ["NA"] * 100 + ["a"]):
        with pytest.raises(UsageError, match='numbers and the word "a"'):
            grid_of(column(*late))


def test_tables_past_a_limit_are_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as sparse:
        sparse.truncate(files.MOST_BYTES + 1)
    with pytest.raises(UsageError, match="larger than 2 GB"):
        grid_of(None)
    with pytest.raises(UsageError, match="100,000 rows of 1,000 columns; the limit is 100,000,000"):
        grid_of("x," * 999 + "y\n" + "1\n" * 100_001)
    pq.write_table(pa.table({f"x{k}": pa.nulls(10**6) for k in range(101)}), "t.parquet")
    with pytest.raises(UsageError, match="over 990,099 rows of 101 columns"):
        grid_of(None, path="t.parquet")
