"""Imputation by chained equations (van Buuren and Groothuis-Oudshoorn, 2011).

A sweep takes the columns from left to right. It regresses each on all the others, over the rows
that show it, and refills its gaps from that regression. The regressions are ridge regressions whose
penalty follows the evidence (MacKay, 1992), by one update per sweep:

    γ = Σ eigenvalue/(eigenvalue + ridge)      σ² = RSS/(rows − 1 − γ)      ridge ← σ²·γ/‖w‖²

Where a chain draws nothing, a penalty may only rise after the first sweeps. The other columns'
gaps come to echo this column, so RSS flatters the fit and would drive the ridge to 0.

Several chains run as one stack. A step reads only the rows with a gap in its column, since the Gram
matrix of the others is that of all rows less theirs. Where the rows far outnumber the patterns, a
chain that draws nothing reads no rows at all, but only the Gram matrix of each pattern.

Predictive mean matching (Little, 1988) fills a gap with a value that really occurs. A regression
predicts a column's observed entries with its fitted weights, and its gaps with weights drawn from
their posterior. A gap then copies one of the five observed entries, its donors, whose predictions
lie nearest to its own. So the fills keep the column's skew, its bounds and its steps.
"""

import math
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, row_dot
from mcengine.engine.patterns import Groups

_RIDGE_RANGE = (1e-3, 1e9)
# The first sweep sees gaps filled with means, and so overstates the noise.
_FREE_SWEEPS = 2
# Sweeping Gram matrices pays from this many rows in all, and this many for each possible pattern.
_FEWEST_ROWS = 10_000
_FEWEST_ROWS_PER_PATTERN = 64
_DONORS = 5
# Noise of this size, in standard units, puts rows with equal predictions in a random order.
_JITTER = 1e-7


@dataclass(frozen=True)
class Donors:
    """The m observed values (B, m) of one column, which each of B chains sorts by prediction.

    The five nearest to a prediction are neighbours in that order. `borders` (B, m − 5) are the
    predictions at which this window moves up by one.
    """

    values: Array
    borders: Array

    @classmethod
    def of(cls, values: Array, predictions: Array, rng: np.random.Generator) -> "Donors":
        """`values` (m,) and `predictions` (B, m). A column that is never observed gives 0."""
        if not values.size:
            return cls(np.zeros((len(predictions), 1)), predictions)
        ranked, order = _ranked(predictions + _JITTER * rng.random(predictions.shape))
        return cls(values.take(order), (ranked[:, :-_DONORS] + ranked[:, _DONORS:]) / 2)

    def draw(self, predictions: Array, rng: np.random.Generator) -> Array:
        """A value for each of the predictions (B, g)."""
        chosen = rng.integers(min(_DONORS, self.values.shape[1]), size=predictions.shape)
        # Searching in order is several times faster than at random.
        for own, borders, wanted, order in zip(
            chosen, self.borders, *_ranked(predictions), strict=True
        ):
            own[order] += borders.searchsorted(wanted)
        chosen += self.values.shape[1] * np.arange(len(chosen))[:, None]
        return np.asarray(self.values.take(chosen))


def _ranked(values: Array) -> tuple[Array, Array]:
    """Each row of (B, m) in order, and the places that its entries came from.

    A place is written into the last bits of its value, since `sort` is far faster than `argsort`.
    """
    last_bits = (1 << values.shape[1].bit_length()) - 1
    keys = values.view(np.int64) & ~last_bits
    keys |= np.arange(values.shape[1])
    keys.view(float).sort(axis=1)
    return keys.view(float), keys & last_bits


@dataclass(frozen=True)
class Chains:
    """B chains on w columns, after S sweeps."""

    # The completed rows, (B, n, w).
    filled: Array
    # Each step's weights (B, S, w, w + 1), with 0 for its own column and the intercept last.
    regressions: Array
    # The standard deviation of each step's residuals, (B, S, w).
    spreads: Array
    # The root mean square of what the last sweep changed at the gaps, (B,).
    last_change: Array
    # Each column's donors in the last sweep, if the gaps were filled by matching.
    donors: tuple[Donors, ...] = ()


def run_chains(
    start: Array,
    observed: Array,
    sweeps: int,
    rng: np.random.Generator | None = None,
    matching: bool = False,
) -> Chains:
    """`start` (B, n, w) is in standard units, with a first guess wherever it is not `observed`.

    Without `rng` a gap gets its conditional mean. With it, each step draws its regression from the
    posterior, and then the gaps from the normal law of that regression or, with `matching`, from
    their donors. Chains that match must all have the same gaps.
    """
    _, n, w = start.shape
    if rng is None and n >= max(_FEWEST_ROWS, _FEWEST_ROWS_PER_PATTERN << w):
        chains = [_sweep_patterns(*each, sweeps) for each in zip(start, observed, strict=True)]
        filled, regressions, spreads, changes = map(np.array, zip(*chains, strict=True))
        return Chains(filled, regressions, spreads, changes)
    return _sweep_rows(start, observed, sweeps, rng, matching)


def _sweep_patterns(
    start: Array, observed: Array, sweeps: int
) -> tuple[Array, Array, Array, float]:
    """The fields of one chain. A step maps all the rows of a pattern by the same matrix."""
    (n, w), groups = start.shape, Groups.of(observed)
    data = np.ones((n, w + 1))
    data[:, :w] = start.take(groups.order, axis=0)
    parts, gaps = np.split(data, groups.starts[1:]), ~observed[groups.first_rows]
    grams = np.array([part.T @ part for part in parts])
    maps = np.tile(np.eye(w + 1), (len(parts), 1, 1))
    regressions, spreads = np.empty((sweeps, w, w + 1)), np.empty((sweeps, w))
    ridges, moved = np.full((w, 1), float(w)), 0.0
    for sweep in range(sweeps):
        for j, lacking in enumerate(gaps.T):
            seen = grams[~lacking].sum(axis=0, keepdims=True)
            _, (weights,), (spread,), ridge = _regress(seen, j, ridges[j], None)
            ridges[j] = np.maximum(ridge, ridges[j]) if sweep >= _FREE_SWEEPS else ridge
            own = grams[lacking]
            if sweep == sweeps - 1:
                change = weights - np.eye(w + 1)[j]
                moved += max(change @ own.sum(axis=0) @ change, 0.0)
            products = own @ weights
            products[:, j] = products @ weights
            grams[lacking, j] = grams[lacking, :, j] = products
            maps[lacking, :, j] = maps[lacking] @ weights
            regressions[sweep, j], spreads[sweep, j] = weights, spread
    filled = np.concatenate([part @ own[:, :w] for part, own in zip(parts, maps, strict=True)])
    places = np.empty(n, np.intp)
    places[groups.order] = np.arange(n)
    missing = max(groups.sizes @ gaps.sum(axis=1), 1)
    return filled.take(places, axis=0), regressions, spreads, math.sqrt(moved / missing)


def _sweep_rows(
    start: Array, observed: Array, sweeps: int, rng: np.random.Generator | None, matching: bool
) -> Chains:
    count, n, w = start.shape
    # Each chain has a last row of zeros, to which its lists of gaps are padded.
    data = np.zeros((count, n + 1, w + 1))
    data[:, :n, :w], data[:, :n, w] = start, 1.0
    total, flat = data.transpose(0, 2, 1) @ data, data.reshape(-1, w + 1)
    width = padded_width(observed)
    gaps = [_gap_rows(observed[:, :, j], width) for j in range(w)]
    regressions, spreads = np.empty((count, sweeps, w, w + 1)), np.empty((count, sweeps, w))
    ridges, moved = np.full((w, count), float(w)), np.zeros(count)
    free, donors = _FREE_SWEEPS if rng is None else sweeps, {}
    for sweep in range(sweeps):
        for j, places in enumerate(gaps):
            rows = flat.take(places, axis=0)
            seen = total - rows.transpose(0, 2, 1) @ rows
            fitted, weights, spread, ridge = _regress(seen, j, ridges[j], rng)
            ridges[j] = np.maximum(ridge, ridges[j]) if sweep >= free else ridge
            values = (rows @ weights[:, :, None])[:, :, 0]
            if rng is not None and matching:
                # A strong ridge would huddle the donors, and send every gap to the outermost ones.
                ridges[j], shown = ridge.clip(max=w), np.flatnonzero(observed[0, :, j])
                predictions = (data @ fitted[:, :, None])[:, :, 0].take(shown, axis=1)
                donors[j] = Donors.of(data[0, :, j].take(shown), predictions, rng)
                values = donors[j].draw(values, rng) * rows[:, :, w]
            elif rng is not None:
                values += spread[:, None] * rng.standard_normal(values.shape) * rows[:, :, w]
            if sweep == sweeps - 1:
                moved += np.square(values - rows[:, :, j]).sum(axis=1)
            flat[:, j][places] = values
            products = (values[:, None] @ rows)[:, 0]
            products[:, j] = row_dot(values, values)
            total[:, j] = total[:, :, j] = seen[:, j] + products
            regressions[:, sweep, j], spreads[:, sweep, j] = weights, spread
    missing = np.maximum(n * w - observed.sum(axis=(1, 2)), 1)
    changes = np.sqrt(moved / missing)
    return Chains(data[:, :n, :w], regressions, spreads, changes, tuple(donors.values()))


def padded_width(observed: Array) -> int:
    """The most gaps in a column of (..., n, w), rounded up so that many data sets agree on it.

    Sweeps amplify rounding. Stacking only chains of one width keeps each the same as it is alone.
    """
    n: int = observed.shape[-2]
    most, step = n - int((np.ones(n) @ observed).min()), 2 * math.isqrt(n)
    return -(-most // step) * step


def _gap_rows(observed: Array, width: int) -> Array:
    """From (B, n) to the numbers (B, width) of the rows with a gap, among all chains' rows."""
    count, n = observed.shape
    chains, rows = np.nonzero(~observed)
    sizes = np.bincount(chains, minlength=count)
    places = np.full((count, width), n)
    places[np.arange(width) < sizes[:, None]] = rows
    numbers: Array = places + (n + 1) * np.arange(count)[:, None]
    return numbers


def _regress(
    gram: Array, j: int, ridge: Array, rng: np.random.Generator | None
) -> tuple[Array, Array, Array, Array]:
    """Column j's fitted and drawn weights (B, w + 1), its residual spread, and the next ridge."""
    count, w = len(gram), gram.shape[1] - 1
    matrix, right, rows = gram.copy(), gram[:, j].copy(), np.maximum(gram[:, w, w], 1)
    matrix[:, j] = matrix[:, :, j] = right[:, j] = 0.0
    matrix.reshape(count, -1)[:, : -1 : w + 2] += ridge[:, None]
    matrix[:, w, w] = rows
    inverse = np.linalg.inv(matrix)
    weights = fitted = (inverse @ right[:, :, None])[:, :, 0]
    size = row_dot(weights[:, :w], weights[:, :w])
    used = np.maximum(w - ridge * np.einsum("bii->b", inverse[:, :w, :w]), 0)
    freedom = np.maximum(rows - 1 - used, 1)
    variance = np.maximum(gram[:, j, j] - row_dot(weights, right) - ridge * size, 0) / freedom
    ridge = (variance * (used + 1e-6) / (size + 1e-6)).clip(*_RIDGE_RANGE)
    if rng is not None:
        # With fewer degrees of freedom the drawn variance would have no mean.
        freedom = np.maximum(freedom, 3)
        variance *= freedom / rng.chisquare(freedom)
        noise = np.linalg.cholesky(inverse) @ rng.standard_normal((count, w + 1, 1))
        weights = fitted + np.sqrt(variance)[:, None] * noise[:, :, 0]
        weights[:, j] = 0.0
    return fitted, weights, np.sqrt(variance), ridge


def pull_back(regressions: Array, weights: Array, observed: Array) -> tuple[Array, Array]:
    """The weights (P, w) and offsets (P,) on each pattern that equal `weights` on the filled row.

    A new row starts with 0 at its gaps and passes through one chain's regressions (S, w, w + 1).
    Each step is linear, so going backwards it hands its column's weight on to the others.
    """
    w = len(weights)
    carried, gaps = np.zeros((w + 1, len(observed))), np.ascontiguousarray(~observed.T)
    carried[:w] = weights[:, None]
    handed = np.empty((w, len(observed)))
    for steps in regressions[::-1]:
        for j in reversed(range(w)):
            handed[j] = (carried[j] + steps[j + 1 :, j] @ handed[j + 1 :]) * gaps[j]
        carried += steps.T @ handed
        carried[:w] -= handed
    return carried[:w].T * observed, carried[w]
