"""Cell ids and numbers as release 1.0.0 gave them. The files are never written again."""

import json

import pandas as pd
import pytest

import mcengine
from mcengine.study.archive.corrections import correction_of
from tests.support.runs import KEY, ROOT, run_here

PINNED = ROOT / "tests/data/pinned"


def near(value):
    # A standard error or a difference of two risks is only as accurate as the risks are.
    return pytest.approx(value, rel=1e-7, abs=1e-9) if isinstance(value, float) else value


def plain(value):
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if pd.isna(value) else value


def test_a_row_keeps_its_numbers_unless_a_correction_names_it(tmp_path):
    """So nobody can change how a row is computed and forget the folders that hold it."""
    rows = run_here(PINNED / "grid.toml", tmp_path).rows()
    columns, *pinned = json.loads((PINNED / "rows.json").read_text("utf-8"))
    today = {
        tuple(map(plain, key)): row
        for key, row in zip(rows[KEY].values, rows[columns].values, strict=True)
    }
    repeated = 0
    for values in pinned:
        old = dict(zip(columns, values, strict=True))
        if not correction_of(
            old | {"method": old["method"] or "", "metric": None, "version": "1.0.0"}
        ):
            assert list(map(plain, today[tuple(old[key] for key in KEY)])) == list(
                map(near, values)
            )
            repeated += 1
    assert repeated > len(pinned) / 3


@pytest.mark.parametrize(
    ("table", "kept"),
    [("summary", ["mean", "se", "repetitions"]), ("claims", ["claim", "bound"])],
)
def test_a_folder_of_format_1_has_the_same_means_and_bounds(table, kept):
    frame = getattr(mcengine.load(ROOT / "tests/data/format_1/stored"), table)()
    columns, *rows = json.loads((PINNED / f"format_1_{table}.json").read_text("utf-8"))
    assert set(columns) <= set(frame.columns)
    for column in ("cell", "method", *kept):
        assert list(map(plain, frame[column])) == [near(row[columns.index(column)]) for row in rows]
