"""Bayes risks that a few rare masks carry, against sums over all masks."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from benchmarks.calibration.measuring import PLUGINS, Figure, copies, coverage, study_of

_AR1 = {"d": 14, "s": 2, "covariance": "ar1", "correlation": 0.6, "separation": 6}


def _ar1_risks(d: int = 14) -> tuple[np.ndarray, np.ndarray]:
    """For each mask of `_AR1`: its number of gaps, and its Bayes risk."""
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
    delta = 1.0 * (np.arange(d) < 2)
    delta *= 6 / np.sqrt(delta @ np.linalg.solve(covariance, delta))
    seen = np.array(list(itertools.product([0.0, 1.0], repeat=d)))
    blocks = covariance * seen[:, None] * seen[..., None] + np.eye(d) * (1 - seen[:, None])
    weights = np.linalg.solve(blocks, (seen * delta)[..., None])[..., 0]
    return d - seen.sum(axis=1), ndtr(-np.sqrt(weights @ delta) / 2)


def figures(effort: float) -> Iterator[Figure]:
    gaps, risks = _ar1_risks()
    cut_short = ndtr(-5 * np.sqrt(np.arange(100) / 100)).mean()
    cases = {
        "`mcar`, `ar1`, d = 14, s = 2, η = 0.01": (
            _AR1 | {"eta": 0.01},
            risks @ (0.01**gaps * 0.99 ** (14 - gaps)),
        ),
        "the same under `fixed`, η = 0.15": (
            _AR1 | {"eta": 0.15, "mechanism": "fixed"},
            risks[gaps == 2].mean(),
        ),
        "a user's `dropout`, d = 100, η = 0.001": (
            {"d": 100, "separation": 10, "eta": 0.001, "mechanism": "dropout", "plugins": PLUGINS},
            0.999 * ndtr(-5) + 0.001 * cut_short,
        ),
    }
    for case, (keys, truth) in cases.items():
        grid = keys | {"methods": ["bayes"], "repetitions": 20} | copies(100 * effort)
        with study_of(grid, effort) as study:
            lines = study.summary().query("metric == 'risk'")
        # An exact risk has no interval, and is good to seven digits.
        lines = lines.assign(low=lines.low * (1 - 1e-7), high=lines.high * (1 + 1e-7))
        yield coverage(case, lines, truth)
