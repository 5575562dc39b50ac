import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.runs import ROOT, run_here, write_grid

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# It would also draw numbers that it finds in imported source, so examples would follow test order.
providers._get_local_constants = lambda: providers._local_constants

# Files and folders of tests/ that `make quick` runs: the promises, and something of every area.
QUICK = (
    "promises",
    "test_public.py",
    "cluster/test_scheduler.py",
    "engine/methods",
    "engine/risk/test_probing.py",
    "engine/risk/test_reference_values.py",
    "engine/test_covariances.py",
    "engine/test_training.py",
    "estimators/test_discriminant.py",
    "estimators/test_encoding.py",
    "plugin/test_mistakes.py",
    "reports/analysis/test_intervals.py",
    "reports/analysis/test_standings.py",
    "reports/figures",
    "study/test_session.py",
    "study/test_precision.py",
    "usercode/test_code_hash.py",
    "grid/test_labels.py",
    "grid/test_spelling.py",
    "store",
    "datasets/test_table_files.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.path.is_relative_to(ROOT / "tests" / each) for each in QUICK):
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """Children inherit a signal that nohup or `&` ignores, but not a handler that does nothing."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


class Troubled:
    """A study of lda and an own method, whose cell at d = 3 makes trouble on request."""

    def __init__(self, folder):
        self.folder, self.control, self.out = folder, folder / "control", folder / "out"
        self.control.mkdir()
        shutil.copy(ROOT / "tests/support/troublemakers.py", folder)
        own = {
            "name": "centroid",
            "estimator": "troublemakers.py:Centroid",
            "params": {"control": str(self.control)},
        }
        keys = {"d": [3, 6, 20], "n": 60, "eta": 0.2, "snr": 1, "n_test": 200, "repetitions": 12}
        self.grid = write_grid(folder, keys | {"methods": ["lda", own]})

    def ask(self, trouble):
        (self.control / trouble).touch()

    def calm(self):
        for path in self.control.iterdir():
            path.unlink()

    def held(self):
        return [int(path.name.removeprefix("held-")) for path in self.control.glob("held-*")]

    def undisturbed(self):
        self.calm()
        return run_here(self.grid, self.folder / "undisturbed").path


@pytest.fixture
def troubled(tmp_path):
    study = Troubled(tmp_path)
    yield study
    study.calm()
