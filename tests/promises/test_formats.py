"""The folders are never written again: they hold every later release to their rows and ids."""

import shutil

import pandas as pd
import pytest

import mcengine
from mcengine.study.replaying import replay
from tests.support.runs import KEY, ROOT, run_here, stored, write_grid

DATA = ROOT / "tests/data"
FORMATS = sorted(path.name for path in DATA.glob("format_*"))


def tables_of(folder):
    names = "risk", "separability", "metrics", "folds"
    return [name for name in names if (folder / name).is_dir()]


@pytest.mark.parametrize("name", FORMATS)
def test_it_opens_whole_with_the_means_that_it_had(name):
    folder = DATA / name / "stored"
    study, rows = mcengine.load(folder), stored(folder)
    assert study.complete
    assert len(study.rows()) == len(rows) + len(stored(folder, "separability"))
    means = study.summary().query("metric == 'risk'").groupby(["cell", "method"])["mean"].first()
    expected = rows.groupby(["cell", "method"]).risk.mean()
    pd.testing.assert_series_equal(means, expected, check_names=False, rtol=1e-12)


def test_format_2_keeps_its_options_bounds_and_former_defaults():
    study = mcengine.load(DATA / "format_2/stored")
    assert set(study.rows().model_spread.dropna()) == {0.5, 1, 2}
    assert set(study.claims().query("claim == 'modest'").bound) == {0.1875, 0.375}
    assert set(study.rows().query("method == 'mice'").method_draws) == {"normal"}


def test_format_3_keeps_its_answer_bounds_and_choices():
    study = mcengine.load(DATA / "format_3/stored")
    assert study.answers().value.tolist() == [43]
    assert set(study.claims().query("claim == 'modest'").bound) == {0.5}
    assert set(study.rows().tuned_scale.dropna()) <= {0.5, 2}
    assert study.rows().tuned_scale.count() == 2


def test_an_old_tables_report_no_longer_calls_its_intervals_conditional(tmp_path):
    folder = shutil.copytree(DATA / "format_2/stored", tmp_path / "stored")
    page = mcengine.load(folder).report().read_text(encoding="utf-8")
    assert "The columns of table.csv" in page
    assert "Intervals are conditional" not in page


@pytest.mark.parametrize("name", FORMATS)
def test_each_row_is_repeated_or_named_as_an_earlier_definition(name):
    folder = DATA / name / "stored"
    checked = replay(folder, None, None, 10**6)
    assert checked.mismatches == []
    assert all("an earlier definition" in reason for reason in checked.passed_over)
    total = sum(len(pd.read_parquet(folder / table)) for table in tables_of(folder))
    assert checked.rows + checked.passed_over.total() == total
    assert checked.rows > 0


@pytest.mark.parametrize("own_grid", [False, True], ids=["from the files", "from the folder"])
@pytest.mark.parametrize("name", FORMATS)
def test_it_is_continued_to_the_rows_of_a_new_folder_and_loses_none(name, own_grid, tmp_path):
    source = shutil.copytree(DATA, tmp_path / "data") / name
    out, text = source / "stored", (source / "grid.toml").read_text()
    text = text.replace("repetitions = 2", "repetitions = 3")
    fresh = run_here(write_grid(source, text), tmp_path / "fresh")
    grid = source / "grid.toml"
    if own_grid:
        out = shutil.move(out, tmp_path / "sent")
        shutil.rmtree(tmp_path / "data")
        grid = write_grid(out, text)
    assert run_here(grid, out).complete
    ours, theirs = (study.rows().drop(columns="version") for study in (mcengine.load(out), fresh))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7, atol=1e-9)
    for table in tables_of(DATA / name / "stored"):
        before = pd.read_parquet(DATA / name / "stored" / table)
        places = [place for place in (out / table, out / "superseded" / table) if place.is_dir()]
        after = pd.concat(map(pd.read_parquet, places))
        key = [column for column in (*KEY, "metric", "version") if column in before]
        kept = before[key].merge(after, on=key, validate="1:1")
        pd.testing.assert_frame_equal(kept[before.columns], before, check_exact=True)
