"""ADAM, the sparse discriminant for high dimensions with gaps of Cai and Zhang (JRSS B, 2019).

S is the pooled pairwise covariance, and t_j = √(S_jj·log d/(n/2)). Two linear programs give

    β₀ of least ‖β‖₁ with |Sβ − δ̂|_j ≤ t_j·(pilot_scale + pilot_slope·δ̂ᵀβ)
    β̂  of least ‖β‖₁ with |Sβ − δ̂|_j ≤ t_j·scale·√(|δ̂ᵀβ₀| + offset)

and the score is β̂ᵀ(x − ĉ) over the observed coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.cell import Cell
from mcengine.engine.fitting.pooled import log_odds_of, pooled_variances, varying
from mcengine.engine.fitting.units import in_standard_units
from mcengine.engine.methods.base import Effort, Method
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import FixedWeights, LinearRule
from mcengine.engine.training import GivenSamples, Training, residuals

_CONSTANT = {"range": (0, 1e6)}
_FIRST_BATCH = 20
_SLACK = 1e-9


@dataclass(frozen=True)
class ADAM(Method):
    """The defaults are the authors' constants for data with gaps."""

    name = "adam"
    description = "Cai and Zhang's sparse discriminant, by linear programs on a pairwise covariance"
    sparse = True

    pilot_scale: float = field(default=8.0, metadata=_CONSTANT)
    pilot_slope: float = field(default=2.0, metadata=_CONSTANT)
    scale: float = field(default=2.0, metadata=_CONSTANT)
    offset: float = field(default=2.0, metadata=_CONSTANT)

    def effort(self, cell: Cell) -> Effort:
        n, d = cell.get("n"), cell.d
        seconds = 5e-3 + 1e-10 * n * d**2 + 2e-7 * d**2 + 2e-10 * d**3
        return Effort(seconds, working_bytes=60e6 + 30.0 * n * d + 100.0 * d**2)

    def fit(self, training: Training) -> Sequence[LinearRule]:
        return in_standard_units(lambda given: list(map(self._fit, given.rows)), training)

    def _fit(self, rows: Sample) -> FixedWeights:
        (n, d), moments = rows.x.shape, GivenSamples([rows]).moments
        sizes, counts, means = moments.sizes[0], moments.counts[0], moments.means[0]
        deviations, delta = residuals(rows, means), means[0] - means[1]
        products, weights, solved = deviations.T @ deviations, np.zeros(d), True
        # A column tells the classes apart only if both show it.
        used = counts.all(axis=0) & varying(products.diagonal(), delta, means[0], n)
        if used.any():
            seen = rows.observed.astype(float)
            covariance = ratio(products, seen.T @ seen)[np.ix_(used, used)]
            noise = np.sqrt(np.log(d) / (n / 2))
            weights[used], solved = self.direction(covariance, delta[used], noise)
        facts = {
            "n_selected": int(np.count_nonzero(weights)),
            "unconverged_share": float(not solved),
        }
        bias = 0.0 if sizes.all() else float(log_odds_of(sizes))
        return FixedWeights(weights, means.mean(axis=0), bias, facts=facts)

    def direction(self, covariance: Array, delta: Array, noise: float) -> tuple[Array, bool]:
        """β̂, and whether both programs had a solution. If the second has none, β₀ stands."""
        variances = pooled_variances(covariance.diagonal(), np.ones(len(delta)), delta)
        # In units of each column's spread, every t_j is `noise`.
        costs = 1 / np.sqrt(variances)
        correlation, delta = covariance * np.outer(costs, costs), delta * costs
        np.fill_diagonal(correlation, 1.0)
        matrix, limits = np.vstack([correlation, -correlation]), np.append(delta, -delta)
        leaning = matrix - noise * self.pilot_slope * delta
        pilot = least_norm(costs, leaning, limits + noise * self.pilot_scale)
        if pilot is None:
            return np.zeros(len(delta)), False
        width = noise * self.scale * np.sqrt(abs(delta @ pilot) + self.offset)
        final = least_norm(costs, matrix, limits + width)
        # An indefinite S may admit only a β that puts each class mean on the wrong side.
        if final is None or delta @ final < 0:
            return costs * pilot, False
        return costs * final, True


def least_norm(costs: Array, matrix: Array, limits: Array) -> Array | None:
    """The u (d,) of least Σ costs_j·|u_j| with matrix·u ≤ limits, or None if HiGHS finds none.

    A sparse solution meets few of the constraints with equality. So the program starts without
    any, and takes in the most violated ones until its solution satisfies them all.
    """
    from scipy.optimize import LinearConstraint, milp

    solution, taken = np.zeros(len(costs)), np.zeros(len(limits), bool)
    both_signs = np.tile(costs / np.median(costs), 2)
    while True:
        excess = np.where(taken, 0.0, matrix @ solution - limits)
        if not (violated := np.count_nonzero(excess > _SLACK)):
            return solution
        taken[np.argsort(-excess)[: min(violated, max(_FIRST_BATCH, taken.sum()))]] = True
        constraints = LinearConstraint(np.hstack([matrix[taken], -matrix[taken]]), ub=limits[taken])
        # `milp` reaches the solver sooner than `linprog`. Presolving takes longer than solving.
        found = milp(both_signs, constraints=constraints, options={"presolve": False})
        if not found.success:
            return None
        solution = found.x[: len(costs)] - found.x[len(costs) :]
