"""Covariance files as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import mcengine.plugin
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from tests.support.runs import run_here

GRID = {"methods": ["lda"], "n": 200, "eta": 0.3, "separation": 3, "repetitions": 3}
MATRIX = np.array([[2, 0.5, 0], [0.5, 2, 1], [0, 1, 2]])
PLAIN = "2,0.5,0\n0.5,2,1\n0,1,2\n"
FROM_R = '"","a","b","c"\n"a",2,0.5,0\n"b",0.5,2,1\n"c",0,1,2\n'
FROM_EXCEL = "\ufeff2;0,5;0\r\n0,5;2;1\r\n0;1;2\r\n"
NUMBERED, NAMED = pd.DataFrame(MATRIX), pd.DataFrame(MATRIX, list("abc"), list("abc"))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cell_with(covariance):
    return read_grid(GRID | {"covariance": covariance}).experiments[0].cells[0]


def cell_from(text, **options):
    Path("c.csv").write_bytes(text.encode())
    return cell_with({"path": "c.csv", **options} if options else "c.csv")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN, {}),
        (FROM_R, {}),
        (FROM_R.replace('""', "variable"), {}),
        (FROM_R.partition("\n")[2], {}),
        (FROM_EXCEL, {"decimal": ","}),
        ("Covariances\n" + PLAIN.replace("\n", ",\n") + ",,,\n", {"skip": 1}),
        ("Covariances\n\n" + PLAIN.replace(",", ";"), {}),
        ("Covariances,,,\n" + FROM_R, {}),
        (PLAIN.replace(",", "   "), {"separator": " "}),
        (FROM_R.replace('\n"a"', "\n1").replace('\n"b"', "\n2").replace('\n"c"', "\n3"), {}),
        (NUMBERED.to_csv(), {}),
        ("1,2,3\n" + PLAIN, {}),
        (FROM_R + "\nN = 200\n", {}),
        (NUMBERED.to_csv(index=False), {}),
        (NAMED.to_csv(index=False), {}),
    ],
)
def test_these_are_the_same_matrix_and_set_d(text, options):
    cell = cell_from(text, **options)
    np.testing.assert_array_equal(cell.matrix, MATRIX)
    np.save("c.npy", MATRIX)
    assert cell.id == read_grid(GRID | {"covariance": "c.npy", "d": 3}).experiments[0].cells[0].id


def test_binary_files():
    np.savez_compressed("c.npz", sigma=MATRIX)
    NAMED.to_parquet("c.parquet")
    NAMED.rename_axis("variable").to_parquet("index.parquet")
    NAMED.reset_index().to_parquet("column.parquet")
    NAMED.to_excel("c.xlsx")
    for name in ("c.npz", "c.parquet", "index.parquet", "column.parquet", "c.xlsx", MATRIX, NAMED):
        np.testing.assert_array_equal(cell_with(name).matrix, MATRIX)
    factors = mcengine.plugin.FactorCovariance([1, 2], 0.5)
    np.testing.assert_array_equal(cell_with(factors).matrix, [[1.5, 2], [2, 4.5]])
    np.savez("c.npz", sigma=MATRIX, mu=MATRIX[0])
    with pytest.raises(UsageError, match=r"holds 2 arrays \(sigma, mu\)"):
        cell_with("c.npz")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FROM_EXCEL, '{ path = "…", decimal = "," }'),
        ("2,5;0,5\n0,5;2,5\n", 'decimal = ","'),
        (PLAIN.replace(",", " "), '"|" or " "'),
        ("2,5\t0,5\n0,5\t2,5\n", 'decimal = ","'),
        (",a,b\na,2,\nb,,\n", "has 1 row and 2 columns of numbers"),
        ("2,0.5,0\n0.5,2,1\n", "has 2 rows and 3 columns of numbers"),
        ("2,0.5\n1,1\n0.5,2\n", "has 3 rows and 2 columns of numbers"),
        ("2,,\n0.5,2,\n0,1,2\n", "a gap in row 1, column 2"),
        (PLAIN[1:], "a gap in row 1, column 1"),
        (PLAIN.replace("1,2", "1*,2"), '"1*" in row 3, column 2'),
        ("4e8,0,0\n0,1,0.8\n0,-0.8,1\n", "not symmetric: row 2, column 3 holds 0.8"),
        ("4e8,0,0\n0,1e-4,2e-4\n0,2e-4,1e-4\n", "not positive definite"),
    ],
)
def test_the_cause_is_named(text, cause):
    with pytest.raises(UsageError) as caught:
        cell_from(text)
    assert cause in str(caught.value)


def test_two_sheets_of_a_workbook_are_two_matrices():
    with pd.ExcelWriter("c.xlsx") as workbook:
        NAMED.to_excel(workbook, sheet_name="one")
        (2 * NAMED).to_excel(workbook, sheet_name="two")
    sheets = [{"path": "c.xlsx", "sheet": name} for name in ("one", "two")]
    cells = read_grid(GRID | {"covariance": sheets}).experiments[0].cells
    assert sorted(cell.matrix[0, 0] for cell in cells) == [2, 4]


def test_units_do_not_matter():
    """With signal on the first feature alone, the others' units cannot change the Bayes risk."""
    correlations, spreads = np.full((3, 3), 0.3) + 0.7 * np.eye(3), np.array([2e5, 1, 0.1])
    np.save("plain.npy", correlations)
    np.save("scaled.npy", correlations * np.outer(spreads, spreads))
    study = run_here(GRID | {"covariance": ["plain.npy", "scaled.npy"], "s": 1}, "out")
    risks = study.rows().bayes_risk
    assert len(risks) == 6
    assert risks.min() == pytest.approx(risks.max(), rel=1e-9)


def test_the_folder_keeps_a_copy():
    Path("c.csv").write_bytes(FROM_EXCEL.encode())
    run_here(GRID | {"covariance": {"path": "c.csv", "decimal": ","}}, "out")
    Path("c.csv").unlink()
    assert mcengine.load("out").complete
    assert run_here("out/grid.toml", "out").complete


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("spread", [0, 2])
def test_factors_give_the_study_of_their_matrix(rank, spread):
    rng = np.random.default_rng(rank)
    own = 1 + spread * rng.random(8)
    factors = mcengine.plugin.FactorCovariance(rng.standard_normal((8, rank)), own)
    grid = GRID | {"methods": ["bayes", "lda"], "covariance": [factors, np.array(factors)]}
    run_here(grid | {"sigma": 2}, Path("out"))
    study = mcengine.load("out")
    rows, bounds = study.rows().query("method == 'bayes'"), study.claims().dropna(subset="bound")
    assert rows.covariance.nunique() == 2
    for values in (rows.risk, rows.snr, bounds.query("claim == 'estimation'").bound):
        assert len(values) >= 2
        np.testing.assert_allclose(values, values.iloc[0], rtol=1e-9)


def test_factors_of_very_many_features_stay_factors():
    shapes = (30_000, 1), (20_000, 2)  # with the variances, the same 60,000 ones
    wide, narrow = (mcengine.plugin.FactorCovariance(np.ones(each), 1) for each in shapes)
    assert cell_with(wide).covariance != cell_with(narrow).covariance
    keys = {"methods": ["bayes"], "covariance": wide, "eta": 0, "separation": 3, "repetitions": 1}
    (risk,) = run_here(keys | {"s": 5}, Path("out")).rows().risk
    assert risk == pytest.approx(ndtr(-1.5))
