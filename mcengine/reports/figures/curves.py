"""The theory's curves that go beside a measured line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check

DASHED, DOTTED, DASH_DOT = (0, (5, 2.5)), (0, (1, 1.6)), (0, (6, 1.6, 1, 1.6))
_SHORT = (0, (2, 1))
_STYLES = {"dashed": DASHED, "dotted": DOTTED, "dash_dot": DASH_DOT}
# Users' claims take these in turn, so that they differ from each other and from a built-in bound.
_OWN_STYLES = ((0, (10, 3)), (0, (3, 1.5)), (0, (8, 1.6, 1, 1.6, 1, 1.6)), (0, (2, 4)))


@dataclass(frozen=True)
class Curve:
    label: str
    style: tuple[int, tuple[float, ...]]
    y: Array


def reference_curves(
    summary: Summary,
    checks: Sequence[Check],
    metric: str,
    wanted: Sequence[str] | None,
    method: int,
    rows: Array,
) -> Iterator[Curve]:
    """`wanted` holds kinds of curves, and the names of claims whose bounds are to be drawn."""
    exact = summary.expected_of(metric)[rows, method]
    if wanted is None:
        wanted = ("bound", "limit", "expected" if np.isfinite(exact).any() else "prediction")
    if with_exact := "expected" in wanted and np.isfinite(exact).any():
        yield Curve("exact mean", DOTTED, exact)
    own = list(dict.fromkeys(check.claim.name for check in checks if check.claim.user_code))
    for check in checks:
        claim, cells = check.claim, check.summary.experiment.cells
        applies = np.isfinite(check.bound[rows])
        about_it = claim.about_the_model or check.method == method
        if check.metric != metric or not about_it or not applies.any():
            continue
        if claim.name in wanted or ("limit" if claim.side == "limit" else "bound") in wanted:
            style: tuple[int, tuple[float, ...]] = _STYLES[claim.dashes]
            if claim.user_code:
                style = _OWN_STYLES[own.index(claim.name) % len(_OWN_STYLES)]
            yield Curve(claim.curve_label, style, np.where(applies, check.bound[rows], np.nan))
        if "rate" in wanted and (rate := claim.rate(cells, rows)):
            style = DASH_DOT if "bound" in wanted else DASHED
            yield Curve(f"{rate.label} / 10", style, np.where(applies, rate.values / 10, np.nan))
        for reference in check.references(rows):
            if reference.kind in wanted and np.isfinite(reference.values).any():
                yield Curve(reference.label, _SHORT if with_exact else DOTTED, reference.values)
