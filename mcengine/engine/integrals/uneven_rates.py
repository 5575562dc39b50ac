"""The exact risk of fixed weights on independent Gaussian coordinates, each with its own gap rate.

On class k the signed score is b + Σ_j O_j·G_j, with O_j ~ Bernoulli(1 − rates_j) and
G_j ~ N(a_j, v_j). Few terms are summed over their patterns. Many go through the contour integral
of the full product, at O(d) for each node.
"""

import numpy as np
from scipy.special import ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, z_score
from mcengine.engine.integrals.contour import integrate, normal_saddle
from mcengine.engine.integrals.transform import Product
from mcengine.engine.patterns import all_masks

_ENUMERATE_FIRST = 10
_ENUMERATE_LAST = 16
# The product takes the logarithm of each rate, so this stands for 0.
_NEVER = 1e-300


def uneven_risk(
    weights: Array,
    centres: Array,
    biases: Array,
    class_means: Array,
    sigma: float,
    prior: float,
    rates: Array,
) -> Array:
    """As `independent_risk`, with rates (d,) in place of η."""
    shares, risks = np.array([prior, 1 - prior]), np.empty(len(weights))
    means = np.broadcast_to(class_means, (len(weights), 2, len(rates)))
    for index, own in enumerate(weights):
        spread = sigma * np.linalg.norm(own[rates < 1]) or 1.0
        a = CLASS_SIGNS[:, None] * (means[index] - centres[index]) * (own / spread)
        terms = _terms(a, (own * (sigma / spread)) ** 2, rates)
        risks[index] = _risk(CLASS_SIGNS * biases[index] / spread, *terms, shares)
    return risks.clip(0, 1)


def _terms(a: Array, v: Array, rates: Array) -> tuple[Array, Array, Array]:
    """Terms that never count are dropped, and those that are always seen become one."""
    sometimes, always = (v > 0) & (rates > 0) & (rates < 1), (v > 0) & (rates == 0)
    if not always.any():
        return a[:, sometimes], v[sometimes], rates[sometimes]
    return (
        np.column_stack([a[:, sometimes], a[:, always].sum(axis=1)]),
        np.append(v[sometimes], v[always].sum()),
        np.append(rates[sometimes], _NEVER),
    )


def _risk(b: Array, a: Array, v: Array, rates: Array, shares: Array) -> float:
    """b (2,), a (2, m), v (m,) and rates (m,)."""
    risk = np.nan if len(v) <= _ENUMERATE_FIRST else _integrated(b, a, v, rates, shares)
    if np.isnan(risk) and len(v) <= _ENUMERATE_LAST:
        masks = all_masks(len(v))
        mass = np.where(masks, 1 - rates, rates).prod(axis=1)
        return float(mass @ ndtr(-z_score(b + masks @ a.T, (masks @ v)[:, None])) @ shares)
    return risk


def _integrated(b: Array, a: Array, v: Array, rates: Array, shares: Array) -> float:
    def for_both(values: Array) -> Array:
        return np.repeat(values[:, None, None], 2, axis=1)

    seen, log_none_seen = 1 - rates, np.log(rates).sum()
    product = Product(
        b[:, None],
        np.ascontiguousarray(a.T)[..., None],
        for_both(v),
        for_both(np.log1p(-rates) - np.log(rates)),
        np.full((2, 1), log_none_seen),
        None,
    )
    with_none_seen = np.exp([log_none_seen]) * ((1 - np.sign(b)) / 2 @ shares)
    start = normal_saddle(b + a @ seen, v @ seen + a**2 @ (seen * rates))
    largest_z_score = np.sqrt(a**2 @ (1 / v))  # Cauchy–Schwarz
    return float(integrate(product, shares, with_none_seen, start, largest_z_score, 1 << 13)[0])
