"""What can be said about a grid before any work: its memory, and rules that would fall back."""

import numpy as np
from scipy.special import betainc

from mcengine.engine.cell import Cell
from mcengine.engine.gaps.independent import pattern_kinds
from mcengine.engine.mechanisms.base import by_columns, is_trivial
from mcengine.errors import UsageError
from mcengine.grid.reading import Grid
from mcengine.messages import shown
from mcengine.tasks.costs import peak_bytes

_CELLS_LOOKED_AT = 300
_FAIR_LDA = '"lda", covariance_estimate = "estimated"'


def size_text(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"


def sizes_of(cell: Cell) -> str:
    return f"d = {cell.d:,}, n = {cell.n:,}" if cell.n else f"d = {cell.d:,}"


def check_memory(grid: Grid, budget: float) -> float:
    """A worker's peak over the whole grid, which must fit the budget."""
    peak, problems = 0.0, []
    for experiment in grid.experiments:
        jobs, repetitions = experiment.jobs, experiment.most_repetitions
        corners = [product.corner() for product in experiment.cells.products]
        cell = max(corners, key=lambda corner: peak_bytes(corner, jobs, repetitions))
        need = peak_bytes(cell, jobs, repetitions)
        if need > budget:
            largest = max(jobs, key=lambda job: peak_bytes(cell, [job]))
            what = largest.stored_name or experiment.measure
            where = sizes_of(cell)
            problems.append(
                f"experiment {shown(experiment.name)}: {what} at {where} needs {size_text(need)}"
            )
        # Smaller cells come in larger blocks, so the peak may lie among them.
        for index in spread_over(len(experiment.cells), 50):
            need = max(need, peak_bytes(experiment.cells[index], jobs, repetitions))
        if need > budget and not problems:
            problems.append(f"experiment {shown(experiment.name)} needs {size_text(need)}")
        peak = max(peak, need)
    if problems:
        head = f"The grid does not fit a worker's memory budget of {size_text(budget)}:"
        raise UsageError("\n  ".join([head, *problems]) + "\nRaise --memory, or lower n or d.")
    return peak


def spread_over(count: int, most: int) -> list[int]:
    if count <= most:
        return list(range(count))
    # Golden-ratio steps do not fall in with the periods of the axes.
    indices: list[int] = (np.arange(most) * 0.6180339887 % 1 * count).astype(int).tolist()
    return indices


def expected_fallback(cell: Cell, min_count: int) -> float:
    """The chance that a new row's pattern lacked a class or `min_count` rows in training."""
    cell = by_columns(cell)
    n, prior = cell.get("n"), cell.get("prior")
    if n < min_count:
        return 1.0
    if cell.mechanism is None:
        return 0.0  # nothing is known of the patterns
    trivial = is_trivial(cell)
    kinds = (
        pattern_kinds(cell.d, cell.get("eta")) if trivial else cell.mechanism.pattern_kinds(cell)
    )
    if kinds is None:
        return 0.0
    mass, each = kinds
    both = 1 - (1 - each * prior) ** n - (1 - each * (1 - prior)) ** n + (1 - each) ** n
    enough = betainc(min_count, n - min_count + 1, each)
    return float(1 - mass @ np.minimum(both, enough))


def fallback_warnings(grid: Grid) -> list[str]:
    warnings = []
    for experiment in grid.experiments:
        for method in experiment.methods:
            if (min_count := method.rows_per_pattern()) is None:
                continue
            cells = [
                experiment.cells[index]
                for index in spread_over(len(experiment.cells), _CELLS_LOOKED_AT)
            ]
            shares = np.array([expected_fallback(cell, min_count) for cell in cells])
            if shares.max() > 0.5:
                worst = cells[shares.argmax()]
                at_eta = "" if worst.eta is None else f", eta = {worst.eta:g}"
                baseline = f'"{method.name}"' if "impute" in method.declared else _FAIR_LDA
                warnings.append(
                    f"experiment {shown(experiment.name)}: in {np.mean(shares > 0.5):.0%} of the "
                    f"cells {method.stored_name} will fall back to the majority class on most rows "
                    f"({shares.max():.0%} at d = {worst.d}, n = {worst.n}{at_eta}), "
                    f"since few patterns repeat. Consider {{ name = {baseline}, "
                    'impute = "mean" }.'
                )
    return warnings
