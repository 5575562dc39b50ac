"""What to tell a user before the work starts: a better evaluation, and a long wait."""

from dataclasses import replace

from mcengine.engine.cell import Cell
from mcengine.engine.mechanisms.base import is_entrywise, is_trivial
from mcengine.engine.methods.base import Method
from mcengine.grid.experiment import Experiment
from mcengine.grid.reading import Grid
from mcengine.messages import shown
from mcengine.tasks.costs import expects_blind_gaps, expects_formulas, seconds
from mcengine.tasks.forecast import spread_over

_CELLS_LOOKED_AT = 100
_MUCH_FASTER = 3.0
_HOUR = 3600.0


def _exactness_gained(cell: Cell, method: Method) -> str | None:
    """What `integrate` is expected to make exact in a cell that `auto` samples."""
    cell = cell.tested
    outline, mechanism = cell.model.outline(cell), cell.mechanism
    if mechanism is None or not expects_formulas(replace(cell, evaluation="integrate")):
        return None
    if method.expects_test_set:
        gain = "integrate the risk of own methods that are linear on each pattern"
        return gain if method.user_code else None
    if not expects_blind_gaps(cell):
        by_pattern = method.holds_matrix(cell) and not method.rows_per_pattern()
        exact = (cell.d <= 10 or not by_pattern) if is_entrywise(cell) else cell.d <= 16
        return "make risks exact" if exact else None
    structured = outline.gaussian_classes and not (outline.independent or outline.matrices)
    if structured and mechanism.independent and cell.d > 12 and not is_trivial(cell):
        return "make the Bayes risk exact"
    return None


def _gains(experiment: Experiment) -> list[str]:
    cells = [experiment.cells[i] for i in spread_over(len(experiment.cells), _CELLS_LOOKED_AT)]
    # Whoever names another evaluation knows of the key.
    if any(cell.scoring != "auto" for cell in cells):
        return []
    pairs = [(cell, method) for cell in cells for method in experiment.methods]
    gains = [gain for pair in pairs if (gain := _exactness_gained(*pair))]
    before = sum(seconds(cell, method) for cell, method in pairs)
    after = sum(seconds(replace(cell, evaluation="integrate"), method) for cell, method in pairs)
    if before > _MUCH_FASTER * after:
        gains.append("run several times faster")
    return gains


def integration_advice(grid: Grid) -> list[str]:
    """One line for the whole grid, or none."""
    found = {each.name: gains for each in grid.experiments if (gains := _gains(each))}
    if not found:
        return []
    what = " and ".join(sorted({gain for each in found.values() for gain in each}, reverse=True))
    first, *others = found
    where = f"experiment {shown(first)}" + (f" and {len(others)} more" if others else "")
    return [f'in {where}, evaluation = "integrate" would {what} (as new cells, with the same fits)']


def long_run_warning(core_seconds: float, cores: int | None) -> str | None:
    """`cores` is None on a cluster, whose size is not known before it is joined."""
    hours = core_seconds / _HOUR / (cores or 1)
    if hours < 1:
        return None
    amount = f"{hours:.1f} hours" if hours < 10 else f"{hours:,.0f} hours"
    where = "of one core's work" if cores is None else "on this machine"
    return (
        f"This run will take roughly {amount} {where}. `mcengine plan` gives a measured estimate. "
        "You can stop it at any time, and the same command resumes it."
    )
