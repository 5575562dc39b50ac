import tracemalloc

import pytest

from mcengine.engine.block import Job, compute
from mcengine.engine.methods.adam import ADAM
from mcengine.engine.methods.em_lda import EMLDA
from mcengine.engine.methods.em_logistic import EMLogistic
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.mice import MICE
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.problem import Problem
from mcengine.tasks.costs import BASE_BYTES, peak_bytes, seconds
from tests.support.kernels import cell_of

DEAR = [EMLDA(), EMLogistic(), MICE(4), ADAM(), LogisticRegression(impute="iterative", mask=True)]
every_method = pytest.mark.parametrize("method", DEAR, ids=lambda method: method.title)


@every_method
def test_a_size_beyond_reach_is_refused_with_its_time(method):
    usual = cell_of(100, n=1000, eta=0.3, snr=1.0)
    assert method.refusal(usual) is None
    assert seconds(usual, method) > method.effort(usual).seconds > 0
    assert "hours" in method.refusal(cell_of(50_000, n=100_000, eta=0.3, snr=1.0))


@every_method
def test_the_forecast_of_memory_covers_a_fit(method):
    cell = cell_of(5, n=30_000, eta=0.5, snr=1.0, n_test=100)
    compute(Problem(cell_of(5, n=200, eta=0.1, snr=2.0), 0), [Job(method)], [0])  # for its imports
    tracemalloc.start()
    try:
        compute(Problem(cell, 0), [Job(method)], [0])
        used = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    plain = peak_bytes(cell, [Job(Perceptron())], 1) - BASE_BYTES
    assert used < plain + method.effort(cell).working_bytes
