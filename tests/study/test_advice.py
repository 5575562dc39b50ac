"""`plan` and `run` point to `integrate`, and `run` warns of a long wait."""

import pytest

import mcengine
from mcengine.grid.reading import read_grid
from mcengine.study import running
from mcengine.study.planning import plan
from mcengine.tasks.advice import integration_advice, long_run_warning

GRID = {"methods": ["lda"], "d": 20, "n": 50, "eta": 0.3, "separation": 3, "repetitions": 2}
AR1 = {"covariance": "ar1", "correlation": 0.5}


@pytest.mark.parametrize(
    ("keys", "gain"),
    [
        (AR1, "make the Bayes risk exact"),
        ({"mechanism": "mnar"}, "make risks exact"),
        ({"mechanism": "mar", "d": 8} | AR1, "make risks exact"),
        ({"mechanism": "mar", "d": 500}, "run several times faster"),
        ({}, None),
        (AR1 | {"d": 12}, None),
        (AR1 | {"mechanism": "mnar"}, None),
        (AR1 | {"evaluation": "integrate"}, None),
        ({"mechanism": "mnar", "evaluation": "test_set"}, None),
    ],
)
def test_the_advice_names_a_gain_only_where_there_is_one(keys, gain):
    advice = integration_advice(read_grid(GRID | keys))
    assert [gain in line for line in advice] == ([True] if gain else [])


def test_plan_and_run_give_the_advice_and_following_it_makes_rows_exact(tmp_path, capsys):
    grid = GRID | {"mechanism": "mnar", "n_test": 100}
    (notice,) = plan(grid, tmp_path, workers=1).notices
    mcengine.run(grid, tmp_path, workers=1, report=False)
    assert capsys.readouterr().err.count(notice) == 1 and '"integrate"' in notice
    study = mcengine.run(grid | {"evaluation": "integrate"}, tmp_path, workers=1, report=False)
    assert set(study.rows().evaluated_by) == {"exact"}
    assert "integrate" not in capsys.readouterr().err


def test_run_warns_of_hours_before_it_starts_a_worker(tmp_path, capsys, monkeypatch):
    def stop(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "open_executor", stop)
    for repetitions, warned in ((2, False), (100_000, True)):
        grid = GRID | AR1 | {"d": 1000, "n": 10_000, "repetitions": repetitions}
        with pytest.raises(KeyboardInterrupt):
            mcengine.run(grid, tmp_path, workers=1, report=False)
        assert ("hours on this machine" in capsys.readouterr().err) == warned


def test_the_wait_is_shared_by_the_cores_where_they_are_known():
    assert long_run_warning(7200, 4) is None
    assert "2.0 hours of one core's work" in long_run_warning(7200, None)
