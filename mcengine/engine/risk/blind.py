"""Masks that ignore the data. Where rare ones carry the risk, a sample goes looking for them.

Known gaps are then drawn from a tilted law. A user's function gives a large pool of masks, from
which those that hide the most are picked most often. Either way each repetition's estimate is
unbiased, and independent of the others.
"""

import weakref
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices
from mcengine.engine.gaps.base import MASK_CHUNK_ENTRIES, BlindGaps, KnownGaps
from mcengine.engine.gaps.fixed import FixedGaps
from mcengine.engine.integrals.tilting import (
    FixedCountMasks,
    TiltedMasks,
    fit_tilt,
    guess_tilt,
    stratified,
)
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import GivenPatterns, NormalPopulation
from mcengine.engine.problem import Setting
from mcengine.engine.risk.bayes import BayesRisk, every_pattern, exact_bayes, exact_bayes_brier
from mcengine.engine.risk.fit import Fit
from mcengine.engine.risk.mask_laws import MaskLaw, Patterns

# Above this risk on complete rows, no mask's error is over 50 times the mean.
_ORDINARY_RISK = 0.01


class _BlindPatterns(Patterns):
    def __init__(self, masks: Array, given: GivenPatterns, mass: Array, complete: float) -> None:
        self.masks, self.given, self.mass, self.complete = masks, given, mass, complete

    def error(self, weights: Array, biases: Array) -> Array:
        error: Array = self.mass * np.exp(self.given.log_error(weights, biases))
        return error

    def brier(self, weights: Array, biases: Array) -> Array:
        brier: Array = self.mass * self.given.brier(weights, biases)
        return brier

    @cached_property
    def bayes_error(self) -> Array:
        error: Array = self.mass * np.exp(self.given.log_bayes)
        return error

    @cached_property
    def bayes_brier(self) -> Array:
        brier: Array = self.mass * self.given.bayes_brier
        return brier

    @cached_property
    def approx_error(self) -> Array:
        lost: Array = np.maximum(self.bayes_error - self.mass * self.complete, 0)
        return np.where(self.masks.all(axis=1), 0.0, lost)


class _BlindLaw(MaskLaw):
    smallest_remainder = 1e-9

    def __init__(self, setting: Setting, population: NormalPopulation) -> None:
        # The setting keeps its law, and a cycle would keep both beyond their repetition.
        self.setting: Setting = weakref.proxy(setting)
        self.population = population

    def weighted(self, masks: Array, mass: Array) -> Patterns:
        population = self.population
        return _BlindPatterns(masks, population.given(masks), mass, population.complete_risk)

    @property
    def bayes(self) -> BayesRisk | None:
        return self.setting.shared(exact_bayes)

    @property
    def bayes_brier(self) -> float | None:
        return self.setting.shared(exact_bayes_brier)

    @property
    def every(self) -> Patterns | None:
        every = self.setting.shared(every_pattern)
        return every and _BlindPatterns(*every, self.population.complete_risk)

    @cached_property
    def importance(self) -> Array:
        """Each coordinate's share in the variance of the Bayes score, if all were independent."""
        parts: Array = self.population.bayes_weights**2 * self.population.covariance.variances
        return parts / parts.sum() if parts.any() else np.full(len(parts), 1 / len(parts))


class _KnownLaw(_BlindLaw):
    def __init__(self, setting: Setting, population: NormalPopulation, gaps: KnownGaps) -> None:
        super().__init__(setting, population)
        self.gaps, self.rates, self.varying = gaps, gaps.rates, gaps.varying

    def exactly(self, masks: Array) -> Patterns:
        return self.weighted(masks, np.exp(self.gaps.log_probability(masks)))

    def _whole(self, masks: Array) -> Array:
        """From masks of the varying coordinates."""
        whole = np.tile(self.rates < 1, (len(masks), 1))
        whole[:, self.varying] = masks
        return whole

    @cached_property
    def tilt(self) -> TiltedMasks | None:
        """None where plain draws serve: errors vary little, and gaps that matter are common."""
        population, rates = self.population, self.rates[self.varying]
        importance = self.importance[self.varying] + 1e-100
        common = np.sum(importance**2 / rates.clip(1e-300)) < 5
        if not rates.size or (common and population.complete_risk > _ORDINARY_RISK):
            return None
        true = (FixedCountMasks if isinstance(self.gaps, FixedGaps) else TiltedMasks).untilted(
            rates
        )
        if not self.setting.worth_preparing:
            return guess_tilt(true, importance)
        ends = np.array([self.rates < 1, np.zeros(population.d, bool)])
        log_complete, log_guessing = population.given(ends).log_bayes

        def log_lost(masks: Array) -> Array:
            log_bayes = population.given(self._whole(masks)).log_bayes
            with np.errstate(divide="ignore"):
                lost: Array = np.log(-np.expm1(np.minimum(log_complete - log_bayes, 0)))
            if self.bayes:  # Only the excess is sampled, and there is none where all rules guess.
                lost[log_bayes > log_guessing - 1e-9] = -np.inf
            return lost + log_bayes

        tilt, self.spread = fit_tilt(log_lost, true, importance)
        return tilt

    def sample(self, fit: Fit) -> Iterator[Patterns]:
        rng, count = fit.mask_draws()
        if not self.tilt:
            for masks in self.gaps.mask_chunks(rng, count):
                yield self.weighted(masks, np.full(len(masks), 1 / count))
            return
        for masks, log_weights in self.tilt.draw(rng, count):
            yield self.weighted(self._whole(masks), np.exp(log_weights) / count)
        yield self._fullest

    @cached_property
    def _fullest(self) -> Patterns:
        """The one pattern that a tilted law never draws."""
        patterns = self.exactly(self.rates[None] < 1)
        patterns.drawn = False
        return patterns


class _PooledLaw(_BlindLaw):
    def exactly(self, masks: Array) -> None:
        return None

    def sample(self, fit: Fit) -> Iterator[Patterns]:
        pool = fit.problem.mask_pool(fit.setting, fit.repetition).listed
        (size, d), (rng, count) = pool.shape, fit.mask_draws()
        groups = Groups.of(pool)
        hidden = row_dot(~pool[groups.first_rows], self.importance + 0.1 / d)
        order = np.argsort(-hidden, kind="stable")
        rows, sizes = groups.first_rows[order], groups.sizes[order].astype(float)
        gapped = np.count_nonzero(hidden)
        if drawn := gapped > count:
            # Half of the picks are even, and half go evenly to each power of ten of the rank.
            by_rank = sizes[:gapped] / (np.cumsum(sizes[:gapped]) + 3)
            chances = (by_rank / by_rank.sum() + sizes[:gapped] / sizes[:gapped].sum()) / 2
            picks = stratified(rng, chances, count)
            rows = np.append(rows[picks], rows[gapped:])
            sizes = np.append(sizes[picks] / (count * chances[picks]), sizes[gapped:])
        for part in slices(len(rows), d, MASK_CHUNK_ENTRIES):
            patterns = self.weighted(masks := pool[rows[part]], sizes[part] / size)
            patterns.drawn, patterns.pool = np.logical_and(drawn, ~masks.all(axis=1)), size
            yield patterns


def blind_law(setting: Setting) -> MaskLaw | None:
    population, gaps = setting.population, setting.gaps
    if not (isinstance(population, NormalPopulation) and isinstance(gaps, BlindGaps)):
        return None
    if isinstance(gaps, KnownGaps):
        return _KnownLaw(setting, population, gaps)
    return _PooledLaw(setting, population)
