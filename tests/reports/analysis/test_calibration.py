"""A small part of the calibration benchmark. It catches the gross faults."""

from importlib import import_module
from itertools import islice

import numpy as np
import pytest

from benchmarks.calibration.measuring import Figure


@pytest.mark.parametrize(
    ("part", "effort", "count"),
    [
        ("simulated", 0.04, 2),
        ("odd_values", 0.03, 6),
        ("failures", 0.04, 4),
        ("tables", 0.1, 8),
        ("rare_masks", 0.05, 3),
    ],
)
def test_no_figure_is_on_the_wrong_side(part, effort, count):
    figures = list(islice(import_module(f"benchmarks.calibration.{part}").figures(effort), count))
    assert len(figures) == count
    assert [figure.line for figure in figures if not figure.sound] == []


def test_a_wrong_figure_is_noticed():
    most = np.arange(20) < 13
    assert not Figure("", "", most, at_least=0.95).sound
    assert not Figure("", "", ~most, at_most=0.05).sound
    assert Figure("", "", most, at_least=0.7).sound
