"""Multiple imputation by chained equations, with one logistic regression for each imputation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, slices
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.chained import Donors, run_chains
from mcengine.engine.fitting.imputation import completed_sample
from mcengine.engine.fitting.units import Units
from mcengine.engine.methods.base import Effort, Method, chain_effort
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.rules import Rule
from mcengine.engine.training import GivenSamples, Training

_SWEEPS = 5


@dataclass
class MultipleImputation(Rule):
    """Completes a new row once by each of M chains, and averages their M probabilities.

    The draws make its decision random, so no formula scores it.
    """

    units: Units
    # Those of the last sweep of `Chains`. If the label helps to impute, it is their first column.
    regressions: Array
    spreads: Array
    donors: tuple[Donors, ...]
    # The share of label +1 in the training rows, if the label helps to impute.
    share: float | None
    # The logistic rules: (M, d), (M, d) and (M,).
    weights: Array
    gap_weights: Array
    biases: Array
    seed: np.random.SeedSequence

    def __post_init__(self) -> None:
        self.rewind()

    def rewind(self) -> None:
        self._rng = np.random.Generator(np.random.SFC64(self.seed))

    def complete_weights(self, d: int) -> Array:
        weights: Array = self.weights.mean(axis=0)
        return weights

    def predict(self, x: Array, observed: Array) -> tuple[Array, Array]:
        standard, slopes = self.units.standardise(x, observed), self.weights * self.units.scale
        biases = (self.biases + self.weights @ self.units.centre)[:, None]
        # Both classes have their own sum, so that neither loses its digits near 0.
        odds = np.empty((2, len(x)))
        for part in slices(len(x), self.spreads.size, 1 << 17):
            filled = self._draw(standard[part], observed[part])
            scores = (slopes[:, None] @ filled)[:, 0] + self.gap_weights @ ~observed[part].T
            scores += biases
            odds[:, part] = expit(scores).mean(axis=0), expit(-scores).mean(axis=0)
        logs = np.log(np.maximum(odds, 1e-300))
        return logs[0] - logs[1], odds[0].clip(0, 1)

    def _draw(self, standard: Array, observed: Array) -> Array:
        """From (n, d) to M completions (M, d, n), in standard units."""
        (count, w), (n, d), rng = self.spreads.shape, standard.shape, self._rng
        state = np.ones((count, w + 1, n))
        state[:, w - d : w] = standard.T
        gaps = {
            w - d + j: np.flatnonzero(~observed[:, j]) for j in np.flatnonzero(self.units.varies)
        }
        for j, rows in gaps.items():
            state[:, j, rows] = rng.standard_normal((count, len(rows)))
        steps, spreads = self.regressions[:, :, None], self.spreads[:, :, None]
        for _ in range(_SWEEPS):
            if self.share is not None:
                fitted = (steps[:, 0] @ state)[:, 0]
                state[:, 0] = _draw_labels(rng, fitted, spreads[:, 0] ** 2, self.share)
            for j, rows in gaps.items():
                fitted = (steps[:, j] @ state)[:, 0].take(rows, axis=1)
                if self.donors:
                    state[:, j, rows] = self.donors[j].draw(fitted, rng)
                else:
                    state[:, j, rows] = fitted + spreads[:, j] * rng.standard_normal(fitted.shape)
        return state[:, w - d : w]


def _standard_labels(positive: Array, share: float) -> Array:
    standard: Array = (positive - share) / np.sqrt(share * (1 - share))
    return standard


def _draw_labels(rng: np.random.Generator, fitted: Array, variance: Array, share: float) -> Array:
    """Draws from LDA's posterior, which is the law of the label that suits linear regressions.

    With u the fitted value and s² the residual variance of the standardised label's regression,
    and q² = π(1 − π), its log odds are (q·u − (½ − π)(1 − s²))/(q²s²) + log(π/(1 − π)).
    """
    squared, variance = share * (1 - share), np.maximum(variance, 1e-12)
    log_odds = (np.sqrt(squared) * fitted - (0.5 - share) * (1 - variance)) / (squared * variance)
    chance = expit(log_odds + np.log(share / (1 - share)))
    return _standard_labels(rng.random(fitted.shape) < chance, share)


@dataclass(frozen=True)
class MICE(Method):
    name = "mice"
    description = "the mean of logistic regressions on random imputations by chained equations"
    expects_test_set = True

    imputations: int = field(default=10, metadata={"range": (1, 1000)})
    use_y: bool = True
    mask: bool = False
    draws: Literal["pmm", "normal"] = "pmm"

    def holds_matrix(self, cell: Cell) -> bool:
        return True

    def effort(self, cell: Cell) -> Effort:
        chain, entries = chain_effort(cell, _SWEEPS), cell.get("n") * (cell.d + 1)
        entries *= 2 if self.mask else 1
        new_rows = cell.get("n_test") * _SWEEPS * cell.d * (4e-8 + 3e-10 * cell.d)
        return Effort(
            self.imputations * (1.5 * chain.seconds + 4e-7 * entries + new_rows),
            self.imputations * (chain.working_bytes + 20.0 * entries),
            self.imputations * (chain.rule_bytes / _SWEEPS + 16.0 * entries),
        )

    def fit(self, training: Training) -> Sequence[MultipleImputation]:
        return [self._fit(training, index) for index in range(len(training))]

    def _fit(self, training: Training, index: int) -> MultipleImputation:
        rows, seed = training.rows[index], training.method_seed(index)
        (n, d), share = rows.x.shape, float(rows.positive.mean())
        own_seed, new_rows_seed = np.random.SeedSequence(seed).spawn(2)
        rng = np.random.Generator(np.random.SFC64(own_seed))
        units, observed = Units.of(rows.x, rows.observed), rows.observed
        start, random = units.standardise(rows.x, observed), ~observed & units.varies
        if uses_label := self.use_y and 0 < share < 1:
            start = np.column_stack([_standard_labels(rows.positive, share), start])
            observed = np.column_stack([np.ones(n, bool), observed])
            random = np.column_stack([np.zeros(n, bool), random])
        start = np.tile(start, (self.imputations, 1, 1))
        start[:, random] = rng.standard_normal((self.imputations, np.count_nonzero(random)))
        observed = np.broadcast_to(observed, start.shape)
        chains = run_chains(start, observed, _SWEEPS, rng, matching=self.draws == "pmm")
        completed = [
            completed_sample(units.fill(rows.x, rows.observed, each[:, -d:]), rows, self.mask)
            for each in chains.filled
        ]
        tables = LogisticRegression().fit(GivenSamples(completed, None, training.arbitrary_units))
        complete = completed[0].observed[:1]
        weights, biases = map(
            np.concatenate, zip(*(t.coefficients(complete) for t in tables), strict=True)
        )
        flags = [table.flags(complete) for table in tables]
        return MultipleImputation(
            units,
            chains.regressions[:, -1].copy(),
            chains.spreads[:, -1],
            chains.donors,
            share if uses_label else None,
            weights[:, :d],
            weights[:, d:] if self.mask else np.zeros_like(weights),
            biases,
            new_rows_seed,
            facts={name: float(any(each[name][0] for each in flags)) for name in flags[0]},
        )
