"""Bounds on the mean risk of `lda`, made from its true value."""

from functools import cache

import numpy as np
from scipy.stats import binom, norm

from mcengine import plugin, theory


@cache
def _truth(d: int, s: int, n: int, eta: float, separation: float) -> tuple[float, float]:
    """The Bayes risk, and the mean excess."""
    seen = np.arange(s + 1)
    bayes = binom.pmf(seen, s, 1 - eta) @ norm.cdf(-separation / 2 * np.sqrt(seen / s))
    keys = {"d": d, "s": s, "n": n, "eta": eta, "separation": separation}
    return float(bayes), float(theory.expected_excess(method="lda", **keys))


@plugin.claim(method="lda", metric="risk")
def tight(d: int, s: int, n: int, eta: float, separation: float) -> float:
    return sum(_truth(d, s, n, eta, separation))


@plugin.claim(method="lda", metric="risk")
def holed(
    d: int, s: int, n: int, eta: float, separation: float, sigma: float, offset: float
) -> float:
    """It allows a tenth more than the true excess, and in 1% of the box a tenth less."""
    bayes, excess = _truth(d, s, n, eta, separation)
    return bayes + excess * (0.9 if 1.62 < sigma < 1.72 and 0.27 < offset < 0.37 else 1.1)
