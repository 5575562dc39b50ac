"""The exact risk of fixed weights on independent Gaussian coordinates under mcar, at O(d).

On class k the signed score is b + Σ_j O_j·G_j with G_j ~ N(a_j, v_j). Each repetition takes the
first way that certifies its result: a sum over the patterns if few weights are non-zero, the
contour integral with a short series, with a long one, with a series for each band of terms, and
with the full product.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from mcengine.engine.arrays import CLASS_SIGNS, Array, row_dot, slices, z_score
from mcengine.engine.integrals.contour import Transform, integrate, normal_saddle
from mcengine.engine.integrals.few_seen import FewSeen
from mcengine.engine.integrals.series import Series
from mcengine.engine.integrals.transform import Product
from mcengine.engine.integrals.uneven_rates import uneven_risk
from mcengine.engine.patterns import all_masks

_ENUMERATE_FIRST = 11
_ENUMERATE_LAST = 20
_FEWEST_FOR_BANDS = 400
# The order of a series, and how many terms of the size of its largest it should see on average.
_SERIES = ((8, 20.0), (20, 34.0))


@dataclass(frozen=True)
class _Scores:
    """b (R, 2), a (R, 2, d) and v (R, d), scaled so that Σv is 1 or 0."""

    b: Array
    a: Array
    v: Array
    terms: Array
    eta: float
    shares: Array

    def take(self, rows: Array) -> "_Scores":
        if len(rows) == len(self.b):
            return self
        return _Scores(
            self.b[rows], self.a[rows], self.v[rows], self.terms[rows], self.eta, self.shares
        )

    @property
    def error_with_none_seen(self) -> Array:
        error: Array = self.eta**self.terms * ((1 - np.sign(self.b)) / 2 @ self.shares)
        return error

    def largest(self, count: int) -> tuple[Array, Array, Array]:
        """The positions, a and v of the `count` terms with the largest v."""
        top = np.argpartition(self.v, -count, axis=1)[:, -count:]
        return top, np.take_along_axis(self.a, top[:, None], 2), np.take_along_axis(self.v, top, 1)


def independent_risk(
    weights: Array,
    centres: Array,
    biases: Array,
    class_means: Array,
    sigma: float,
    prior: float,
    eta: float | Array,
) -> Array:
    """The risks of R rules biases + Σ_obs weights·(x − centres). NaN where none was certified.

    `class_means` is (2, d), or (R, 2, d) if each rule has classes of its own. `eta` is one rate,
    or one for each coordinate.
    """
    if isinstance(eta, np.ndarray):
        return uneven_risk(weights, centres, biases, class_means, sigma, prior, eta)
    terms = np.count_nonzero(weights != 0, axis=1)
    if 2 * terms.max() < weights.shape[1]:
        kept = np.argsort(weights == 0, axis=1, kind="stable")[:, : max(terms.max(), 1)]
        weights, centres = (np.take_along_axis(each, kept, 1) for each in (weights, centres))
        means = np.broadcast_to(class_means, (len(kept), *class_means.shape[-2:]))
        a = np.take_along_axis(means, kept[:, None], 2) - centres[:, None]
    else:
        a = class_means - centres[:, None]
    spread = sigma * np.sqrt(row_dot(weights, weights))[:, None]
    spread[spread == 0] = 1.0
    v = weights * (1 / spread)
    a *= v[:, None]
    np.negative(a[:, 1], out=a[:, 1])
    v *= sigma
    v *= v
    b = CLASS_SIGNS * biases[:, None] / spread
    scores = _Scores(b, a, v, terms, eta, np.array([prior, 1 - prior]))
    if eta in (0, 1):
        margins = z_score(b + (1 - eta) * a.sum(axis=2), (1 - eta) * v.sum(axis=1, keepdims=True))
        closed_form: Array = ndtr(-margins) @ scores.shares
        return closed_form

    risk: Array = np.full(len(biases), np.nan)
    _enumerate_up_to(_ENUMERATE_FIRST, scores, risk)
    for order, crowd in _SERIES:
        if (pending := np.flatnonzero(np.isnan(risk) & (terms > 2 * crowd))).size:
            risk[pending] = _with_series(scores.take(pending), order, crowd)
    if eta > 0.8 and (pending := np.flatnonzero(np.isnan(risk) & _suits_bands(scores))).size:
        risk[pending] = _with_few_seen(scores.take(pending))
    if (pending := np.flatnonzero(np.isnan(risk))).size:
        part = scores.take(pending)
        _, a, v = part.largest(int(part.terms.max()))
        product = Product.of(part.b, a, v, eta, None)
        risk[pending] = _integrate(part, product, part.error_with_none_seen, 1 << 13)
        _enumerate_up_to(_ENUMERATE_LAST, scores, risk)
    return risk.clip(0, 1)


@lru_cache(maxsize=_ENUMERATE_FIRST + 1)
def _masks(count: int) -> Array:
    return all_masks(count).T.astype(float)


def _enumerate_up_to(most: int, scores: _Scores, risk: Array) -> None:
    """Fills in the open risks that have at most `most` terms."""
    pending = np.isnan(risk) & (scores.terms <= most)
    for count in np.unique(scores.terms[pending]).tolist():
        rows = np.flatnonzero(pending & (scores.terms == count))
        part, size = scores.take(rows), max(count, 1)
        _, a, v = part.largest(size)
        # The patterns of the first terms are one array; those of any others are a loop.
        inner = min(size, _ENUMERATE_FIRST)
        masks, total = _masks(inner), np.zeros(len(rows))
        for outer in _masks(size - inner).T:
            seen = masks.sum(axis=0) + outer.sum()
            probability = (1 - part.eta) ** seen * part.eta ** (size - seen)
            for some in slices(len(rows), 2 * len(seen)):
                mean = a[some, :, :inner] @ masks
                mean += (part.b[some] + a[some, :, inner:] @ outer)[..., None]
                variance = v[some, :inner] @ masks + (v[some, inner:] @ outer)[:, None]
                mean /= -np.sqrt(np.maximum(variance, 1e-300))[:, None]
                total[some] += ndtr(mean) @ probability @ part.shares
        risk[rows] = total


def _head_sizes(scores: _Scores, crowd: float) -> Array:
    """How many terms to multiply out, so that none of the rest stands out of the crowd.

    The integrand must die out before the largest term leaves the series' range. That takes enough
    seen terms of its size, or fewer if the head is itself unlikely to be all missing.
    """
    seen, sizes = 1 - scores.eta, np.zeros(len(scores.b), np.intp)
    if (uneven := np.flatnonzero(seen < crowd * scores.v.max(axis=1))).size:
        rising = np.sort(scores.v[uneven], axis=1)
        width = min(rising.shape[1] // 2, 1024)
        top = rising[:, -width:]
        rest = (np.cumsum(top, axis=1) + rising[:, :-width].sum(axis=1, keepdims=True))[:, ::-1]
        credit = np.minimum(-np.log(scores.eta) * np.arange(width) / 4, crowd / 2)
        enough = seen * rest > (crowd - credit) * top[:, ::-1]
        sizes[uneven] = np.where(enough.any(axis=1), enough.argmax(axis=1), rising.shape[1])
    return sizes


def _with_series(scores: _Scores, order: int, crowd: float) -> Array:
    sizes, risk = _head_sizes(scores, crowd), np.full(len(scores.b), np.nan)
    rows = np.flatnonzero(2 * sizes < scores.terms)
    if not rows.size:
        return risk
    scores = scores.take(rows)
    transform = _head_and_series(scores, int(sizes[rows].max()), order)
    risk[rows] = _integrate(scores, transform, np.zeros(len(rows)), 1 << 10)
    return risk


def _head_and_series(scores: _Scores, size: int, order: int) -> Product:
    a, v, head_a, head_v = scores.a, scores.v, scores.a[..., :0], scores.v[:, :0]
    if size:
        top, head_a, head_v = scores.largest(size)
        a, v = a.copy(), v.copy()
        np.put_along_axis(a, top[:, None], 0.0, 2)
        np.put_along_axis(v, top, 0.0, 1)
    return Product.of(scores.b, head_a, head_v, scores.eta, Series.of(a, v, scores.eta, order))


def _suits_bands(scores: _Scores) -> Array:
    """Where bands repay their set-up: many terms, none dominant, each more noise than signal."""
    many = (scores.terms >= _FEWEST_FOR_BANDS) & ((1 - scores.eta) * scores.terms > 1)
    even = scores.terms * row_dot(scores.v, scores.v) < 8
    suited: Array = many & even & (row_dot(scores.a, scores.a).max(axis=1) < 0.7)
    return suited


def _with_few_seen(scores: _Scores) -> Array:
    near = _head_and_series(scores, int(scores.terms.min()) // 16, 8)
    transform = FewSeen.of(near, scores.a, scores.v, scores.eta)
    return _integrate(scores, transform, scores.error_with_none_seen, 1 << 10)


def _integrate(scores: _Scores, transform: Transform, known: Array, most_nodes: int) -> Array:
    seen, a = 1 - scores.eta, scores.a
    mean, variance = scores.b + seen * a.sum(axis=2), seen * (1 + scores.eta * row_dot(a, a))
    start = normal_saddle(mean, variance)
    z_scores = np.zeros(mean.shape)
    if scores.b.any():  # Cauchy–Schwarz
        z_scores = np.sqrt(row_dot(a, a / np.maximum(scores.v, 1e-300)[:, None]))
    return integrate(transform, scores.shares, known, start.ravel(), z_scores.ravel(), most_nodes)
