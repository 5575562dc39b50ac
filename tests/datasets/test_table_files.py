"""Tables as people save them: the same rows as from a clean file, or a message with the cause."""

import csv
import gzip
import io
import re
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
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
ARFF = """% A comment
@relation made_up
@attribute age real
@attribute 'city' {Oslo,Cologne,Bern}
@attribute smokes {true,false}
@attribute y {0,1}
@data
1.5,Oslo,true,0
?,Cologne,false,1
-2,?,?,1
4,Bern,true,0
"""
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grid_of(content, path="t.csv", **options):
    if content is not None:
        with open(path, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    model = {"name": "table", "target": "y", **options} | ({"path": path} if path else {})
    return read_grid({"model": model, "methods": ["lda"], "n": 1})


def model_of(content, **options):
    return grid_of(content, **options).experiments[0].products[0].model


def values_of(content, **options):
    return np.load(model_of(content, **options).files[0].path())


def remarks_on(content, **options):
    """The notices after the first, which says what was read."""
    return grid_of(content, **options).notices()[1:]


def refusal_of(content, **options):
    with pytest.raises(UsageError) as caught:
        grid_of(content, **options)
    return str(caught.value)


def column(*values, name="x"):
    return f"{name},z,y\n" + "".join(f"{v},0.5,{k % 2}\n" for k, v in enumerate(values))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (FROM_R, {}),
        (FROM_R.replace(",", ", ").replace("NA", '"NA"').replace('\n"', '\n  "'), {}),
        (FROM_EXCEL + ";;;\r\n\r\n", {"decimal": ","}),
        (SEMICOLONS, {}),
        (CLEAN.replace(",", "\t"), {}),
        (gzip.compress(SEMICOLONS.encode(), mtime=0), {"path": "t [1].csv.gz"}),
        ("# Exported, today\n# by hand\ny\n\n" + CLEAN, {}),
        ("y,1\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace("\n", "\r", 2).replace("\n", "\r\n", 1), {}),
        (CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"), {}),
        (CLEAN.replace(",y", ",Y"), {}),
        (re.sub(r"([^,\n]+)", r"'\1'", CLEAN), {}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.partition("\n")[2], {"header": False, "target": 4}),
        ("0,1,2,3\n" + CLEAN.partition("\n")[2], {"target": 3}),
        (FROM_R.replace('""', "row").replace(",", "   "), {"separator": " ", "drop": "row"}),
        (CLEAN.replace("4,Bern,true,0", "4,Bern,true,-1"), {"positive": [1, 2]}),
        (ARFF, {"path": "t.arff"}),
        (ARFF.replace("Cologne", "'Köln am Rhein'"), {"path": "t.arff"}),
        (
            gzip.compress(ARFF.replace("{Oslo,Cologne,Bern}", "string").encode()),
            {"path": "t.arff.gz"},
        ),
        (CLEAN + "\nSource: a survey\n(4 rows),,,\n", {}),
        ("My study\n" + CLEAN.partition("\n")[2], {"header": False, "target": 4}),
        (CLEAN.replace("\n", "\r\r\n"), {}),
        (CLEAN.replace("\n-2", "\nage,city,smokes,y\n-2"), {}),
        (SEMICOLONS.replace(".", ",").replace(";", "\t"), {"decimal": ",", "separator": "\t"}),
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
    model = model_of(content, **options)
    np.testing.assert_array_equal(np.load(model.files[0].path()), VALUES)
    assert model.stored_name == "table@613e5918c1feed9a"


def test_pandas_files_are_the_same_table():
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis([5, 3, 8, 1])
    typed = frame.astype({"city": "category", "smokes": "boolean", "y": bool, "age": "float32"})
    for each in (frame, typed):
        np.testing.assert_array_equal(values_of(each.to_csv()), VALUES)
        np.testing.assert_array_equal(values_of(each.to_parquet(), path="t.parquet"), VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FROM_EXCEL, 'set decimal = ","'),
        (CLEAN.encode("cp1252"), 'set encoding = "cp1252"'),
        (CLEAN.encode("utf-16"), '"utf-16"'),
        (CLEAN.replace(",", " "), '"|" or " "'),
        ("", "is empty"),
        ("x,y\n", 'no row with a value in "y"'),
        ("y\n0\n1\n0\n", "no column beside the target"),
        (CLEAN + "1,2\n", 'has 2 columns in line 6, ["1", "2"], where 4 are expected'),
        ("\n\nTitle\n\n\n" + CLEAN + "\n1,2\n", "has 2 columns in line 12,"),
        (CLEAN + "17", "has 1 column in line 6"),
        (CLEAN.replace("\n4,", "\nPart two\n4,"), "has 1 column in line 5"),
        (CLEAN + "1,5,Oslo,true,0\n", "a value in line 6, column 5, which has no name"),
        (CLEAN.replace(",y", ",yy"), 'no column "y", which target names: did you mean yy?'),
        (CLEAN.partition("\n")[2], "set header = false"),
        ("1.5,a,y\n2,a,n\n3,b,y\n", "line 1 looks like the rows below it: set header = false"),
        ("2,Oslo,true,0\n" + CLEAN, "rows of data above its header in line 2"),
        (CLEAN.replace("city", "age"), '2 columns named "age"'),
        (CLEAN.replace("city", ""), "column 2, which has no name"),
        (CLEAN + "1,Oslo,true,2\n", 'must hold two classes and holds "0", "1", "2"'),
        (column(1, 2, "n.a.", 3), '"x", which holds numbers and also "n.a."'),
        (column("12%", "15%", "12%"), '"12%", not a plain number'),
        (column('"1,200.5"', 3, 4), '"1,200.5", not a plain number'),
        (column("1.5 mm", "2.5 mm", "1.5 mm"), '"1.5 mm", not a plain number'),
        (column("'19", "'20", "'19"), "not a plain number"),
        (column("USD 40", "USD 50", "USD 40"), '"USD 40", not a plain number'),
        (column(*[f"{k} kg" for k in range(60, 72)] * 2), 'with a unit, such as "60 kg"'),
        (column(1.745, 980, 2.3, 1.102), "holds 1.745 beside 980, as if a mark set off thousands"),
        (column("rents", -99, "owns"), 'add missing = [{ "x" = [-99] }]'),
        (column("Oslo", "Oslo\u200b", "Bern"), "spell them alike"),
        (column(*["05jan2020"] * 3), "holds dates"),
        (column(0, 1, 0, 1, name="Unnamed: 0"), "by its name holds ids"),
        (column(">50K", "<50K", ">50K."), 'both ">50K" and ">50K."'),
        (column("T", "F", "TRUE"), 'both "T" and "true"'),
        (column(*["2024-01-02T10:00"] * 3), "holds dates"),
        (FROM_R.removeprefix('"",'), "pass row.names = FALSE"),
        (column(1, -1.7976931348623157e308), "add missing = [-1.7976931348623157e+308]"),
        (column(1, "inf", 2), '"x", which holds inf'),
        (column("Male", "female", "male"), 'both "Male" and "male"'),
        (column(*(f"p{k}" for k in range(60))), "as ids and free text do: leave it out with drop"),
        (column(*"abcdefg"), "texts that hardly repeat"),
        (column(*range(1001, 1011)), '"x", which counts the rows'),
        (column(*np.random.default_rng(0).permutation(40)[:30]), "counts the rows"),
        (column(7, 7, 912, name="patient_id"), "by its name holds ids"),
    ],
)
def test_the_cause_is_named(content, cause):
    assert cause in refusal_of(content)


def test_a_point_beside_decimal_commas_is_not_guessed_at():
    with pytest.raises(UsageError, match=r'"1\.234", not a plain number'):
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


@pytest.mark.parametrize("mark", ["?", "None", "NAN", "n.a.", "-", "#DIV/0!", ".a", "b'?'"])
def test_a_category_that_may_be_a_gap_gets_a_notice(mark):
    (notice,) = remarks_on(column("rents", "owns", mark, "owns"))
    assert f'add missing = ["{mark}"]' in notice


def test_the_run_says_what_it_read_and_what_it_left_out():
    assert grid_of("My study\n" + column("", "NA", "") + "1,1,\n,,\n2,,1\n").notices() == [
        't.csv: Read 4 rows, and 2 columns beside the target, with 50.0% gaps. Class 1 is "1", '
        "in 50.0% of the rows.",
        "t.csv: 1 row above the header left out.",
        't.csv: 1 row with a gap in "y" left out.',
    ]
    assert remarks_on(column("", "NA", "")) == ['t.csv: 1 empty column left out: "x".']
    ids = np.random.default_rng(0).choice(10**6, 30, replace=False)
    assert "no whole number repeats" in remarks_on(column(*ids))[0]


def test_a_note_is_no_class_and_a_class_is_no_note():
    rows = "y,x\nill,1.5\nfit,2.5\nwell,3.5\nill,\nSource: ours,\n"
    assert values_of(rows, positive=["ill"])[:, 1].tolist() == [1, 0, 0, 1]
    assert remarks_on(rows, positive=["ill"]) == ['t.csv: 1 note left out: ["Source: ours"].']


def test_a_row_with_another_separator_is_no_note():
    assert "has 1 column in line 6" in refusal_of(CLEAN + "1;Oslo;true;0\n", separator=",")


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_text_may_stand_beside_any_separator(separator, quoting):
    notes = ["it's; 5\" wide", "'t Zand", "a, b | c", "#3\nback\\"]
    rows = FRAME.assign(note=notes).to_csv(sep=separator, quoting=quoting, index=False)
    np.testing.assert_array_equal(values_of("A study, by us\n\n" + rows, drop="note"), VALUES)


def test_the_advice_to_skip_counts_empty_lines():
    content = "2,Oslo,true,0\n\n\n" + CLEAN
    np.testing.assert_array_equal(values_of(content, **advised(refusal_of(content))), VALUES)


def test_the_files_of_other_programs_are_the_same_table():
    frame = FRAME.assign(smokes=FRAME.smokes.astype(float))
    labelled = frame.astype({"city": "category"})
    labelled.to_stata("t.dta", write_index=False, version=118)
    frame.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    pyreadstat.write_xport(frame, "t.xpt", file_format_version=5)
    pyreadstat.write_sav(
        frame.assign(age=frame.age.fillna(77), city=[7, 3, NAN, 5]),
        "t.sav",
        variable_value_labels={"city": {7: "Oslo", 3: "Köln", 5: "Bern"}},
        missing_ranges={"age": [77]},
    )
    frame.rename_axis("row").set_index(frame.age.isna().rename("odd"), append=True).to_parquet(
        "t.pq"
    )
    frame.assign(part=list("aabb")).to_parquet("parts", partition_cols="part")
    for path in ("t.dta", "t.xlsx", "t.xpt", "t.sav", "t.pq"):
        np.testing.assert_array_equal(values_of(None, path=path), VALUES, err_msg=path)
    pl.from_pandas(frame.assign(part=[1, 1, 2, 2])).write_parquet("polars", partition_by="part")
    for path in ("parts", "polars"):
        np.testing.assert_array_equal(values_of(None, path=path, drop="part"), VALUES)
    with pd.ExcelWriter("t.xlsx") as workbook:
        pd.DataFrame().to_excel(workbook, sheet_name="notes")
        frame.to_excel(workbook, sheet_name="rows", index=False)
    assert 'sheets, ["notes", "rows"], with sheet' in refusal_of(None, path="t.xlsx")
    np.testing.assert_array_equal(values_of(None, path="t.xlsx", sheet="rows"), VALUES)
    assert "did you mean rows?" in refusal_of(None, path="t.xlsx", sheet="Rows")
    assert "cannot be read" in refusal_of(CLEAN, path="t.xlsx")


@pytest.mark.parametrize("path", ["t.dta", "t.sav"])
def test_labelled_values_go_by_their_numbers_or_their_labels(path):
    def write(labels):
        frame = pd.DataFrame({"x": [1, 2, 5, -9], "y": [0, 1, 1, 0]})
        labels = {"x": labels, "y": {0: "well", 1: "ill"}}
        if path == "t.sav":
            pyreadstat.write_sav(frame, path, variable_value_labels=labels)
        else:
            frame.to_stata(path, write_index=False, value_labels=labels)

    def check(expected, **options):
        found = values_of(None, path=path, **options)
        np.testing.assert_array_equal(found.T, [expected, [0, 1, 1, 0]])

    write({1: "rarely", 2: "rarely", 5: "often", -9: "refused"})
    check([1, 1, 0, 2], positive="ill")
    check([1, 1, 0, NAN], missing=-9, positive=1)
    check([1, 2, 5, NAN], missing="refused", numbers="x")
    assert model_of(None, path=path).facts["classes"] == ("well", "ill")
    write({5: "5 or more", -9: "refused"})
    assert 'some of its values, -9 = "refused", 5 = "5 or more"' in refusal_of(None, path=path)
    check([1, 2, 5, NAN], missing=-9, numbers="x")
    write({-9: "refused"})
    assert 'add missing = [{ "x" = [-9] }]' in refusal_of(None, path=path)
    check([1, 2, 5, NAN], missing=[{"x": [-9]}])


def test_a_workbook_is_read_as_it_is_shown():
    rows = pd.DataFrame({"site": list("aabb"), "x": [0.5, 1, 0.5, 1], "y": [0, 1, 1, 0]})
    with pd.ExcelWriter("t.xlsx") as workbook:
        FRAME.to_excel(workbook, sheet_name="old")
        # pandas merges the cells of an index that repeat.
        rows.set_index(["site", "x"]).to_excel(workbook, sheet_name="rows", startrow=1, startcol=1)
        workbook.book.active, workbook.sheets["old"].sheet_state = 1, "hidden"
    assert values_of(None, path="t.xlsx").T.tolist() == [[0, 0, 1, 1], [*rows.x], [*rows.y]]


def test_a_folder_has_the_columns_of_all_its_files(tmp_path):
    (tmp_path / "parts").mkdir()
    pd.DataFrame({"x": [1, 2], "y": [0, 1]}).to_parquet("parts/a.parquet")
    pd.DataFrame({"x": [0.5], "y": [0], "z": [3.5]}).to_parquet("parts/b.parquet")
    expected = [[1, NAN, 0], [2, NAN, 1], [0.5, 3.5, 0]]
    np.testing.assert_array_equal(values_of(None, path="parts"), expected)


def test_a_first_column_without_a_name_does_not_vanish_in_silence():
    assert "first column has no name" in remarks_on(CLEAN.removeprefix("age"))[0]


def test_a_table_in_memory_is_the_same_table():
    for data in (FRAME, pl.from_pandas(FRAME), pa.Table.from_pandas(FRAME)):
        np.testing.assert_array_equal(values_of(None, path=None, data=data), VALUES)
    survey = pd.concat([FRAME[:1].map(lambda _: "What?"), FRAME]).assign(note="x")
    found = values_of(None, path=None, data=survey, subheaders=1, drop=survey.columns[-1:])
    np.testing.assert_array_equal(found, VALUES)
    assert "must be a table from pandas" in refusal_of(None, path=None, data=np.eye(2))
    assert "needs either path" in refusal_of(CLEAN, data=FRAME)


@pytest.mark.parametrize("codes", [["75", "13", "69", "13"], [75, 13, 69, 13]])
def test_a_declared_category_is_one_whatever_it_looks_like(codes):
    content = FRAME.assign(age=pd.Categorical(codes)).to_parquet()
    assert values_of(content, path="t.parquet")[:, 0].tolist() == [2, 0, 1, 0]
    assert values_of(None, path="t.parquet", numbers="age")[:, 0].tolist() == [75, 13, 69, 13]


def test_months_are_no_numbers():
    months = FRAME.assign(age=pd.period_range("2020-01", periods=4, freq="M"))
    assert '"age", which holds dates' in refusal_of(months.to_parquet(), path="t.parquet")


def test_na_is_a_category_where_it_is_declared():
    regions, kept = ["EU", "NA", "", "AS"], [1, 2, NAN, 0]
    np.testing.assert_array_equal(values_of(column(*regions), categories="x")[:, 0], kept)
    typed = FRAME.assign(age=regions).to_parquet()
    np.testing.assert_array_equal(values_of(typed, path="t.parquet")[:, 0], kept)
    assert 'counts "NA" as a gap' in remarks_on(column(*regions))[0]
    postcodes = values_of(column(75001, "NA", 13001), categories="x")
    np.testing.assert_array_equal(postcodes[:, 0], [1, NAN, 0])


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([70.5, 64, -999, 81], "-999"),
        ([-3.5, 2, -99.9, 9999, 1], "-99.9, 9999"),
        ([0, 0, -9, 0], "-9"),
        ([18, 45, -1, 80], "-1"),
        ([18, 45, 80, 99, 99, 99, 98], "98, 99"),
        ([1, 2, 5, 9, 9, 9], "9"),
        ([-999, -950, 40, 90_000], "-999"),
        ([-999, -4200.5, -999, 300, -999, -20], "-999"),
        ([-200] * 3 + [0.5, 2, 3.5, 4], "-200"),
        ([32767] * 3 + [k / 2 for k in range(11)], "32767"),
        ([1.7e38] + [k / 2 for k in range(11)], "1.7e+38"),
        ([1, 10, 100] * 3, None),
        ([1.35, 80, 101, 101], None),
        ([7.076, 2.5, 11.982, 900, 900, 900], None),
        ([-1000, -999, -998, 5], None),
        ([-1, 0, 1, 1], None),
        ([-9, -7.5, 3, 8], None),
        ([18, 45, 92, 99, 99, 99], None),
        ([1, 9, 1, 9, 9], None),
    ],
)
def test_a_code_for_a_gap_is_no_measurement(values, codes):
    if codes:
        assert f"holds {codes} apart" in refusal_of(column(*values))
    else:
        assert values_of(column(*values))[:, 0].tolist() == values


def advised(message):
    """The first option that each line of a refusal proposes."""
    options = {}
    for line in message.partition("which has")[2].splitlines():
        key, value = re.search(r'(\w+) = (\[.*?\](?=,|;|$)|"\S*"|\w+)', line).groups()
        value = tomllib.loads(f"value = {value}")["value"]
        options[key] = options[key] + value if key in options else value
    return options


def test_all_bad_columns_are_named_at_once_and_the_advice_works():
    rows = "".join(
        f"{[k / 2, '?', '.a'][k % 3]},{[1, 2, 99][k % 3]},{-999 if k == 3 else 99 + k % 2},"
        f"guest {k},2020-01-05,{k % 2}\n"
        for k in range(12)
    )
    options = advised(refusal_of(content := "a,b,c,guest,seen,y\n" + rows))
    assert options == {"missing": [".a", "?", {"b": [99]}, -999], "drop": ["guest", "seen"]}
    assert np.isnan(values_of(content, **options)).sum(axis=0).tolist() == [8, 4, 1, 0]


def test_rows_of_labels_under_the_header():
    labels = 'Your height?,Your pulse?,Were you ill?\n"{""Id"":1}","{""Id"":2}","{""Id"":3}"\n'
    clean = column(*np.arange(10) / 4)
    options = advised(refusal_of(survey := clean.replace("\n", "\n" + labels, 1)))
    assert options == {"subheaders": 2}
    np.testing.assert_array_equal(values_of(survey, **options), values_of(clean))


@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
@pytest.mark.parametrize("second", [4, 15])
@pytest.mark.parametrize("quote", "\"'")
def test_no_row_is_lost_to_stray_quotes(second, quote, line_end):
    content = column(*(quote if k in (3, second) else "ok" for k in range(20)))
    content = content.replace("\n", line_end)
    message = refusal_of(content, drop="x")
    assert f"a quote in line {1 + 4 * len(line_end)}" in message
    assert len(values_of(content, drop="x", **advised(message))) == 20


def test_no_row_is_lost_to_a_quote_that_is_never_closed():
    content = column(*["ok"] * 3000, '"ok', *["ok"] * 9)
    assert 'set quote = "none"' in refusal_of(content, drop="x", quote='"')
    assert len(values_of(content, drop="x", quote="none")) == 3010


def test_a_damaged_file_is_refused_or_keeps_all_its_rows():
    rng, clean = np.random.default_rng(0), column(*["ok", "fine"] * 4)
    for _ in range(15):
        text = list(clean)
        for place in rng.choice([k for k in range(6, len(clean)) if clean[k] != "\n"], 2):
            text[place] += rng.choice(list('""\',#;'))
        try:
            assert len(values_of("".join(text), drop="x")) == 8, "".join(text)
        except UsageError:
            continue


def test_a_list_of_positive_classes_hides_no_slip():
    graded = "x,y\n" + "".join(f"0.5,{k}\n" for k in (0, 1, 2, 3, 0))
    assert values_of(graded, positive=[1, 2, 3, 4])[:, 1].tolist() == [0, 1, 1, 1, 0]
    assert "such as positive = [1, 2]" in refusal_of(graded, positive=1)
    assert 'no class "ill"' in refusal_of(graded, positive=[1, "ill"])
    assert 'missing = { "y" = "?" }' in refusal_of(graded + "0.5,?\n", positive=[1])
    assert "holds -9 apart" in refusal_of(graded + "0.5,-9\n", positive=[1])


def test_tables_past_a_limit_are_refused_unread(tmp_path):
    for size, cause in (files.MOST_BYTES + 1, "larger than 2 GB"), (15 * 10**8, "a line of over"):
        with (tmp_path / "t.csv").open("wb") as sparse:
            sparse.truncate(size)
        assert cause in refusal_of(None)
    wide = "x," * 999 + "y\n"
    assert "100,001 rows of 1,000 columns; the limit" in refusal_of(wide + "1\n" * 100_001)
    assert "has 20,001 columns; the limit" in refusal_of(("1," * 20_000 + "1\n") * 3)
    pq.write_table(pa.table({f"x{k}": pa.nulls(10**6) for k in range(101)}), "t.parquet")
    assert "1,000,000 rows of 101 columns" in refusal_of(None, path="t.parquet")
