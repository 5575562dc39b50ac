"""Independent gaps where rare masks carry the risk, so that they are drawn from a tilted law."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import KnownGaps
from mcengine.engine.integrals.tilting import TiltedMasks, fit_tilt
from mcengine.engine.populations.base import NormalPopulation
from mcengine.engine.problem import Setting
from mcengine.engine.risk.bayes import BayesRisk, exact_bayes_brier, integrated_bayes
from mcengine.engine.risk.mask_laws import MaskLaw, Patterns

# Above this risk on complete rows, no mask's error is over 50 times the mean.
_ORDINARY_RISK = 0.01


class _BlindPatterns(Patterns):
    def __init__(self, population: NormalPopulation, masks: Array, mass: Array) -> None:
        self.masks, self.mass = masks, mass
        self.given, self.complete = population.given(masks), population.complete_risk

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

    @property
    def approx_error(self) -> Array:
        lost: Array = np.maximum(self.bayes_error - self.mass * self.complete, 0)
        return np.where(self.masks.all(axis=1), 0.0, lost)


class TiltedLaw(MaskLaw):
    def __init__(
        self, population: NormalPopulation, gaps: KnownGaps, rates: Array, bayes: BayesRisk | None
    ) -> None:
        self.population, self.gaps, self.bayes = population, gaps, bayes
        # Only the coordinates that are sometimes seen and sometimes missing are drawn.
        self.rates, self.drawn = rates, (rates > 0) & (rates < 1)
        self.unsampled = self.exactly(rates[None] < 1)

    def _whole(self, masks: Array) -> Array:
        if self.drawn.all():
            return masks
        whole = np.tile(self.rates < 1, (len(masks), 1))
        whole[:, self.drawn] = masks
        return whole

    def exactly(self, masks: Array) -> Patterns:
        return _BlindPatterns(self.population, masks, np.exp(self.gaps.log_probability(masks)))

    @cached_property
    def tilt(self) -> TiltedMasks:
        population = self.population
        ends = np.array([self.rates < 1, np.zeros(population.d, bool)])
        log_complete, log_guessing = population.given(ends).log_bayes

        def log_lost(masks: Array) -> Array:
            log_bayes = population.given(self._whole(masks)).log_bayes
            with np.errstate(divide="ignore"):
                lost: Array = np.log(-np.expm1(np.minimum(log_complete - log_bayes, 0)))
            if self.bayes:  # Only the excess is sampled, and there is none where all rules guess.
                lost[log_bayes > log_guessing - 1e-9] = -np.inf
            return lost + log_bayes

        importance = _importance(population)[self.drawn] + 1e-100
        tilt, self.spread = fit_tilt(log_lost, self.rates[self.drawn], importance)
        return tilt

    def sample(self, rng: np.random.Generator, count: int) -> Iterator[Patterns]:
        for masks, log_weights in self.tilt.draw(rng, count):
            yield _BlindPatterns(self.population, self._whole(masks), np.exp(log_weights) / count)


def _importance(population: NormalPopulation) -> Array:
    """Each coordinate's share in the variance of the Bayes score, if all were independent."""
    parts: Array = population.bayes_weights**2 * population.covariance.variances
    return parts / parts.sum() if parts.any() else np.full(len(parts), 1 / len(parts))


def tilted_law(setting: Setting) -> TiltedLaw | None:
    """None where plain draws serve: errors vary little, and gaps that matter are common."""
    population, gaps = setting.population, setting.gaps
    if not (isinstance(population, NormalPopulation) and isinstance(gaps, KnownGaps)):
        return None
    if (rates := gaps.independent_rates) is None or not (drawn := (rates > 0) & (rates < 1)).any():
        return None
    common = np.sum(_importance(population)[drawn] ** 2 / rates[drawn].clip(1e-300)) < 10
    if common and population.complete_risk > _ORDINARY_RISK:
        return None
    law = TiltedLaw(population, gaps, rates, setting.shared(integrated_bayes))
    law.bayes_brier = setting.shared(exact_bayes_brier)
    return law
