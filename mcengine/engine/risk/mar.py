"""Gaussian classes with any Σ, whose gaps depend on a sum of always observed coordinates."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import CLASS_SIGNS, Array, slices
from mcengine.engine.gaps.base import MASK_CHUNK_ENTRIES
from mcengine.engine.gaps.logit import GapsBySum
from mcengine.engine.integrals.mar import Loss, Scores, SumLaw, brier_loss, error_loss
from mcengine.engine.patterns import all_masks
from mcengine.engine.populations.base import Patterns
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.problem import Setting
from mcengine.engine.risk.fit import Fit
from mcengine.engine.risk.mask_laws import BayesRisk, MaskLaw


def largest_summed(any_cost: bool) -> int:
    """The largest d at which all patterns are summed. At 10 they cost as much as a test set."""
    return 16 if any_cost else 10


def masks_drawn(patterns: int, d: int) -> int:
    """While masks are short, it takes more of them to be as precise as a test set."""
    return patterns * min(max(512 // d, 1), 8)


class _SumPatterns(Patterns):
    law: "MARLaw"

    @abstractmethod
    def _expected(self, loss: Loss, scores: Scores) -> Array: ...

    def losses(self, weights: Array, biases: Array, brier: bool) -> list[Array]:
        scores = self.law.scores(weights, biases)
        return [self._expected(loss, scores) for loss in (error_loss, brier_loss)[: 1 + brier]]

    @cached_property
    def _bayes_scores(self) -> Scores:
        return self.law.bayes_scores(self.masks)

    @cached_property
    def bayes_error(self) -> Array:
        return self._expected(error_loss, self._bayes_scores)

    @cached_property
    def bayes_brier(self) -> Array:
        return self._expected(brier_loss, self._bayes_scores)

    @cached_property
    def approx_error(self) -> Array:
        # Against the rule for complete rows on the same event, which keeps a tiny error accurate.
        complete = self.law.complete_scores.take(np.zeros(len(self.masks), int))
        lost = np.maximum(self.bayes_error - self._expected(error_loss, complete), 0)
        return np.where(self.masks.all(axis=1), 0.0, lost)


class _Integrated(_SumPatterns):
    def __init__(self, law: "MARLaw", masks: Array) -> None:
        # A rule that was trained under other gaps may have patterns that never occur here.
        self.possible = masks[:, law.always].all(axis=1)
        self.law, self.masks, self.gaps = law, masks, (~masks[:, ~law.always]).sum(axis=1)
        self.mass = self.possible * law.sums.class_mass(self.gaps).sum(axis=1)

    def _expected(self, loss: Loss, scores: Scores) -> Array:
        return np.where(self.possible, self.law.sums.on_patterns(loss, self.gaps, scores), 0.0)


class _Drawn(_SumPatterns):
    """Each mask comes with the value of the sum that it was drawn at."""

    def __init__(self, law: "MARLaw", masks: Array, u: Array, weights: Array) -> None:
        self.law, self.masks, self.u, self.weights = law, masks, u, weights
        self.mass = weights.sum(axis=1)

    def _expected(self, loss: Loss, scores: Scores) -> Array:
        parts: Array = (self.weights * loss(*scores.given(self.u[..., None]))[..., 0]).sum(axis=1)
        return parts


class MARLaw(MaskLaw):
    population: GaussianClasses

    def __init__(self, setting: Setting, classes: GaussianClasses, gaps: GapsBySum) -> None:
        self.any_cost, self.worth_preparing = setting.any_cost, setting.worth_preparing
        self.population, self.always = classes, np.arange(gaps.d) < gaps.always
        with_sum = classes.covariance.times(1.0 * self.always[None])[0]
        spread, link = np.sqrt(with_sum @ self.always), gaps.link
        self._with_u = with_sum / spread
        self.sums = SumLaw(
            shares=classes.shares,
            centres=CLASS_SIGNS * (classes.delta @ self.always) / (2 * spread),
            intercepts=link.intercept + link.slope * (classes.means @ self.always - link.centre),
            slope=float(link.slope[0] * spread),
            free=gaps.d - gaps.always,
            floor=classes.complete_risk,
        )
        self.complete_scores = self.bayes_scores(np.ones((1, gaps.d), bool))

    @cached_property
    def bayes(self) -> BayesRisk | None:
        if not (every := self._for_bayes):
            return None
        return BayesRisk(self.population.complete_risk, float(every.approx_error.sum()))

    @cached_property
    def bayes_brier(self) -> float | None:
        return float(self._for_bayes.bayes_brier.sum()) if self._for_bayes else None

    def scores(self, weights: Array, biases: Array) -> Scores:
        return Scores(*self.population.score_law(weights, biases), weights @ self._with_u)

    def bayes_scores(self, masks: Array) -> Scores:
        classes = self.population
        weights = classes.covariance.solve(classes.delta, masks)
        squared = np.maximum(weights @ classes.delta, 0)
        margins = squared[:, None] / 2 + CLASS_SIGNS * classes.prior_log_odds
        return Scores(margins, squared, weights @ self._with_u)

    @cached_property
    def every(self) -> Patterns | None:
        few = self.population.d <= largest_summed(self.any_cost)
        return self._for_bayes if few else None

    @cached_property
    def _for_bayes(self) -> Patterns | None:
        """All patterns. The Bayes risk is summed once for all repetitions, so it affords more."""
        if self.population.d > largest_summed(self.worth_preparing):
            return None
        masks = np.ones((1 << self.sums.free, len(self.always)), bool)
        masks[:, ~self.always] = all_masks(self.sums.free)
        return self.exactly(masks)

    def exactly(self, masks: Array) -> Patterns | None:
        return _Integrated(self, masks) if self.sums.integrable else None

    @cached_property
    def _proposal(self) -> tuple[Array, Array]:
        least = self.bayes_scores(self.always[None]).variance[0]
        return self.sums.proposal(least, self.population.signal)

    def sample(self, fit: Fit) -> Iterator[Patterns]:
        rng, patterns = fit.mask_draws()
        count = masks_drawn(patterns, self.population.d)
        u, weights = self.sums.draw(rng, count, *self._proposal)
        for part in slices(count, len(self.always), MASK_CHUNK_ENTRIES):
            rates = self.sums.gap_rate(u[part])[:, None]
            masks = (rng.random((len(rates), len(self.always))) >= rates) | self.always
            yield _Drawn(self, masks, u[part], weights[part])


def mar_law(setting: Setting) -> MARLaw | None:
    classes, gaps = setting.population, setting.gaps
    if isinstance(classes, GaussianClasses) and isinstance(gaps, GapsBySum):
        return MARLaw(setting, classes, gaps)
    return None
