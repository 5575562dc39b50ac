"""The sums of a class's observed values under mcar, drawn from their own law without the rows.

Given the masks, the sums of centred rows are normal with the covariance C_jk = Σ_jk·N_jk, where
N_jk counts the rows that show both j and k. So only the masks are drawn, 64 rows to a word.

Rows are drawn given the sums, if a method asks for them. Fresh rows under the same masks o_i have
other sums, and adding Σ·(o_i ∘ λ) to row i, with λ = C⁻¹·(the difference), gives them the right
sums and the right law. The sizes here order the draws, so they may not change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cached_property, partial

import numpy as np

from mcengine.engine.arrays import Array, ratio, slices
from mcengine.engine.cell import Cell
from mcengine.engine.covariances import AR1, Covariance, Equicorrelated, Factor

_BATCH_WORDS, _MOST_BATCH_ROWS = 1 << 15, 1 << 12
_DIGITS, _LAGS_AT_ONCE = 8, 8
# Correlations below this are dropped. Rounding changes the Cholesky factor of C as much.
_ROUNDING = 1e-14


def random_bits(rng: np.random.Generator, shape: tuple[int, int], chance: float) -> Array:
    """Words whose bits are set independently with this chance.

    Joining fair bits by OR turns a chance p into (1 + p)/2, and by AND into p/2. That builds its
    leading binary digits, and a Poisson number of hits at random places adds the rest.
    """
    if chance > 0.5:
        return ~random_bits(rng, shape, 1 - chance)
    leading, words = int(chance * 2**_DIGITS), np.zeros(shape, "<u8")
    for digit in range(_DIGITS):
        if leading % (2 << digit):
            join = np.bitwise_or if leading >> digit & 1 else np.bitwise_and
            join(words, rng.bit_generator.random_raw(shape), out=words)
    bits, rate = 64 * words.size, np.log1p(-leading / 2**_DIGITS) - np.log1p(-chance)
    hits = rng.integers(bits, size=rng.poisson(bits * rate), dtype=np.uint64)
    np.bitwise_or.at(words.ravel(), hits >> 6, np.uint64(1) << (hits & 63))
    return words


def _unpacked(words: Array) -> Array:
    """(W, d) words as (W, d, 64) bits."""
    return np.unpackbits(words.view(np.uint8), bitorder="little").reshape(*words.shape, 64)


def _seen_together(words: Array, lags: int) -> Array:
    """From masks (W, d), N_jk at k = j + lag as (lags, d). Past the last k it means nothing."""
    # As one line, the words are joined three times faster.
    line, both = np.append(words, np.zeros(lags, words.dtype)), np.empty(words.size, words.dtype)
    counts = np.empty((_LAGS_AT_ONCE, words.size), np.uint8)
    pairs = np.empty((lags, words.shape[1]), np.uint16)
    for part in slices(lags, 1, _LAGS_AT_ONCE):
        for lag, own in zip(range(lags)[part], counts, strict=False):
            np.bitwise_count(np.bitwise_and(line[lag : lag - lags], line[:-lags], both), own)
        counts[: len(pairs[part])].reshape(-1, *words.shape).sum(1, np.uint16, pairs[part])
    return pairs


class ClassSums(ABC):
    """One class of one training set, with its true mean taken off."""

    # How many common factors each row has.
    rank = 0

    def __init__(self, d: int, eta: float, rng: np.random.Generator, size: int) -> None:
        self.d, self.size, self.eta = d, size, eta
        # Each pass over the data draws from a copy, and so meets the same numbers.
        self._for_masks, self._for_rows, for_sums = rng.spawn(3)
        self.noise = for_sums.standard_normal(d)

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Masks (W, d) and factors (64·W, rank). No bit is set for the rows past the last."""
        rng, step = deepcopy(self._for_masks), 64 * max(1, _BATCH_WORDS // self.d)
        for part in slices(self.size, 1, min(step, _MOST_BATCH_ROWS)):
            rows = part.stop - part.start
            words = ~random_bits(rng, (-(-rows // 64), self.d), self.eta)
            words[-1] &= np.uint64((1 << 64) - 1 >> -rows % 64)
            yield words, rng.standard_normal((64 * len(words), self.rank))

    @property
    @abstractmethod
    def totals(self) -> tuple[Array, Array]:
        """The counts and the sums of the observed values, each (d,)."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, factors: Array) -> Array:
        """Complete rows with these factors."""

    @abstractmethod
    def correction(self, difference: Array) -> Callable[[Array], Array]:
        """From the masks of some rows, what to add to them."""

    def _fresh_rows(self) -> Iterator[tuple[Array, Array]]:
        rng, left = deepcopy(self._for_rows), self.size
        for words, factors in self.batches():
            masks = _unpacked(words).transpose(0, 2, 1).reshape(-1, self.d)[:left].view(bool)
            left -= len(masks)
            for part in slices(len(masks), self.d):
                yield self.draw(rng, factors[part]), np.ascontiguousarray(masks[part])

    def rows(self, mean: Array, hold: bool) -> Iterator[tuple[Array, Array]]:
        """Chunks of rows around `mean`, and their masks. It holds them, or draws them twice."""
        first = list(self._fresh_rows()) if hold else self._fresh_rows()
        sums = sum(np.einsum("ij,ij->j", x, observed) for x, observed in first)
        correction = self.correction(self.totals[1] - sums)
        for x, observed in first if hold else self._fresh_rows():
            x += correction(observed)
            x += mean
            x *= observed
            yield x, observed


# It takes a stream and the size of the class.
SumsSampler = Callable[[np.random.Generator, int], ClassSums]


class _ChainSums(ClassSums):
    """Under AR(1), C is a band matrix. A lag costs one AND and one count of bits for each word."""

    def __init__(self, covariance: AR1, eta: float, rng: np.random.Generator, size: int) -> None:
        super().__init__(covariance.d, eta, rng, size)
        self.covariance = covariance

    @cached_property
    def _counts_and_root(self) -> tuple[Array, Array]:
        """N_jj, and the Cholesky factor of C with its diagonals as rows."""
        from scipy.linalg import cholesky_banded

        d, correlations = self.d, self.covariance.correlation ** np.arange(self.d)
        correlations = correlations[np.abs(correlations) > _ROUNDING]
        pairs = np.zeros((len(correlations), d))
        for words, _ in self.batches():
            pairs += _seen_together(words, len(pairs))
        counts = pairs[0].copy()
        pairs[0] += counts == 0  # Such a sum is 0, and stands apart from the others.
        band = pairs * correlations[:, None] * self.covariance.variances
        return counts, cholesky_banded(band, lower=True)

    @cached_property
    def totals(self) -> tuple[Array, Array]:
        from scipy.linalg.blas import dtbmv

        counts, root = self._counts_and_root
        return counts, dtbmv(len(root) - 1, root, self.noise, lower=True) * (counts > 0)

    def draw(self, rng: np.random.Generator, factors: Array) -> Array:
        return self.covariance.draw(rng, len(factors))

    def correction(self, difference: Array) -> Callable[[Array], Array]:
        from scipy.linalg.lapack import dpbtrs, dpttrs

        multipliers = dpbtrs(self._counts_and_root[1], difference, lower=True)[0]
        # Σ⁻¹ is tridiagonal, with these factors L·D·Lᵀ. Solving is the fastest way to apply Σ.
        phi = self.covariance.correlation
        pivots = np.append(np.full(self.d - 1, 1 / (1 - phi**2)), 1) / self.covariance.variances
        links = np.full(self.d - 1, -phi)
        return lambda seen: dpttrs(pivots, links, (seen * multipliers).T, overwrite_b=True)[0].T


class _FactorSums(ClassSums):
    """The factors of each row are drawn as well. Given them, Σ and C are diagonal."""

    def __init__(self, covariance: Factor, eta: float, rng: np.random.Generator, size: int) -> None:
        super().__init__(len(covariance.loadings), eta, rng, size)
        self.covariance, self.rank = covariance, covariance.loadings.shape[1]

    @cached_property
    def totals(self) -> tuple[Array, Array]:
        counts, seen = np.zeros(self.d), np.zeros((self.d, self.rank))
        for words, factors in self.batches():
            counts += np.bitwise_count(words).sum(axis=0, dtype=np.uint16)
            by_word = factors.reshape(len(words), 64, self.rank)
            for part in slices(len(words), 64 * self.d):
                seen += (_unpacked(words[part]).astype(float) @ by_word[part]).sum(axis=0)
        common = (seen * self.covariance.loadings).sum(axis=1)
        return counts, common + np.sqrt(counts * self.covariance.specific) * self.noise

    def draw(self, rng: np.random.Generator, factors: Array) -> Array:
        return self.covariance.draw_given(rng, factors)

    def correction(self, difference: Array) -> Callable[[Array], Array]:
        shift = ratio(difference, self.totals[0])
        return lambda observed: shift


def sums_pay(cell: Cell) -> bool:
    """Whether a cell of built-in parts draws its sums. The limits decide which draws it gets.

    Beyond them the gain is small, methods that need the rows lose more, or the band is too large.
    """
    if cell.model.user_code or not (cell.mechanism and cell.mechanism.independent):
        return False
    if cell.correlation is None or not 100 <= cell.d <= 20_000 or (cell.n or 0) < 10_000:
        return False
    outline = cell.model.outline(cell)
    paying = {"ar1": abs(cell.correlation) <= 0.8, "equicorrelated": cell.correlation >= 0}
    two_classes = outline.gaussian_classes and not outline.parts
    return two_classes and paying.get(cell.get("covariance"), False)


def sampler_of(cell: Cell, covariance: Covariance, eta: float) -> SumsSampler | None:
    """None means that rows are drawn instead."""
    if isinstance(covariance, Factor) and cell.d >= 100 and (cell.n or 0) * cell.d >= 200_000:
        return partial(_FactorSums, covariance, eta)
    if isinstance(covariance, AR1) and sums_pay(cell):
        return partial(_ChainSums, covariance, eta)
    if isinstance(covariance, Equicorrelated) and sums_pay(cell):
        common = covariance.correlation * covariance.variances
        one_factor = Factor(np.sqrt(common)[:, None], covariance.variances - common)
        return partial(_FactorSums, one_factor, eta)
    return None
