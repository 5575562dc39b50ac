"""Masks that ignore the data. Where rare ones carry the risk, a sample goes looking for them.

Known gaps are then drawn from a tilted law. A user's function gives a large pool of masks, from
which those that hide the most are picked most often. Either way each repetition's estimate is
unbiased, and independent of the others.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, row_dot, slices, stacked
from mcengine.engine.gaps.base import MASK_CHUNK_ENTRIES, BlindGaps, KnownGaps
from mcengine.engine.gaps.fixed import FixedGaps
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.integrals.chain import chain_approximation_error
from mcengine.engine.integrals.exchangeable import exchangeable_approximation_error
from mcengine.engine.integrals.independent import independent_risk
from mcengine.engine.integrals.tilting import (
    FixedCountMasks,
    TiltedMasks,
    fit_tilt,
    guess_tilt,
    stratified,
)
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import NormalPopulation, Patterns
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Setting
from mcengine.engine.risk.fit import Fit, Scored, grouped
from mcengine.engine.risk.mask_laws import BayesRisk, MaskLaw
from mcengine.engine.rules import FixedWeights

# Above this risk on complete rows, no mask's error is over 50 times the mean.
_ORDINARY_RISK = 0.01


class _BlindLaw(MaskLaw):
    smallest_remainder = 1e-9

    def __init__(self, population: NormalPopulation) -> None:
        self.population = population

    @cached_property
    def importance(self) -> Array:
        """Each coordinate's share in the variance of the Bayes score, if all were independent."""
        parts: Array = self.population.bayes_weights**2 * self.population.covariance.variances
        return parts / parts.sum() if parts.any() else np.full(len(parts), 1 / len(parts))


class _KnownLaw(_BlindLaw):
    def __init__(self, setting: Setting, population: NormalPopulation, gaps: KnownGaps) -> None:
        super().__init__(population)
        self.gaps, self.rates, self.worth_preparing = gaps, gaps.rates, setting.worth_preparing
        self._entries = setting.independent_entries

    def exactly(self, masks: Array) -> Patterns:
        return self.population.given(masks, np.exp(self.gaps.log_probability(masks)))

    @cached_property
    def every(self) -> Patterns | None:
        return self.gaps.every and self.population.given(*self.gaps.every)

    @cached_property
    def _counts(self) -> tuple[Array, Array] | None:
        """The share of the signal that is seen and its law, if nothing else matters to Bayes."""
        carriers = self.population.exchangeable
        if not (carriers and (law := self.gaps.count_law(carriers))):
            return None
        seen, mass = law
        return seen[mass > 0] / carriers, mass[mass > 0]

    @cached_property
    def bayes(self) -> BayesRisk | None:
        """Where it is a short sum or one integral."""
        population, complete = self.population, self.population.complete_risk
        # Summing differences keeps the approximation error accurate when it is tiny.
        if self._counts:
            seen, mass = self._counts
            lost = np.exp(population.log_bayes(population.signal * seen)) - complete
            error = float(mass @ ((seen < 1) * np.maximum(lost, 0)))
        elif self.every:
            error = float(self.every.approx_error.sum())
        else:
            error = self._integrated_approximation_error()
        return BayesRisk(complete, error) if error >= 0 else None

    def _integrated_approximation_error(self) -> float:
        """Where independent gaps fall on independent entries, a Markov chain or one correlation."""
        classes, gaps, error = self.population, self.gaps, np.nan
        if not isinstance(classes, GaussianClasses):
            return error
        covariance, prior = classes.covariance, classes.prior
        signal = classes.delta / np.sqrt(covariance.variances)
        if self._entries:
            weights, bias = signal[None], np.array([classes.prior_log_odds])
            means, eta = np.array([signal, -signal]) / 2, self._entries[1]
            (risk,) = independent_risk(weights, 0 * weights, bias, means, 1.0, prior, eta)
            error = float(np.maximum(risk - classes.complete_risk, 0.0))
        if isinstance(gaps, IndependentGaps) and self.worth_preparing:
            if np.isnan(error) and (r := covariance.common_correlation) is not None:
                error = exchangeable_approximation_error(signal, r, gaps.eta, prior)
            if np.isnan(error) and (phi := covariance.chain_correlation) is not None:
                error = chain_approximation_error(signal, phi, gaps.eta, prior)
        return error

    @cached_property
    def bayes_brier(self) -> float | None:
        if self._counts:
            seen, mass = self._counts
            return float(mass @ self.population.bayes_brier(self.population.signal * seen))
        return float(self.every.bayes_brier.sum()) if self.every else None

    def _whole(self, masks: Array) -> Array:
        """From masks of the varying coordinates."""
        whole = np.tile(self.rates < 1, (len(masks), 1))
        whole[:, self.gaps.varying] = masks
        return whole

    @cached_property
    def tilt(self) -> TiltedMasks | None:
        """None where plain draws serve: errors vary little, and gaps that matter are common."""
        population, rates = self.population, self.rates[self.gaps.varying]
        importance = self.importance[self.gaps.varying] + 1e-100
        common = np.sum(importance**2 / rates.clip(1e-300)) < 5
        if not rates.size or (common and population.complete_risk > _ORDINARY_RISK):
            return None
        kind = FixedCountMasks if isinstance(self.gaps, FixedGaps) else TiltedMasks
        true = kind.untilted(rates)
        if not self.worth_preparing:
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
                yield self.population.given(masks, np.full(len(masks), 1 / count))
            return
        for masks, log_weights in self.tilt.draw(rng, count):
            yield self.population.given(self._whole(masks), np.exp(log_weights) / count)
        yield self._fullest

    @cached_property
    def _fullest(self) -> Patterns:
        """The one pattern that a tilted law never draws."""
        patterns = self.exactly(self.rates[None] < 1)
        patterns.drawn = False
        return patterns


class _PooledLaw(_BlindLaw):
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
            patterns = self.population.given(masks := pool[rows[part]], sizes[part] / size)
            patterns.drawn, patterns.pool = np.logical_and(drawn, ~masks.all(axis=1)), size
            yield patterns


def blind_law(setting: Setting) -> MaskLaw | None:
    population, gaps = setting.population, setting.gaps
    if not (isinstance(population, NormalPopulation) and isinstance(gaps, BlindGaps)):
        return None
    if isinstance(gaps, KnownGaps):
        return _KnownLaw(setting, population, gaps)
    return _PooledLaw(population)


def independent_entries(fits: Sequence[Fit]) -> Scored:
    """The O(d) path: fixed weights on independent Gaussian entries with independent gaps."""
    suited = (f for f in fits if isinstance(f.rule, FixedWeights) and f.setting.independent_entries)
    for batch in grouped(suited, lambda fit: (fit.method, fit.setting.population.prior)):
        rules = [fit.rule for fit in batch if isinstance(fit.rule, FixedWeights)]
        laws = [each for fit in batch if (each := fit.setting.independent_entries)]
        weights = np.array([rule.weights for rule in rules])
        centres = np.array([rule.centre for rule in rules])
        means = stacked([classes.means for classes, _ in laws])
        variances = stacked([classes.covariance.variances for classes, _ in laws])
        sigma = float(np.sqrt(variances.max()))
        if variances.min() < variances.max():
            # In units of each coordinate's own spread, all variances are 1.
            spread, sigma = np.sqrt(variances), 1.0
            weights, centres = weights * spread, centres / spread
            means = means / spread[..., None, :]
        biases, (classes, eta) = np.array([rule.bias for rule in rules]), laws[0]
        risks = independent_risk(weights, centres, biases, means, sigma, classes.prior, eta)
        for fit, risk in zip(batch, risks.tolist(), strict=True):
            if risk >= 0 and (law := fit.setting.shared(blind_law)) and law.bayes:
                yield fit, law.bayes.exact_row(risk)
