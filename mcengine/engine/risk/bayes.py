"""What the rules of a setting share under blind masks: its patterns, and the Bayes risk."""

from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.gaps.base import KnownGaps
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.integrals.chain import chain_approximation_error
from mcengine.engine.integrals.exchangeable import exchangeable_approximation_error
from mcengine.engine.integrals.independent import independent_risk
from mcengine.engine.populations.base import GivenPatterns, NormalPopulation
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Setting
from mcengine.engine.risk.measurement import Measurement


def every_pattern(setting: Setting) -> tuple[Array, GivenPatterns, Array] | None:
    """All masks, their formulas and their probabilities, if they are few."""
    population, gaps = setting.population, setting.gaps
    if not (isinstance(population, NormalPopulation) and isinstance(gaps, KnownGaps)):
        return None
    if (masks := gaps.enumerate()) is None:
        return None
    return masks, population.given(masks), np.exp(gaps.log_probability(masks))


def _counts(setting: Setting) -> tuple[NormalPopulation, Array, Array] | None:
    """The law of the number of signal coordinates seen, if nothing else matters to Bayes."""
    population, gaps = setting.population, setting.gaps
    if not (isinstance(population, NormalPopulation) and isinstance(gaps, KnownGaps)):
        return None
    if population.exchangeable is None or not (law := gaps.count_law(population.exchangeable)):
        return None
    seen, mass = law
    return population, seen[mass > 0], mass[mass > 0]


@dataclass(frozen=True)
class BayesRisk:
    complete: float
    approx_error: float

    @property
    def risk(self) -> float:
        return self.complete + self.approx_error

    def exact_row(self, risk: float) -> Measurement:
        bayes = self.risk
        return {
            # The Bayes risk is a lower bound, which only rounding can cross.
            "risk": max(risk, bayes),
            "bayes_risk": bayes,
            "complete_risk": self.complete,
            "excess_risk": max(risk - bayes, 0.0),
            "approx_error": self.approx_error,
            "evaluated_by": "exact",
            "risk_se": 0.0,
        }


def exact_bayes(setting: Setting) -> BayesRisk | None:
    """Where it is a short sum or one integral."""
    if (complete := setting.population.complete_risk) is None:
        return None
    if counts := setting.shared(_counts):
        population, seen, mass = counts
        risks, partial = population.bayes_given_count(seen), seen != population.exchangeable
    elif everything := setting.shared(every_pattern):
        masks, given, mass = everything
        risks, partial = np.exp(given.log_bayes), ~masks.all(axis=1)
    else:
        error = _integrated_approximation_error(setting)
        return BayesRisk(complete, error) if error >= 0 else None
    # Summing differences keeps the approximation error accurate when it is tiny.
    return BayesRisk(complete, float(mass @ (partial * np.maximum(risks - complete, 0))))


def _integrated_approximation_error(setting: Setting) -> float:
    """Where independent gaps fall on independent entries, a Markov chain or one correlation."""
    classes, gaps, error = setting.population, setting.gaps, np.nan
    if not isinstance(classes, GaussianClasses):
        return error
    covariance, prior = classes.covariance, classes.prior
    signal = classes.delta / np.sqrt(covariance.variances)
    if entries := setting.independent_entries:
        weights, bias = signal[None], np.array([classes.prior_log_odds])
        means = np.array([signal, -signal]) / 2
        (risk,) = independent_risk(weights, 0 * weights, bias, means, 1.0, prior, entries[1])
        error = float(np.maximum(risk - classes.complete_risk, 0.0))
    if isinstance(gaps, IndependentGaps) and setting.worth_preparing:
        if np.isnan(error) and (r := covariance.common_correlation) is not None:
            error = exchangeable_approximation_error(signal, r, gaps.eta, prior)
        if np.isnan(error) and (phi := covariance.chain_correlation) is not None:
            error = chain_approximation_error(signal, phi, gaps.eta, prior)
    return error


def exact_bayes_brier(setting: Setting) -> float | None:
    if counts := setting.shared(_counts):
        population, seen, mass = counts
        return float(mass @ population.brier_given_count(seen))
    if everything := setting.shared(every_pattern):
        return float(everything[2] @ everything[1].bayes_brier)
    return None
