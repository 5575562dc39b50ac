"""Users' components beside the built-in ones that they equal. Medians of 7 turns on one core."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import medians, print_table, time_text, times
from benchmarks.workloads import USUAL, worker_path

_REPETITIONS = 512
_SOURCE = """
import numpy as np
from mcengine import plugin

@plugin.method
def centroids(means):
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))

@plugin.method
def soft_lda(means, counts, d):
    difference = means[1] - means[0]
    threshold = np.sqrt(np.log(d) * (1 / np.maximum(counts, 1)).sum(axis=0))
    weights = np.sign(difference) * np.maximum(np.abs(difference) - threshold, 0)
    return plugin.LinearRule(weights, centre=means.mean(axis=0))

@plugin.method
def discriminant(means, sizes, estimated_covariance):
    bias = np.log(sizes[1] / sizes[0])
    return plugin.Discriminant(means[1] - means[0], means.mean(axis=0), estimated_covariance, bias)

@plugin.model
def own(d, separation, form="variance"):
    half, lags = np.full(d, separation / np.sqrt(d) / 2), np.arange(d)
    covariance = 1.0 if form == "variance" else np.eye(d)
    if form == "ar1":
        covariance = 0.6 ** np.abs(lags - lags[:, None])
    return plugin.GaussianClasses([-half, half], covariance)
"""
_AR1 = {"covariance": "ar1", "correlation": 0.6}
# What is timed, its keys, the keys of the built-in cell, and the repetitions of a turn.
_CASES = [
    ("a method over the class means", {"methods": "centroids"}, {}, _REPETITIONS),
    (
        "the same with a soft threshold, s = 10",
        {"methods": "soft_lda", "s": 10},
        {"s": 10},
        _REPETITIONS,
    ),
    ("`GaussianClasses` with one variance", {"model": "own"}, {}, _REPETITIONS),
    ("the same with `np.eye(d)`", {"model": {"name": "own", "form": "matrix"}}, {}, _REPETITIONS),
    ("the same with an AR(0.6) matrix", {"model": {"name": "own", "form": "ar1"}}, _AR1, 32),
    (
        "`Discriminant` with `estimated_covariance`, d = 50",
        {"methods": "discriminant", "d": 50},
        {"methods": {"name": "lda", "covariance_estimate": "estimated"}, "d": 50},
        16,
    ),
]


def main() -> None:
    lines = []
    with TemporaryDirectory() as folder:
        Path(folder, "own.py").write_text(_SOURCE)
        for name, own, built_in, count in _CASES:
            shared = USUAL | {"d": 1000, "repetitions": count}
            of_plugins = shared | own | {"plugins": str(Path(folder, "own.py"))}
            mine, theirs = medians(worker_path(of_plugins), worker_path(shared | built_in))
            lines.append(
                [name, time_text(mine / count), time_text(theirs / count), times(mine / theirs)]
            )
    print_table(["d = 1000", "its time", "built in", "ratio"], lines)
