import mcengine
from mcengine.reports.analysis.intervals import Estimate
from tests.support.runs import assert_same_bits, run_here, stored

GRID = {
    "methods": ["bayes", "lda", "sparse_lda"],
    "d": [3, 20, 200],
    "s": 3,
    "n": 2000,
    "eta": 0.3,
    "separation": 3,
    "repetitions": 10,
    "precision": 0.1,
    "max_repetitions": 500,
}


def narrow(rows, count, precision):
    for _, values in rows[rows.repetition < count].groupby("method").excess_risk:
        low, high = Estimate.of(values.to_numpy()).hall(0.02)
        if (high - max(low, 0)) / 2 > precision * values.mean():
            return False
    return True


def test_a_cell_stops_at_the_first_doubling_that_is_precise_enough(tmp_path):
    study = run_here(GRID | {"methods": ["bayes", "lda"]}, tmp_path)
    counts = []
    for _, rows in study.rows().groupby("d"):
        rounds = [10, 20, 40, 80, 160, 320, 500]
        counts.append(next(count for count in rounds if narrow(rows, count, 0.1)))
        assert rows.groupby("method").size().tolist() == [counts[-1]] * 2
    assert counts[0] > counts[1] > counts[2]
    assert len(stored(tmp_path)) == 2 * sum(counts)


def test_rows_are_the_same_after_losing_any_part(tmp_path):
    clean, out = (run_here(GRID, tmp_path / name).path for name in ("clean", "out"))
    for index in (1, -1):
        sorted((out / "risk").iterdir())[index].unlink()
        assert not mcengine.load(out).complete
        assert run_here(GRID, out).complete
        assert_same_bits(clean, out)


def test_the_report_names_cells_that_fall_short_and_a_looser_goal_hides_rows(tmp_path):
    grid = GRID | {"methods": ["lda"], "max_repetitions": 60}
    study = run_here(grid, tmp_path)
    assert study.complete
    assert "10% is not reached in 1 cell (d = 3)" in study.report().read_text(encoding="utf-8")
    assert len(run_here(grid | {"precision": 1}, tmp_path).rows()) < len(stored(tmp_path))
