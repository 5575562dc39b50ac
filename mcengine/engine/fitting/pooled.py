"""Estimates that the LDA methods share: variances, a covariance with gaps, the prior.

Each correlation of a pairwise covariance comes from its own rows, so together they may form no
valid matrix. Shrinking them all alike would let one rare column harm all others. So the columns
join in tiers of similar rarity, the commonest first, and a tier's correlations are shrunk only
until its variance given the earlier tiers exceeds the noise that the gaps add. That noise is 0 on
complete data, and vanishes as n grows.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mcengine.engine.arrays import Array, ratio

_SMALLEST_FLOOR, _STRONGEST_FLOOR = 1e-8, 0.5
# Within a tier, the odds of a gap differ by at most this factor.
_TIER_WIDTH = 3.0
# A column with this few values gets about half of its weight.
_HANDFUL = 5


def log_odds_of(sizes: Array) -> Array:
    """log(n₁/n₋₁) along the last axis. An absent class gets 1e-12 of a row, to stay finite."""
    logs = np.log(np.maximum(sizes, 1e-12))
    return logs[..., 0] - logs[..., 1]


def prior_log_odds(positive: Array) -> float:
    """The same, from labels (n,) that are True for +1."""
    return float(log_odds_of(np.bincount(~positive, minlength=2)))


def varying(squares: Array, delta: Array, means: Array, counts: Array | int) -> Array:
    """False for a constant coordinate, whose squares and δ are the rounding errors of its means."""
    rounding = np.finfo(float).eps * counts * np.abs(means)
    return np.asarray((np.abs(delta) > rounding) | (squares > counts * rounding**2))


def pooled_variances(squares: Array, freedom: Array, delta: Array) -> Array:
    """squares/freedom, made positive.

    Without degrees of freedom, the gap δ between the class means sets the scale. A coordinate that
    is constant within each class gets a tiny share of δ², so that it decides. One that is constant
    altogether has δ = 0 and no weight, whatever its variance.
    """
    variances = np.where(freedom > 0, ratio(squares, freedom), delta**2 / 4)
    variances = np.maximum(variances, 1e-12 * delta**2)
    return np.where(variances > 0, variances, 1.0)


def pairwise_covariance(
    x: Array, observed: Array, labels: Array, weights: Array | None = None
) -> Array:
    """The covariance (d, d) within the classes, each entry from the rows that show both columns.

    x (n, d) is 0 where it is not `observed`, and `labels` (n,) number the classes from 0. A row of
    weight 2 counts as two rows. The result is positive definite. On complete data of full rank it
    is the maximum likelihood estimate, which scikit-learn's LDA uses.
    """
    labels, weights = np.asarray(labels, np.intp), np.ones(len(x)) if weights is None else weights
    members = (labels == np.arange(labels.max() + 1)[:, None]) * weights
    counts, n = members @ observed.astype(float), weights.sum()
    means = ratio(members @ x, counts)
    deviations = means.take(labels, axis=0)
    np.subtract(x, deviations, out=deviations)
    deviations *= observed
    squares = weights @ np.square(deviations)
    centre = ratio((counts * means).sum(axis=0), counts.sum(axis=0))
    shifts = (means - centre) * (counts > 0)
    gaps, freedom = np.ptp(shifts, axis=0), np.maximum(counts - 1, 0).sum(axis=0)
    used = varying(squares, gaps, centre, len(x))
    deviations[:, ~used] = 0.0
    variances = pooled_variances(squares * used, freedom, gaps * used)
    overall = ratio(squares + (counts * shifts**2).sum(axis=0), counts.sum(axis=0))
    matrix = repaired_covariance(deviations, observed, weights, counts > 0, variances, overall)
    matrix *= max(n - len(members), 1) / n
    return matrix


def repaired_covariance(
    deviations: Array,
    observed: Array,
    weights: Array,
    groups_seen: Array,
    variances: Array,
    overall: Array,
) -> Array:
    """The unbiased pairwise covariance (d, d), made positive definite.

    `deviations` (n, d) are taken from the means of G groups, and are 0 at the gaps. `groups_seen`
    (G, d) says which of those means exist. The `variances` (d,) are pooled within the groups, and
    the `overall` ones ignore the groups.
    """
    n, d, groups = weights.sum(), len(variances), groups_seen.astype(float)
    pairs = np.full((d, d), n) if observed.all() else _gram(observed.astype(float), weights)
    freedom, products = pairs - groups.T @ groups, np.sqrt(np.outer(variances, variances))
    gram = _gram(deviations, weights)
    correlations = gram * (freedom > 0) / (np.maximum(freedom, 1) * products)
    np.fill_diagonal(correlations, 1.0)
    # The variance that the gaps add to each correlation.
    noise = np.maximum(1 / np.maximum(pairs, 1) - 1 / n, 0) * (pairs > 0)
    np.fill_diagonal(noise, 0.0)
    spread = gram.diagonal() > 0

    def floor(tier: Array, columns: Array) -> float:
        if np.count_nonzero(spread[columns]) > n - len(groups):
            return _STRONGEST_FLOOR
        return float(np.sqrt(noise[tier].sum(axis=0)[columns].sum() / len(tier)))

    everything, earlier = np.arange(d), np.arange(0)
    loading = _loading(correlations, floor(everything, everything))
    if not loading:
        return np.asarray(correlations * products)
    for tier in _tiers(pairs.diagonal(), n):
        columns = np.concatenate([earlier, tier])
        if len(tier) < d:
            loading = _loading(_given(correlations, tier, earlier), floor(tier, columns))
        kept = np.ones(d)
        kept[tier] = 1 / np.sqrt(1 + loading)
        correlations *= np.outer(kept, kept)
        np.fill_diagonal(correlations, 1.0)
        earlier = columns
    # A handful of values can part the classes by luck, with next to no variance within them.
    doubt = (_HANDFUL * (1 / np.maximum(pairs.diagonal(), 1) - 1 / n)) ** 2
    return np.asarray(correlations * products + np.diag(doubt * overall))


def _gram(rows: Array, weights: Array) -> Array:
    """A matrix times its own transpose takes half the work, so weights of 1 are left out."""
    return (rows.T if (weights == 1).all() else rows.T * weights) @ rows


def _tiers(counts: Array, n: float) -> Iterator[Array]:
    """A handful of gaps is added to each column, so that chance alone opens no tier."""
    odds, left = (n - counts + _HANDFUL) / np.maximum(counts, 1), np.arange(len(counts))
    while left.size:
        near = odds[left] <= _TIER_WIDTH * odds[left].min()
        yield left[near]
        left = left[~near]


def _given(matrix: Array, tier: Array, earlier: Array) -> Array:
    """The covariance of a tier's columns given the earlier ones: a Schur complement."""
    cross = matrix[np.ix_(earlier, tier)]
    explained = cross.T @ np.linalg.solve(matrix[np.ix_(earlier, earlier)], cross)
    return np.asarray(matrix[np.ix_(tier, tier)] - explained)


def _loading(matrix: Array, floor: float) -> float:
    """The least ε ≥ 0 for which no eigenvalue of (matrix + ε·I)/(1 + ε) is below the floor."""
    floor = min(max(floor, _SMALLEST_FLOOR), _STRONGEST_FLOOR)
    with suppress(np.linalg.LinAlgError):  # This settles the usual case, at a tenth of the cost.
        np.linalg.cholesky(matrix - floor * np.eye(len(matrix)))
        return 0.0
    smallest = float(np.linalg.eigvalsh(matrix)[0])
    # A negative eigenvalue proves an error of at least its size.
    floor = min(max(floor, -smallest), _STRONGEST_FLOOR)
    return max(floor - smallest, 0.0) / (1 - floor)
