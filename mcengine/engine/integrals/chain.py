"""What independent gaps add to the Bayes risk when the coordinates form a Markov chain.

With correlations φ^|i−j|, the squared distance D between the classes adds one term for each pair
i < j of consecutive seen coordinates, (δ_j − φ^(j−i)·δ_i)²/(1 − φ^(2(j−i))). So E exp(−zD) follows
from a recursion over the last seen coordinate. The Bayes risk at a distance D is

    R(D) = (1/2πi)·∫ π₁^s·π₋₁^(1−s)·exp(−zD)/(2z) ds,    z = s(1 − s)/2,  0 < Re s < 1.

In the difference between R(D) and the risk of complete rows, the poles at 0 and 1 cancel. The
contour can then pass through the saddle point, which keeps a tiny difference accurate.
"""

import numpy as np

from mcengine.engine.arrays import Array, slices

_STEP = 0.08
# On the change from a step three times as long, whose error is about the cube root of ours.
_TOLERANCE = 1e-4
# Beyond these counts of exponentials and of products, for one node, a cell takes too long.
_MOST_EXPONENTIALS = 1e6
_MOST_PRODUCTS = 6e7
# The contour would overflow below this squared signal, at which gaps add about 1e-100 at most.
_FAINTEST = 1e-200


def _lags(d: int, phi: float, eta: float) -> int:
    """Beyond this lag, either the link or the chance of so long a gap has vanished."""
    with np.errstate(divide="ignore"):
        longest = min(-28 / np.log(abs(phi)), -700 / np.log(eta) + 1)
    return int(max(1, min(np.ceil(longest), d - 1)))


def transform_with_gaps(signal: Array, phi: float, eta: float, z: Array) -> Array:
    """E[exp(−zD); some coordinate is missing] at the nodes z (N,), for δ/σ = `signal` (d,)."""
    d, lags = len(signal), _lags(len(signal), phi, eta)
    links, skips = phi ** np.arange(1, lags + 1), eta ** np.arange(lags + 1)
    innovations, backwards = (1 - links) * (1 + links), signal[::-1].copy()
    # Column d − 1 − j holds the transform up to j, on the event that j is seen.
    seen = np.zeros((len(z), d, 1), z.dtype)
    # A term changes with j only where the signal does, so most exponentials are reused.
    terms, steps = np.full(lags, np.nan), np.zeros((len(z), 1, lags), z.dtype)
    whole = seen[:, -1, 0] = (1 - eta) * np.exp(-z * signal[0] ** 2)
    gapped, unlinked = np.zeros_like(z), np.full_like(z, eta)
    for j in range(1, d):
        count, previous = min(j, lags), d - j
        earlier = backwards[previous : previous + count]
        new = (signal[j] - links[:count] * earlier) ** 2 / innovations[:count]
        if (changed := np.flatnonzero(new != terms[:count])).size:
            terms[changed] = new[changed]
            steps[:, 0, changed] = skips[changed] * np.exp(-z[:, None] * new[changed])
        jumps = (steps[..., 1:count] @ seen[:, previous + 1 : previous + count])[:, 0, 0]
        afresh = unlinked * np.exp(-z * signal[j] ** 2)
        gapped = (1 - eta) * (gapped * steps[:, 0, 0] + jumps + afresh)
        whole = (1 - eta) * whole * steps[:, 0, 0]
        seen[:, previous - 1, 0] = whole + gapped
        unlinked *= eta
        if j >= lags:
            unlinked += skips[lags] * seen[:, previous + lags - 1, 0]
    total: Array = gapped + seen[:, 1:, 0] @ eta ** np.arange(1, d) + eta**d
    return total


def _too_dear(signal: Array, lags: int) -> bool:
    neighbours = signal[1:] * signal[:-1]
    breaks = int(np.count_nonzero(np.diff(neighbours))) + 1
    return breaks * lags > _MOST_EXPONENTIALS or len(signal) * lags > _MOST_PRODUCTS


def chain_approximation_error(signal: Array, phi: float, eta: float, prior: float) -> float:
    """E R(D) − R(complete) for 0 < η < 1, or NaN where it is not certain or would take too long."""
    carried = signal[signal != 0]
    if carried @ carried < _FAINTEST:
        return 0.0
    if _too_dear(signal, _lags(len(signal), phi, eta)):
        return np.nan
    innovation = (1 - phi) * (1 + phi)
    full = signal[0] ** 2 + np.sum((signal[1:] - phi * signal[:-1]) ** 2) / innovation
    rare, common = sorted([np.log(prior), np.log1p(-prior)])
    shift = (common - rare) / full
    if (shift - 0.5) * np.sqrt(full) > 37:  # Even complete rows beat the prior by under 1e-300.
        return 0.0
    some_gap, no_signal = -np.expm1(len(signal) * np.log1p(-eta)), eta ** len(carried)
    # Leaning turns the oscillation of the priors' powers into decay. Equal priors need none.
    lean, step = (0.4, _STEP) if shift else (0.0, 2 * _STEP)

    def integrand(u: Array) -> tuple[Array, Array]:
        """At s(u) on a hyperbola, and the size of the parts that cancel in it."""
        s = 0.5 + shift + (lean * (np.cosh(u) - 1) + 1j * np.sinh(u)) / np.sqrt(full)
        ds = (lean * np.sinh(u) + 1j * np.cosh(u)) / np.sqrt(full)
        z, log_priors = s * (1 - s) / 2, s * rare + (1 - s) * common
        # Far out, only the patterns without any signal are left.
        alive = (z - z[0]).real * np.min(carried**2) < 40
        alive &= (s - s[0]).real * (common - rare) < 750
        nodes, gapped = (z if shift else z.real)[alive], np.full(len(z), no_signal, complex)
        parts = slices(len(nodes), len(signal), 1 << 21)
        found = [transform_with_gaps(signal, phi, eta, nodes[part]) for part in parts]
        gapped[alive] = np.concatenate(found)
        with np.errstate(divide="ignore"):
            gapped = np.exp(log_priors + np.log(gapped))
        complete, kernel = some_gap * np.exp(log_priors - z * full), ds / (2 * np.pi * z)
        return ((gapped - complete) * kernel).imag, np.abs(complete * kernel)

    # The nodes avoid u = 0, where z may be 0.
    for _ in range(3):
        values, sizes = integrand(step * (np.arange(int(36 / step)) + 0.5))
        total = step * values.sum()
        # The integrand is even in u, so every third node gives the same rule at a longer step.
        change = abs(total - 3 * step * values[1::3].sum())
        rounding = 1e-13 * step * sizes.sum()
        if change <= _TOLERANCE * total + rounding:
            return max(float(total), 0.0)
        step /= 2
    return np.nan
