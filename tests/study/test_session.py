import pytest

import mcengine
from mcengine.study import session
from mcengine.study.session import long_run_warning

GRID = {"methods": ["logistic"], "d": 1000, "n": 10_000, "eta": 0.3, "separation": 2}


def test_run_warns_of_hours_before_it_starts_a_worker(tmp_path, capsys, monkeypatch):
    def stop(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(session, "open_executor", stop)
    for repetitions, warned in ((2, False), (100_000, True)):
        grid = GRID | {"repetitions": repetitions}
        with pytest.raises(KeyboardInterrupt):
            mcengine.run(grid, tmp_path, workers=1, report=False)
        assert ("hours on this machine" in capsys.readouterr().err) == warned


def test_the_wait_is_shared_by_the_cores_where_they_are_known():
    assert long_run_warning(7200, 4) is None
    assert "2.0 hours of one core's work" in long_run_warning(7200, None)
