import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mcengine.estimators import PatternLDA
from mcengine.grid.reading import read_grid
from tests.support.estimators import every_estimator, sample

x, y = sample(200, d=2, eta=0.1, gap=1)
EDGES, NAMES = [-9, 0.5, 1.5, 9], ["low", "middle", "high"]
BINS = pd.cut(x[:, 1], EDGES)
TEXT = pd.Series(pd.cut(x[:, 1], EDGES, labels=NAMES)).astype(object)
TABLE = pd.DataFrame({"size": x[:, 0], "grade": TEXT})
# "high" sorts first.
INDICATORS = np.where(np.isnan(x[:, 1:]), np.nan, BINS.codes[:, None] == [0, 1])
BY_HAND = np.column_stack([x[:, 0], INDICATORS])


def scores(table, kind=PatternLDA):
    return kind().fit(table, y).decision_function(table)


@every_estimator
def test_text_becomes_indicators_that_share_its_gaps(kind):
    np.testing.assert_allclose(scores(TABLE, kind), scores(BY_HAND, kind), atol=1e-8)
    assert kind().fit(TABLE, y).encoded_names_.tolist() == ["size", "grade=low", "grade=middle"]


@pytest.mark.parametrize(
    "table",
    [
        TABLE.astype({"grade": "category"}),
        TABLE.astype({"grade": "string"}),
        TABLE.astype({"grade": pd.ArrowDtype(pa.string())}),
        TABLE.assign(grade=BINS),
        TABLE.assign(grade=TEXT.fillna(" ").str.cat(np.where(y, " ", ""))),
        TABLE.assign(size=TABLE["size"].map(repr, na_action="ignore")),
        TABLE.set_axis(np.zeros(200, int)),
        TABLE.assign(country="France", nothing=None),
        TABLE.to_numpy(),
        TABLE.to_numpy().tolist(),
        pd.read_csv(io.StringIO(TABLE.to_csv(index=False)), dtype_backend="pyarrow"),
        pl.from_pandas(TABLE),
        pa.Table.from_pandas(TABLE),
    ],
    ids=lambda table: type(table).__name__,
)
def test_every_way_to_hold_the_table_gives_the_same_scores(table):
    np.testing.assert_allclose(scores(table), scores(BY_HAND), atol=1e-8)


@pytest.mark.parametrize("dtype", [object, "boolean", "category"])
def test_booleans_with_gaps_are_numbers(dtype):
    flags = pd.Series(x[:, 1] > 0, dtype=object).mask(np.isnan(x[:, 1]))
    expected = scores(TABLE.assign(grade=flags.astype(float)))
    np.testing.assert_allclose(scores(TABLE.assign(grade=flags.astype(dtype))), expected)


def test_a_declared_category_is_one_whatever_it_looks_like():
    codes = pd.Series(BINS.codes, dtype="Int64").mask(BINS.isna())
    for grade in (codes, codes.astype(float), TEXT.replace("low", "NA")):
        table = TABLE.assign(grade=grade)
        fitted = PatternLDA().fit(table.astype({"grade": "category"}), y)
        np.testing.assert_allclose(fitted.decision_function(table), scores(BY_HAND), atol=1e-8)
    decimals = pd.Series(x[:, 1]).map(Decimal, na_action="ignore")
    np.testing.assert_allclose(scores(TABLE.assign(grade=decimals)), scores(x))


def test_a_grid_reads_a_table_into_the_same_features():
    table = TABLE.assign(flag=x[:, 0] > 0, town=pd.Categorical(np.resize([75, 9, 13], 200)))
    model = {"name": "table", "data": table.assign(y=y), "target": "y"}
    cell = read_grid({"model": model, "methods": ["lda"], "n": 9}).experiments[0].cells[0]
    rows = cell.model.population(cell, None)
    features = np.where(np.isnan(rows.values)[:, rows._source], np.nan, rows._features(rows.values))
    ours, theirs = PatternLDA().fit(table, y), PatternLDA().fit(features, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)


def test_new_rows_are_read_by_the_training_levels():
    fitted = PatternLDA().fit(TABLE.astype({"grade": "category"}), y)
    new = pd.DataFrame({"size": 0.3, "grade": pd.Categorical(["high", "low", "odd", None])})
    by_hand = [[0.3, 0, 0], [0.3, 1, 0], [0.3, np.nan, np.nan], [0.3, np.nan, np.nan]]
    expected = PatternLDA().fit(BY_HAND, y).decision_function(by_hand)
    np.testing.assert_allclose(fitted.decision_function(new), expected)
    np.testing.assert_allclose(fitted.decision_function(new[3:].assign(grade=np.nan)), expected[3])
    with pytest.warns(UserWarning, match="'grade' were not seen in training, such as 'High'"):
        fitted.predict(new.assign(grade="High"))
    with pytest.raises(ValueError, match=r"'\?' in the column 'size'"):
        fitted.predict(new.assign(size="?"))
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(new[["grade", "size"]])


DAYS = pd.date_range("2020-01-01", periods=200)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (DAYS, "dates or times"),
        (DAYS.date, "dates or times"),
        (DAYS - DAYS[0], "dates or times"),
        (DAYS.to_period("M"), "dates or times"),
        (pd.array(DAYS.date, pd.ArrowDtype(pa.date32())), "dates or times"),
        ([datetime.time(9)] * 200, "dates or times"),
        (DAYS.strftime("%F"), 'such as "2020-01-01"'),
        (np.resize(DAYS[:3].strftime("%d/%m/%Y"), 200), 'such as "01/01/2020"'),
        (np.resize(["10.3%", "12%"], 200), '"10.3%", not a plain number'),
        (np.resize(["1,5", "2"], 200), "commas in its numbers"),
        (np.resize(["0", "1", "?", "n.a."], 200), r'also "\?", "n.a."'),
        ([f"P{number}" for number in range(200)], "hardly repeat"),
        ([*map(str, range(199)), "?"], r'also "\?"'),
        (np.resize(["Male", "male", "f"], 200), 'both "Male" and "male"'),
    ],
)
def test_a_column_that_cannot_be_read_is_named(column, message):
    with pytest.raises(ValueError, match=message) as error:
        PatternLDA().fit(TABLE.assign(odd=column), y)
    assert '"odd"' in str(error.value)


@pytest.mark.parametrize(
    ("values", "message"),
    [(["a", "?"], '"?"'), ([b"a", b"?"], '"?"'), (["a", ".b"], '".b"'), ([1.5, 2, -999], "-999")],
)
def test_what_may_be_a_gap_gets_a_warning(values, message):
    with pytest.warns(UserWarning, match="if that is a gap") as caught:
        PatternLDA().fit(TABLE.assign(odd=np.resize(values, 200)), y)
    assert message in str(caught[0].message)


def test_all_bad_columns_are_named_at_once():
    with pytest.raises(ValueError, match=r'(?s)"day".*"name"'):
        PatternLDA().fit(TABLE.assign(day=DAYS, name=[f"P{k}" for k in range(200)]), y)


def test_the_category_type_settles_a_doubt():
    children = pd.Categorical(np.resize(["0", "1", "2", "3+", "0"], 200))
    names = PatternLDA().fit(pd.DataFrame({"children": children}), y).encoded_names_
    assert names.tolist() == ["children=1", "children=2", "children=3+"]


def test_too_many_categories_are_refused():
    table = pd.DataFrame({"street": pd.Categorical([f"s{number}" for number in range(1002)])})
    with pytest.raises(ValueError, match='"street", which has over 1,000 categories'):
        PatternLDA().fit(table, np.arange(1002) % 2)


def test_a_column_that_was_empty_in_training_may_hold_text_later():
    fitted = PatternLDA().fit(TABLE.assign(remark=np.nan), y)
    np.testing.assert_allclose(fitted.decision_function(TABLE.assign(remark="x")), scores(TABLE))
