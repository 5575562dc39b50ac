"""Recognising a classifier that is affine on each pattern, like an imputer before a linear model.

Its scores at a centre and one step along each coordinate give its coefficients. Random rows, some
far out, some at the boundary and some with unusual masks, must then confirm them, and that the
labels follow their sign. The checks cannot prove that a classifier is affine in every corner,
but any failure sends it on to the test set.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, ratio, row_dot, slices
from mcengine.engine.gaps.base import MOST_ENUMERATED
from mcengine.engine.patterns import all_masks
from mcengine.engine.populations.base import concatenate
from mcengine.engine.risk.by_pattern import all_patterns, law_of, sampled_masks
from mcengine.engine.risk.fit import Fit, Measurement, Scored
from mcengine.engine.risk.pieces import listed_formulas
from mcengine.engine.rules import FixedWeights, LinearRule
from mcengine.engine.streams import Purpose
from mcengine.engine.training import draw_training
from mcengine.engine.warned import muted

_CHECKED_ROWS = 256
_UNUSUAL_MASKS = 64
_TOLERANCE = 1e-9
# Up to this d, all patterns may be summed. At any cost, that is worth more rows than a test set.
_FEW_COORDINATES = 16
_ROWS_FOR_EXACTNESS = 64_000
_ENTRIES_PER_CALL = 1 << 19
# The bias that stands for a score of 0, which a classifier gives wholly to one class.
_TIE = 1e-100


class _NotAffine(Exception):
    pass


class _Probe:
    def __init__(self, fit: Fit) -> None:
        self.rule, self.rng = fit.rule, fit.generator(Purpose.PROBES)
        self.rows = rows = concatenate(list(fit.setting.chunks(self.rng, _CHECKED_ROWS)))
        counts = rows.observed.sum(axis=0)
        self.centre = ratio(rows.x.sum(axis=0), counts)
        spread = np.sqrt(ratio(((rows.x - self.centre) ** 2 * rows.observed).sum(axis=0), counts))
        self.step = np.where(spread > 0, spread, np.maximum(np.abs(self.centre), 1))
        # Whether it gave probabilities at all, and whether all were the sigmoid of its score.
        self.gives_probability, self.logistic = False, True

    def scores(self, x: Array, observed: Array) -> Array:
        try:
            scores = self.rule.graded_scores(x * observed, observed)
        except Exception as error:  # It may refuse rows that its population would never give.
            raise _NotAffine from error
        if scores is None:
            raise _NotAffine
        return scores

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array | None]:
        try:
            return self.rule.predict(x * observed, observed)
        except Exception as error:
            raise _NotAffine from error

    def random_rows(self, masks: Array) -> Array:
        stretch = 10 ** self.rng.uniform(-0.5, 1.5, (len(masks), 1))
        x: Array = (
            self.centre + stretch * self.step * self.rng.standard_normal(masks.shape)
        ) * masks
        return x

    def confirm_scores(
        self, x: Array, masks: Array, weights: Array, biases: Array
    ) -> tuple[Array, Array]:
        """The affine scores, and how far the classifier's own were allowed to be from them."""
        expected = row_dot(weights, x) + biases
        # Far from 0, rounding is that of x itself.
        scale = _TOLERANCE * (np.abs(x - self.centre) + self.step) + 1e-14 * np.abs(x)
        allowed = row_dot(np.abs(weights), scale) + _TOLERANCE * np.abs(expected) + _TIE
        if not (np.abs(self.scores(x, masks) - expected) <= allowed).all():
            raise _NotAffine
        return expected, allowed

    def confirm(self, x: Array, masks: Array, weights: Array, biases: Array) -> None:
        expected, allowed = self.confirm_scores(x, masks, weights, biases)
        labels, probability = self.predict(x, masks)
        clear = (np.abs(expected) > allowed) | ~weights.any(axis=1)
        if (np.sign(labels) != np.sign(expected))[clear].any():
            raise _NotAffine
        if probability is not None:
            self.gives_probability = True
            self.logistic &= bool((np.abs(probability - expit(expected)) <= allowed + 1e-12).all())

    def challenge(self, masks: Array, weights: Array, biases: Array, copies: int = 1) -> None:
        """Confirms on random rows, and on each side of the boundary, where a threshold shows."""
        which = np.tile(np.arange(len(masks)), copies + 2)
        masks, weights, biases = masks[which], weights[which], biases[which]
        sides = np.repeat([1, -1] + [0] * copies, len(which) // (copies + 2))
        x, direction = self.random_rows(masks), weights * self.step**2
        wanted = 1e-6 * sides * (np.abs(weights) @ self.step)
        lengths = ratio(wanted - row_dot(weights, x) - biases, row_dot(weights, direction))
        self.confirm(x + (np.abs(sides) * lengths)[:, None] * direction, masks, weights, biases)

    def check_midpoints(self) -> None:
        """A few rows turn away nearly every classifier that is not affine."""
        masks = self.rows.observed[:16]
        ends = self.rows.x[:16], self.random_rows(masks)
        x = np.vstack([*ends, (ends[0] + ends[1]) / 2])
        first, second, middle = self.scores(x, np.tile(masks, (3, 1))).reshape(3, -1)
        size = np.abs([first, second]).max()
        # The formulas square the weights, and a tie must stay far below them.
        if not (1e-50 < size < 1e50 and np.abs(first + second - 2 * middle).max() <= 1e-6 * size):
            raise _NotAffine

    def affine(self, masks: Array) -> tuple[Array, Array]:
        """The scores (P,) at the centre and the slopes (P, d), from as few calls as may be."""
        # A step along one further column, which the classifier never sees, stays at the centre.
        centre, moved = np.append(self.centre, 0), np.append(self.centre + self.step, 0)
        rows, columns = np.nonzero(np.column_stack([masks, np.ones(len(masks), bool)]))
        scores = np.zeros((len(masks), len(centre)))
        for part in slices(len(rows), len(centre), _ENTRIES_PER_CALL):
            row, column = rows[part], columns[part]
            x = np.tile(centre, (len(row), 1))
            x[np.arange(len(row)), column] = moved[column]
            scores[row, column] = self.scores(x[:, :-1], masks[row])
        at_centre = scores[:, -1]
        slopes = masks * (scores[:, :-1] - at_centre[:, None]) / (moved - centre)[:-1]
        if (tied := at_centre == 0).any():
            at_centre[tied] = _TIE * np.sign(self.predict(self.centre, masks[tied])[0])
        return at_centre, slopes

    def fixed_weights(self, budget: int) -> FixedWeights:
        """If each coordinate adds a term of its own, rows that show just one reveal them all."""
        d = len(self.centre)
        weights, scores = np.zeros(d), np.zeros(d + 1)
        for part in slices(d + 1, 2 * d, _ENTRIES_PER_CALL):  # The last mask shows nothing.
            scores[part], slopes = self.affine(np.eye(part.stop - part.start, d, part.start, bool))
            weights += slopes.sum(axis=0)
        alone, bias = scores[:d], scores[d]
        shift = np.divide(alone - bias, weights, out=np.zeros(d), where=weights != 0)
        rule = FixedWeights(weights, self.centre - shift, float(bias))
        unusual = self.rng.random((_UNUSUAL_MASKS, d)) < np.linspace(0, 1, _UNUSUAL_MASKS)[:, None]
        if 1 << d <= min(MOST_ENUMERATED, budget // 16):
            unusual = np.vstack([unusual, all_masks(d)])
        self.challenge(unusual, *rule.coefficients(unusual), copies=2)
        return rule


@dataclass
class _ProbedPatterns(LinearRule):
    """Probes the patterns that it is asked for, as long as `rows_left` allows."""

    probe: _Probe
    rows_left: int

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        self.rows_left -= int(observed.sum()) + 4 * len(observed)
        if self.rows_left < 0:
            raise _NotAffine
        at_centre, weights = self.probe.affine(observed)
        biases = at_centre - weights @ self.probe.centre
        self.probe.challenge(observed, weights, biases, -(-_CHECKED_ROWS // len(observed)))
        return weights, biases


def _stand_in(fit: Fit, probe: _Probe) -> LinearRule:
    """The cheapest linear rule that may be the classifier. Probing must beat a test set."""
    cell, d = fit.problem.cell, len(probe.centre)
    may_sum = fit.setting.any_cost and d <= _FEW_COORDINATES
    budget = max(cell.get("n_test"), _ROWS_FOR_EXACTNESS if may_sum else 0)
    probe.check_midpoints()
    if 2 * d <= budget:
        with suppress(_NotAffine):
            rule = probe.fixed_weights(budget)
            # A classifier that treats some patterns apart has met them in training.
            (trained,) = draw_training(fit.problem, [fit.repetition]).rows
            rows = concatenate([probe.rows, trained.take(slice(budget))])
            for part in slices(len(rows.x), d, _ENTRIES_PER_CALL):
                masks = rows.observed[part]
                probe.confirm_scores(rows.x[part], masks, *rule.coefficients(masks))
            return rule
    if (
        cell.get("patterns") * probe.rows.observed.sum(axis=1).mean() > budget
        and d > _FEW_COORDINATES
    ):
        raise _NotAffine
    return _ProbedPatterns(probe, budget)


def probed(fits: Sequence[Fit], score: Callable[[Fit], Measurement | None]) -> Scored:
    """`score` takes the linear rule that stands in for a classifier."""
    for fit in fits:
        if isinstance(fit.rule, LinearRule) or not fit.rule.ranks:
            continue
        if not (law_of(fit.setting) or fit.setting.shared(listed_formulas)):
            continue
        probe, row = _Probe(fit), None
        with suppress(_NotAffine), muted():
            row = score(linear := replace(fit, rule=_stand_in(fit, probe)))
        fit.rule.rewind()
        if row:
            error = row.pop("probability_mse", None)
            if probe.gives_probability and not probe.logistic:
                row["probability_mse"] = np.nan
            elif probe.gives_probability:
                row["probability_mse"] = _probability_mse(linear) if error is None else error
            yield fit, row


def _probability_mse(fit: Fit) -> float:
    """The O(d) integral gives the risk alone, so this comes from the patterns."""
    rows = (row for way in (all_patterns, sampled_masks) for _, row in way([fit]))
    return float(next(rows, {}).get("probability_mse", np.nan))
