"""Drawing the rare masks that carry a risk more often than they occur, and weighting them down.

Masks come from a mixture q of laws with independent gaps, each given that it has a gap at all, or
given their number if that is fixed. They count with the weight p/q. The mixture is fitted to p·loss
on a few pilot samples, by weighted EM (Cappé, Douc, Guillin, Marin and Robert, 2008). A poor fit
costs precision and never adds bias, and a share of the true law p bounds the weights.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, logit

from mcengine.engine.arrays import Array, row_dot, slices

_ROUNDS = 6
_RUNGS = 7
_CHUNK_ENTRIES = 1 << 16
# Up to this log(E f²/(E f)²) under the true law, plain draws are as good as tilted ones.
_PLAIN_SPREAD = 0.7


def _normalised(logs: Array) -> tuple[Array, Array]:
    """Shares along the last axis from their logarithms, and the logarithm of their total."""
    top = logs.max(axis=-1, keepdims=True)
    parts = np.exp(logs - top)
    total = parts.sum(axis=-1, keepdims=True)
    return parts / total, (top + np.log(total))[..., 0]


def stratified(rng: np.random.Generator, shares: Array, count: int) -> Array:
    """Indices drawn by their shares, one from each of `count` equal slices of the total."""
    levels = (np.arange(count) + rng.random(count)) / count
    return np.cumsum(shares)[:-1].searchsorted(levels, "right")


@dataclass(frozen=True)
class TiltedMasks:
    """The logits (C, d) of the chances of a gap, and the shares (C,), of C laws."""

    # The true chances of a gap, (d,), none of which is 0 or 1.
    eta: Array
    logits: Array
    shares: Array

    @classmethod
    def untilted(cls, eta: Array) -> "TiltedMasks":
        return cls(eta, logit(eta)[None], np.ones(1))

    def draw(self, rng: np.random.Generator, count: int) -> Iterator[tuple[Array, Array]]:
        """Chunks of masks with a gap, and their log(p/q). Each law gets its share of them."""
        laws = stratified(rng, self.shares, count)
        for part in slices(count, len(self.eta), _CHUNK_ENTRIES):
            masks = ~self._gaps(rng, laws[part])
            yield masks, self.log_weights(masks)

    @cached_property
    def _rates(self) -> Array:
        rates: Array = expit(self.logits)
        return rates

    @cached_property
    def _first_gap(self) -> Array:
        """The chance of a gap up to each coordinate, (C, d)."""
        by_then: Array = -np.expm1(np.cumsum(log_expit(-self.logits), axis=1))
        return by_then

    def _gaps(self, rng: np.random.Generator, laws: Array) -> Array:
        places, by_then = np.arange(len(self.eta)), self._first_gap[laws]
        level = rng.random(len(laws)) * by_then[:, -1]
        first = (by_then[:, :-1] <= level[:, None]).sum(axis=1, keepdims=True)
        later = (places > first) & (rng.random(by_then.shape) < self._rates[laws])
        gaps: Array = later | (places == first)
        return gaps

    def log_weights(self, masks: Array) -> Array:
        """log(p/q) of masks that have a gap."""
        return self._log_true(~masks) - _normalised(self._log_parts(~masks))[1]

    def _log_true(self, gaps: Array) -> Array:
        log_true: Array = gaps @ logit(self.eta) + np.log1p(-self.eta).sum()
        return log_true

    @cached_property
    def _log_constants(self) -> Array:
        """What makes each law's probabilities add up to 1, (C,)."""
        log_none = log_expit(-self.logits).sum(axis=1)
        constants: Array = log_none - np.log(-np.expm1(log_none))
        return constants

    def _log_parts(self, gaps: Array) -> Array:
        """log(share·probability) of each mask under each law, (P, C)."""
        parts: Array = gaps @ self.logits.T + (np.log(self.shares) + self._log_constants)
        return parts

    def refitted(self, gaps: Array, weights: Array) -> "TiltedMasks":
        owned = weights[:, None] * _normalised(self._log_parts(gaps))[0]
        masses = owned.sum(axis=0)
        logits = [
            _moved(old, gaps, own / mass) if mass > 1e-100 else old
            for old, own, mass in zip(self.logits, owned.T, masses, strict=True)
        ]
        # No law dies out, since a later round may yet find what it is good for.
        return replace(self, logits=np.array(logits), shares=0.8 * masses + 0.2 / len(masses))

    def tempered(self, power: float) -> "TiltedMasks":
        """Only part of the way from the true law to this one."""
        true = logit(self.eta)
        return replace(self, logits=true + power * (self.logits - true))

    def blurred(self) -> "TiltedMasks":
        """With about one entry flipped, which finds the neighbours of the masks that matter."""
        flip, rates = min(1.5 / self.logits.shape[1], 0.25), expit(self.logits)
        return replace(self, logits=logit(rates + flip * (1 - 2 * rates)))


class FixedCountMasks(TiltedMasks):
    """Each law is taken given that it has Σ eta gaps. The true one treats such masks alike."""

    def __init__(self, eta: Array, logits: Array, shares: Array) -> None:
        # A common shift leaves such a law as it is, and makes that number the likeliest.
        centred = _shifted(logits, np.ones(len(eta)), np.full(len(logits), eta.sum()))
        super().__init__(eta, centred, shares)

    @cached_property
    def _count(self) -> int:
        return round(float(self.eta.sum()))

    def _gaps(self, rng: np.random.Generator, laws: Array) -> Array:
        gaps, pending = np.empty((len(laws), len(self.eta)), bool), np.arange(len(laws))
        while pending.size:
            gaps[pending] = drawn = (
                rng.random((len(pending), len(self.eta))) < self._rates[laws[pending]]
            )
            pending = pending[drawn.sum(axis=1) != self._count]
        return gaps

    def _log_true(self, gaps: Array) -> Array:
        return np.full(len(gaps), -math.log(math.comb(len(self.eta), self._count)))

    @cached_property
    def _log_constants(self) -> Array:
        """The chance of the count is a Fourier series, whose later terms are below 1e-11."""
        rates = self._rates
        period = np.ceil(9 * np.sqrt(row_dot(rates, 1 - rates)) + 16).clip(49)
        chance = np.ones(len(rates))
        for turn in np.exp(2j * np.pi * np.arange(1, 25)[:, None] / period):
            chance += 2 * ((1 + rates * (turn[:, None] - 1)).prod(axis=1) / turn**self._count).real
        constants: Array = log_expit(-self.logits).sum(axis=1) - np.log(chance / period)
        return constants


def _mixture(*parts: tuple[float, TiltedMasks]) -> TiltedMasks:
    logits = np.vstack([law.logits for _, law in parts])
    shares = np.concatenate([share * law.shares for share, law in parts])
    return replace(parts[0][1], logits=logits, shares=shares)


def _shifted(logits: Array, shape: Array, expected_gaps: Array) -> Array:
    """logits + θ·shape, with one θ for each number of gaps to expect."""
    low, high = np.full((len(expected_gaps), 1), -50.0), np.full((len(expected_gaps), 1), 800.0)
    for _ in range(20):
        middle = (low + high) / 2
        many = (expit(logits + middle * shape).sum(axis=1) > expected_gaps)[:, None]
        low, high = np.where(many, low, middle), np.where(many, middle, high)
    shifted: Array = np.minimum(logits + high * shape, 12)
    return shifted


def _moved(logits: Array, gaps: Array, weights: Array) -> Array:
    """One EM step. A coordinate gets a rate of its own only where the sample can tell it."""
    d, size, seen = len(logits), 1 / (weights @ weights), weights @ gaps
    common = expit(_shifted(logits, np.ones(d), np.array([min(seen.sum(), d - 0.3)]))[0])
    own = (size * seen + 4 * common) / (size + 4)
    stands_out = size * (own - common) ** 2 > 2 * np.log(d) * (common * (1 - common) + 1 / size)
    moved: Array = logit(np.clip(np.where(stands_out | (size > d), own, common), 1e-200, 1 - 1e-5))
    return moved


def _ladder(untilted: TiltedMasks, importance: Array) -> TiltedMasks:
    """Laws with ever more gaps: among all coordinates, and among the important ones first."""
    d, eta = len(importance), untilted.eta
    true, rungs = logit(eta), np.linspace(0, 0.95, _RUNGS)
    shape = np.minimum(importance / max(importance @ importance / importance.sum(), 1e-300), 2)
    among = (1 - eta) @ np.minimum(shape * 5, 1)
    logits = np.vstack(
        [
            _shifted(true, np.ones(d), eta.sum() + (1 - eta).sum() * rungs),
            _shifted(true, shape, eta.sum() + among * rungs[1:]),
        ]
    )
    return replace(untilted, logits=logits, shares=np.full(len(logits), 1 / len(logits)))


def guess_tilt(true: TiltedMasks, importance: Array) -> TiltedMasks:
    """A law that needs no pilot, since it spreads its masks over all numbers of gaps."""
    return _mixture((0.6, _ladder(true, importance)), (0.4, true))


def fit_tilt(
    log_loss: Callable[[Array], Array], true: TiltedMasks, importance: Array
) -> tuple[TiltedMasks | None, float]:
    """A law for estimating the mean of a loss, and log(E f²/(E f)²) of its weighted values f.

    The law is None if the true one serves. `importance` (d,) is a guess at how much each
    coordinate's gap raises the loss. The pilots have a seed of their own, so the law is the same
    in every repetition and on every worker.
    """
    rng, ladder = np.random.Generator(np.random.SFC64(0)), _ladder(true, importance)
    count = int(np.clip(_CHUNK_ENTRIES // len(importance), 256, 4096))
    law, pilot, spread, plain = ladder, ladder, 0.0, np.inf
    for _ in range(_ROUNDS):
        chunks = [(each, ratios, log_loss(each)) for each, ratios in pilot.draw(rng, count)]
        masks, log_ratios, losses = (np.concatenate(each) for each in zip(*chunks, strict=True))
        if np.isneginf(losses).all():
            break
        weights, log_total = _normalised(log_ratios + losses)
        plain = float(np.log(count) + _normalised(log_ratios + 2 * losses)[1] - 2 * log_total)
        spread, law = float(np.log(count * (weights @ weights))), law.refitted(~masks, weights)
        pilot = _mixture((0.4, law), (0.4, law.blurred()), (0.2, ladder))
    if plain < _PLAIN_SPREAD:
        return None, 0.0
    # A rule that is much worse than Bayes errs on less extreme masks, which milder tilts serve.
    milder = (0.1, law.tempered(0.65)), (0.1, law.tempered(0.3))
    parts = (0.35, law), (0.2, law.blurred()), (0.1, ladder), *milder, (0.15, true)
    return _mixture(*parts), spread
