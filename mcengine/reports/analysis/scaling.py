"""One power law for the means of many cells: mean ≈ C·x₁^b₁·x₂^b₂·…

The exponents are those of ordinary least squares on the logarithms, so every cell counts the same,
however many repetitions it has. Each is a weighted sum Σ wᵢ·log(meanᵢ), with the variance

    Σ wᵢ²·(vᵢ + τ²).

vᵢ is the Monte Carlo variance of log(meanᵢ). τ² is the scatter about the law that the vᵢ leave
unexplained, by the method of moments, as in a random-effects meta-regression. Without it a law that
does not fit would get sharp exponents, which another choice of cells would not repeat.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from mcengine.engine.arrays import Array, ratio
from mcengine.reports.analysis.intervals import Estimate


@dataclass(frozen=True)
class PowerLaw:
    """The arrays have an entry for each term."""

    exponent: Array
    low: Array
    high: Array
    constant: float
    # The largest distance of a cell's mean from the law, as a share of the law's value.
    misfit: float
    cells: int


def separable(terms: Array) -> bool:
    """Whether these cells tell the exponents apart. `terms` is (cell, term), and positive."""
    if len(terms) <= terms.shape[1]:
        return False
    logs = np.log(terms)
    spreads = np.linalg.svd(logs - logs.mean(axis=0), compute_uv=False)
    return bool(spreads.min() > 1e-6 * np.sqrt(len(terms)))


def fit_power_law(terms: Array, estimate: Estimate) -> PowerLaw:
    """For positive means. All is NaN if the terms are not `separable`."""
    if not separable(terms):
        unknown = np.full(terms.shape[1], np.nan)
        return PowerLaw(unknown, unknown, unknown, np.nan, np.nan, len(terms))
    design = np.column_stack([np.ones(len(terms)), np.log(terms)])
    weights, spare = np.linalg.pinv(design), len(design) - design.shape[1]
    variance = np.log1p(np.nan_to_num(estimate.se / estimate.mean) ** 2)
    # The logarithm of a noisy mean is too low, by half its variance.
    logs = np.log(estimate.mean) + variance / 2
    fitted = design @ (coefficients := weights @ logs)
    leverage = np.einsum("ct,tc->c", design, weights)
    squares, reach = np.sum((logs - fitted) ** 2), (weights**2).sum(axis=1)
    scatter = max(squares - (1 - leverage) @ variance, 0) / spare if spare else 0.0
    total = weights**2 @ (variance + scatter)
    # Satterthwaite's degrees of freedom. τ² is as uncertain as the whole sum of squares.
    noise = (weights**2 * variance) ** 2 @ (1 / np.maximum(estimate.count - 1, 1))
    if scatter:
        noise += (reach * squares / spare) ** 2 / spare
    half = stdtrit(np.maximum(ratio(total**2, noise), 1), 0.975) * np.sqrt(total)
    if not spare and np.isnan(estimate.se).any():
        half[:] = np.nan
    with np.errstate(over="ignore"):
        misfit = np.abs(np.expm1(np.log(estimate.mean) - fitted)).max()
        constant = np.exp(coefficients[0])
    exponent, half = coefficients[1:], half[1:]
    return PowerLaw(exponent, exponent - half, exponent + half, constant, misfit, len(terms))
