"""LDA on the maximum likelihood means and covariance, which EM finds from the rows with gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.engine.cell import Cell
from mcengine.engine.covariances import Dense
from mcengine.engine.fitting.normal_em import fit_normal_classes
from mcengine.engine.fitting.pooled import prior_log_odds
from mcengine.engine.methods.base import Effort, Method
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import Discriminant
from mcengine.engine.training import Training


@dataclass(frozen=True)
class EMLDA(Method):
    name = "em_lda"
    description = "LDA on the means, covariance and prior that EM estimates from the training rows"

    def holds_matrix(self, cell: Cell) -> bool:
        return True

    def effort(self, cell: Cell) -> Effort:
        return em_effort(cell, updates=25, row_seconds=1e-7)

    def fit(self, training: Training) -> Sequence[Discriminant]:
        return [_discriminant(rows) for rows in training.rows]


def _discriminant(rows: Sample) -> Discriminant:
    fit = fit_normal_classes(rows.x, rows.observed, ~rows.positive, classes=2)
    return Discriminant(
        (fit.means[0] - fit.means[1]) * (0 < rows.positive.sum() < len(rows.x)),
        fit.means.mean(axis=0),
        prior_log_odds(rows.positive),
        Dense(fit.covariance, shared=False),
        facts={"unconverged_share": float(not fit.converged)},
    )


def em_effort(cell: Cell, updates: int, row_seconds: float) -> Effort:
    """An update inverts Σ, and for each distinct pattern a matrix of the size of its gaps."""
    n, d = cell.get("n"), cell.d
    gaps, patterns = (0.5 if cell.eta is None else cell.eta) * d, min(n, 2 ** min(d, 40))
    each = 2e-4 + 2e-10 * d**3 + patterns * (2e-8 * gaps**2 + 1e-10 * gaps**3)
    each += n * (row_seconds + 2e-8 * d + 2e-10 * d**2)
    return Effort(updates * each, working_bytes=100.0 * n * (d + 6) + 400.0 * d**2)
