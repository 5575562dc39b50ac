"""Every built-in method beside its obvious peer, over d, n and η, in CPU time on one core.

An entry is our time to fit one data set over the peer's, so below 1 we are faster. It is the ratio
of the best of up to three turns. The classes overlap, and neighbouring features have a correlation
of 0.3. We fit up to eight data sets at once, as a run does. A dash marks a cell in which the peer
would take too long, or no pattern has rows enough for a fit. L-BFGS keeps scikit-learn's
tolerance, which leaves it about a hundred times further from the maximum than our fit.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.timing import cpu_seconds, print_table
from mcengine.engine.arrays import Array, with_nan
from mcengine.engine.cell import Cell
from mcengine.engine.methods.adam import ADAM
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.em_lda import EMLDA
from mcengine.engine.methods.em_logistic import EMLogistic
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.majority import Majority
from mcengine.engine.methods.mice import MICE
from mcengine.engine.methods.mixture_lda import MixtureLDA
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.methods.split_lda import SplitLDA
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import Sample
from mcengine.engine.problem import Problem
from mcengine.engine.training import GivenSamples, draw_training
from mcengine.tasks.costs import block_size
from tests.support.kernels import cell_of

Peer = Callable[[Sample], object]
Fit = Callable[[Array, Array], object]

SIZES = [
    (5, 100, 0.3),
    (5, 10_000, 0.3),
    (20, 1000, 0.05),
    (20, 10_000, 0.001),
    (100, 100, 0.3),
    (100, 10_000, 0.3),
    (100, 100_000, 0.3),
    (1000, 10_000, 0.3),
]


def perceptron(x: Array, y: Array) -> object:
    return linear_model.Perceptron(max_iter=50, tol=None, shuffle=False).fit(x, y)


def lbfgs(x: Array, y: Array) -> object:
    return linear_model.LogisticRegression(C=1e6).fit(x, y)


def lda(x: Array, y: Array) -> object:
    return LinearDiscriminantAnalysis(solver="lsqr").fit(x, y)


def class_means(x: Array, y: Array) -> object:
    return np.linalg.solve(np.eye(x.shape[1]), x[y].mean(axis=0) - x[~y].mean(axis=0))


def by_pattern(fit: Fit, rows: Sample) -> None:
    groups = Groups.of(rows.observed)
    for members in np.split(groups.order, groups.starts[1:]):
        seen, y = rows.observed[members[0]], rows.positive[members]
        if len(y) > 2 and seen.any() and y.any() and not y.all():
            fit(rows.x[members][:, seen], y)


def after_means(fit: Fit, rows: Sample) -> object:
    """NumPy fills the gaps, since `SimpleImputer` takes longer than some of the fits."""
    means = rows.x.sum(axis=0) / rows.observed.sum(axis=0)
    return fit(np.where(rows.observed, rows.x, means), rows.positive)


def after_chains(rows: Sample, count: int = 1, **options: Any) -> None:
    for seed in range(count):
        imputer = IterativeImputer(random_state=seed, **options)
        lbfgs(imputer.fit_transform(with_nan(rows.x, rows.observed)), rows.positive)


def moments(rows: Sample) -> tuple[Array, Array, Array]:
    """The class means, the deviations from them, and the pooled variances."""
    member = np.array([rows.positive, ~rows.positive], float)
    counts = member @ rows.observed
    means = member @ rows.x / counts
    deviations = (rows.x - member.T @ means) * rows.observed
    return means, deviations, (deviations**2).sum(axis=0) / (counts.sum(axis=0) - 2)


def pairwise(rows: Sample) -> tuple[Array, Array]:
    (means, deviations, _), seen = moments(rows), rows.observed.astype(float)
    return means[0] - means[1], deviations.T @ deviations / np.maximum(seen.T @ seen, 1)


def clipped_pairwise(rows: Sample) -> object:
    values, vectors = np.linalg.eigh(pairwise(rows)[1])
    return (vectors * values.clip(1e-3)) @ vectors.T


def two_programs(rows: Sample) -> None:
    (delta, covariance), (n, d) = pairwise(rows), rows.x.shape
    noise = np.sqrt(np.tile(covariance.diagonal(), 2) * np.log(d) / (n / 2))
    matrix, limits = np.vstack([covariance, -covariance]), np.append(delta, -delta)
    leaning = matrix - 2 * np.outer(noise, delta)
    pilot = linprog(np.ones(2 * d), np.hstack([leaning, -leaning]), limits + 8 * noise).x
    width = 2 * noise * np.sqrt(abs(delta @ (pilot[:d] - pilot[d:])) + 2)
    linprog(np.ones(2 * d), np.hstack([matrix, -matrix]), limits + width)


def plain_em(rows: Sample) -> None:
    """EM for two normal classes, pattern by pattern, to our tolerance or for 25 steps."""
    (means, _, variances), groups = moments(rows), Groups.of(rows.observed)
    member, covariance = np.array([rows.positive, ~rows.positive], float), np.diag(variances)
    for _ in range(25):
        centres, spread = member.T @ means, np.zeros(covariance.shape)
        filled = rows.x - centres
        for members in np.split(groups.order, groups.starts[1:]):
            seen = rows.observed[members[0]]
            slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
            filled[members] = filled[members][:, seen] @ slopes
            spread += len(members) * (covariance - covariance[:, seen] @ slopes)
        shifts = member @ filled / member.sum(axis=1, keepdims=True)
        filled -= member.T @ shifts
        means, earlier = means + shifts, covariance
        covariance = (filled.T @ filled + spread) / len(filled)
        if np.abs(covariance - earlier).max() < 1e-6:
            break


def saem(rows: Sample) -> object:
    from misaem import SAEMLogisticRegression

    peer = SAEMLogisticRegression(var_cal=False, ll_obs_cal=False, random_state=0)
    return peer.fit(with_nan(rows.x, rows.observed), rows.positive.astype(int), progress_bar=False)


def contests() -> Iterator[tuple[Method, str, Peer, range | list[int]]]:
    """Each method, its peer, and the positions in SIZES at which they meet."""
    everywhere, repeating = range(len(SIZES)), range(4)
    dummy: Fit = DummyClassifier().fit
    yield Majority(), "`DummyClassifier`", lambda rows: dummy(rows.x, rows.positive), everywhere
    yield LDA("diagonal"), "NumPy", moments, everywhere
    yield SparseLDA("diagonal"), "NumPy", moments, everywhere
    yield LDA("estimated"), "NumPy, eigenvalues clipped", clipped_pairwise, everywhere
    yield LDA(impute="mean"), "scikit-learn", partial(after_means, lda), everywhere
    yield SplitLDA("estimated"), "scikit-learn by pattern", partial(by_pattern, lda), repeating
    yield MixtureLDA(), "NumPy by pattern", partial(by_pattern, class_means), repeating
    for kind, name, fit in (
        (Perceptron, "scikit-learn", perceptron),
        (LogisticRegression, "L-BFGS", lbfgs),
    ):
        yield kind(), f"{name} by pattern", partial(by_pattern, fit), repeating
        yield kind(impute="mean"), name, partial(after_means, fit), everywhere
    yield LogisticRegression(impute="iterative"), "`IterativeImputer`", after_chains, range(5)
    multiple = partial(after_chains, count=2, sample_posterior=True, max_iter=5)
    yield MICE(2, use_y=False), "2 × `IterativeImputer`", multiple, repeating
    yield EMLDA(), "NumPy by pattern", plain_em, range(5)
    yield EMLogistic(), "`misaem`", saem, [0]
    yield ADAM(), "`linprog`", two_programs, range(6)


def time_ratio(method: Method, peer: Peer, cell: Cell, data: GivenSamples) -> float:
    rows = data.rows[: block_size(cell, method)]
    ours, theirs = [], []
    while len(ours) < 3 and sum(ours + theirs) < 1.5:
        ours.append(cpu_seconds(lambda: method.fit(GivenSamples(rows, data.truth)), 1))
        theirs.append(cpu_seconds(lambda: peer(rows[0]), 1))
    return min(ours) / len(rows) / min(theirs)


def main() -> None:
    table = [[f"`{method.title}`", name] for method, name, _, _ in contests()]
    for position, (d, n, eta) in enumerate(SIZES):
        cell = cell_of(d, n=n, eta=eta, separation=3.0, covariance="ar1", correlation=0.3)
        drawn = draw_training(Problem(cell, 0), range(min(8, block_size(cell, Perceptron()))))
        data = GivenSamples(drawn.rows, drawn.truth)
        for line, (method, _, peer, positions) in zip(table, contests(), strict=True):
            with warnings.catch_warnings(action="ignore"):  # The peers warn of their convergence.
                meet = position in positions
                line.append(f"{time_ratio(method, peer, cell, data):.2g}" if meet else "–")
    sizes = [f"d = {d}, n = {n:,}, η = {eta}" for d, n, eta in SIZES]
    print_table(["method", "peer", *sizes], table)
