"""Gaussian classes with independent coordinates, each of which hides by its own value."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import CLASS_SIGNS, Array, slices
from mcengine.engine.gaps.base import MASK_CHUNK_ENTRIES
from mcengine.engine.gaps.logit import GapsByOwnValue
from mcengine.engine.integrals.mnar import mnar_loss
from mcengine.engine.integrals.selection import STEEPEST, Selection
from mcengine.engine.patterns import all_masks
from mcengine.engine.populations.base import Patterns
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Setting
from mcengine.engine.risk.fit import Fit, Scored, grouped
from mcengine.engine.risk.mask_laws import BayesRisk, MaskLaw
from mcengine.engine.rules import Discriminant, FixedWeights, Rule

# From this d on, a test set costs more than the integrals of a sample of masks.
SMALLEST_SAMPLED = 200


def largest_summed(any_cost: bool) -> int:
    """The largest d at which all patterns are summed. Each costs a contour integral."""
    return 10 if any_cost else 4


class _GivenMasks(Patterns):
    """`shares` (P, 2) are the weights of each mask in each class."""

    def __init__(self, law: "MNARLaw", masks: Array, shares: Array) -> None:
        self.law, self.masks, self.shares, self.mass = law, masks, shares, shares.sum(axis=1)

    def losses(self, weights: Array, biases: Array, brier: bool) -> list[Array]:
        law = self.law
        a, w = weights[:, None] * law.half_gaps, weights * law.spreads
        at_centre = biases + weights @ law.population.centre
        return list(mnar_loss(law.selection, at_centre, a, w, self.shares, True, brier))

    @cached_property
    def _of_bayes(self) -> list[Array]:
        classes = self.law.population
        weights = self.masks * classes.bayes_weights
        evidence = classes.prior_log_odds + ~self.masks @ self.law.evidence
        return self.losses(weights, evidence - weights @ classes.centre, brier=True)

    @property
    def bayes_error(self) -> Array:
        return self._of_bayes[0]

    @property
    def bayes_brier(self) -> Array:
        return self._of_bayes[1]

    @cached_property
    def approx_error(self) -> Array:
        return self.bayes_error - self.mass * self.law.population.complete_risk


class MNARLaw(MaskLaw):
    population: GaussianClasses

    def __init__(self, classes: GaussianClasses, selection: Selection, any_cost: bool) -> None:
        self.population, self.selection, self.any_cost = classes, selection, any_cost
        self.worth_sampling = any_cost or classes.d >= SMALLEST_SAMPLED
        self.spreads = np.sqrt(classes.covariance.variances)
        self.half_gaps = CLASS_SIGNS[:, None] * classes.delta / 2
        # A gap adds the log ratio of its chances in the two classes to the Bayes score.
        self.evidence = selection.log_missing[0] - selection.log_missing[1]

    @cached_property
    def of_bayes(self) -> list[float]:
        """Its risk and its Brier score, each NaN if its integral failed."""
        weights = self.population.bayes_weights[None]
        bias = np.array([self.population.prior_log_odds + self.evidence.sum()])
        losses = self.of_sums(weights, -self.evidence * (weights != 0), bias, brier=True)
        return [float(each) for (each,) in losses]

    @cached_property
    def bayes(self) -> BayesRisk | None:
        risk, complete = self.of_bayes[0], self.population.complete_risk
        return BayesRisk(complete, max(risk - complete, 0.0)) if risk >= 0 else None

    @property
    def bayes_brier(self) -> float | None:
        return self.of_bayes[1] if self.of_bayes[1] >= 0 else None

    def of_sums(self, weights: Array, offsets: Array, biases: Array, brier: bool) -> Array:
        """`mnar_loss` of R rules biases + Σ_seen (offsets + weights·(x − the classes' centre))."""
        a = weights[:, None] * self.half_gaps + offsets[:, None]
        shares = np.tile(self.population.shares, (len(biases), 1))
        return mnar_loss(self.selection, biases, a, weights * self.spreads, shares, False, brier)

    def _log_joint(self, masks: Array) -> Array:
        seen, missing = self.selection.log_seen, self.selection.log_missing
        log_joint: Array = np.log(self.population.shares) + masks @ seen.T + ~masks @ missing.T
        return log_joint

    def exactly(self, masks: Array) -> Patterns | None:
        if not self.any_cost and len(masks) > 1 << largest_summed(False):
            return None
        return _GivenMasks(self, masks, np.exp(self._log_joint(masks)))

    @cached_property
    def every(self) -> Patterns | None:
        d = self.population.d
        return self.exactly(all_masks(d)) if d <= largest_summed(self.any_cost) else None

    def sample(self, fit: Fit) -> Iterator[Patterns]:
        rng, count = fit.mask_draws()
        negative = (np.arange(count) + rng.random(count)) / count >= self.population.shares[0]
        for part in slices(count, self.population.d, MASK_CHUNK_ENTRIES):
            rates = np.exp(self.selection.log_missing)[negative[part].astype(int)]
            log_joint = self._log_joint(masks := rng.random(rates.shape) >= rates)
            log_total = np.logaddexp(log_joint[:, :1], log_joint[:, 1:])
            yield _GivenMasks(self, masks, np.exp(log_joint - log_total) / count)


def mnar_law(setting: Setting) -> MNARLaw | None:
    classes, gaps = setting.population, setting.gaps
    if not (isinstance(classes, GaussianClasses) and isinstance(gaps, GapsByOwnValue)):
        return None
    link = gaps.link
    slopes = link.slope * np.sqrt(classes.covariance.variances)
    if classes.covariance.chain_correlation != 0 or np.abs(slopes).max() > STEEPEST:
        return None
    intercepts = link.intercept + link.slope * (classes.means - link.centre)
    return MNARLaw(classes, Selection.of(intercepts, slopes), setting.any_cost)


def _as_fixed_weights(rule: Rule) -> FixedWeights | None:
    if isinstance(rule, Discriminant) and rule.covariance.chain_correlation == 0:
        return FixedWeights(rule.delta / rule.covariance.variances, rule.centre, rule.bias)
    return rule if isinstance(rule, FixedWeights) else None


def fixed_weights(fits: Sequence[Fit]) -> Scored:
    """One integral over all patterns at once, at any d."""
    for batch in grouped(fits, lambda fit: (fit.method, fit.setting)):
        law = batch[0].setting.shared(mnar_law)
        if not (law and law.bayes):
            continue
        rules = {fit: rule for fit in batch if (rule := _as_fixed_weights(fit.rule))}
        if not rules:
            continue
        weights = np.array([rule.weights for rule in rules.values()])
        offsets = weights * [law.population.centre - rule.centre for rule in rules.values()]
        biases = np.array([rule.bias for rule in rules.values()])
        losses = law.of_sums(weights, offsets, biases, any(f.rule.gives_probability for f in rules))
        risks, errors = losses[0], losses[-1] - law.of_bayes[1]
        for fit, risk, error in zip(rules, risks.tolist(), errors.tolist(), strict=True):
            if risk >= 0:
                of_probability = {"probability_mse": error} if fit.rule.gives_probability else {}
                yield fit, law.bayes.exact_row(risk) | of_probability
