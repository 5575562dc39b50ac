"""How the excess risk scales: the constants that cover a rate, and the crossover dimension."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.theory import bounds
from mcengine.reports.analysis.verdicts import Check


@dataclass(frozen=True)
class Constant:
    """The smallest C with value ≤ C·rate in every cell, and the cell that sets it."""

    check: Check
    rate: str
    value: float
    covering_intervals: float
    cell: int


def constants(checks: Sequence[Check]) -> Iterator[Constant]:
    for check in checks:
        finding = check.finding
        rows = np.flatnonzero(np.isfinite(check.bound) & (finding.mean > 0) & ~finding.heavy_tail)
        found = check.claim.rate(check.summary.experiment.cells, rows)
        if found and (found.values > 0).any():
            name, rate = found.label, found.values
            shares, high = ratio(finding.mean[rows], rate), finding[rows].interval()[1]
            yield Constant(
                check, name, shares.max(), ratio(high, rate).max(), rows[shares.argmax()]
            )


@dataclass(frozen=True)
class Crossover:
    """Cells that differ in d alone, by rising d. NaN: the errors do not cross among them."""

    method: int
    cells: Array
    predicted: float
    measured: float


def crossovers(checks: Sequence[Check], most: int = 50) -> Iterator[Crossover]:
    """Where the estimation error of lda overtakes the approximation error, at fixed λ."""
    for check in checks:
        cells = check.summary.experiment.cells
        if "crossover" not in check.claim.exhibits or "d" not in cells.axes:
            continue
        d, snr = cells.numbers("d"), cells.numbers("snr")
        usable = np.isfinite(check.bound) & cells.equals("covariance", "identity")
        approximation = check.summary.findings["approx_error"].mean[:, check.method]
        excess = check.finding.mean
        usable &= (cells.numbers("s") == d) & (snr > 0) & (excess > 0) & (approximation > 0)
        _, line = cells.groups([key for key in cells.axes if key not in ("d", "s")])
        for number in np.unique(line[usable])[:most]:
            rows = np.flatnonzero(usable & (line == number))
            rows = rows[np.argsort(d[rows])]
            if len(rows) < 2:
                continue
            lead, measured = np.log(excess[rows]) - np.log(approximation[rows]), np.nan
            behind = np.flatnonzero(lead < 0)
            if behind.size and behind[-1] + 1 < len(rows):
                pair = slice(behind[-1], behind[-1] + 2)
                measured = float(np.interp(0, lead[pair], d[rows][pair]))
            cell = cells[rows[0]]
            predicted = bounds.crossover_dimension(cell.get("n"), cell.get("eta"), cell.get("snr"))
            yield Crossover(check.method, rows, float(predicted), measured)
