"""Choosing linear or logarithmic axes, and their ends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mcengine.engine.metrics.base import Quantity
from mcengine.reports.figures.canvas import log_ticks
from mcengine.reports.figures.series import Line


def scale_x(axes: Axes, key: str, values: Sequence[float]) -> None:
    """Logarithmic for sizes that span a factor of eight, and for values spaced more by ratio."""
    if axes.get_xscale() == "linear":
        axes.locator_params("x", nbins=5)
    if values[0] <= 0 or values[-1] < 8 * values[0]:
        return
    steps, ratios = np.diff(values), np.diff(np.log(values))
    if key in ("n", "d", "s") or ratios.std() / ratios.mean() < steps.std() / steps.mean():
        axes.set_xscale("log")
        # A few round values are their own best ticks.
        own = len(values) <= 5 and ratios.min() > ratios.sum() / 6
        log_ticks(axes.xaxis, values[0], values[-1], values if own else ())


def scale_y(axes: Axes, lines: Sequence[Line], quantity: Quantity, asked: str | None) -> float:
    """Returns the height at which a logarithmic axis draws 0, and −∞ for a linear one."""
    means = np.concatenate([line.mean for line in lines])
    theory = np.concatenate([means[:0], *(c.y for line in lines for c in line.curves)])
    positive, theory = means[means > 0], theory[theory > 0]
    top = np.nanmax(np.concatenate([means, *(line.high for line in lines)]))
    ceiling = max(top, min(theory.max(initial=0), quantity.limits[1]))
    wide = positive.size > 0 and ceiling > 15 * positive.min()
    signed = quantity.limits[0] < 0 and bool((means < 0).any())
    automatic = "log" if wide and not quantity.linear_axis and not signed else "linear"
    if (asked or automatic) != "log" or not positive.size:
        if theory.max(initial=0) > 1.5 * top > 0 and not signed:
            axes.set_ylim(-0.03 * top, min(ceiling, 1.5 * top) * 1.05)
        return -np.inf
    # A curve far below the data would leave the data no room.
    lowest = min(positive.min(), max(theory.min(initial=np.inf), positive.min() / 30))
    margin = max((np.log10(ceiling) - np.log10(lowest)) * 0.05, 0.1)
    floor, ceiling = 10 ** max(np.log10(lowest) - margin, -305), ceiling * 10 ** min(margin, 1)
    axes.set_yscale("log")
    axes.set_ylim(floor, ceiling)
    log_ticks(axes.yaxis, floor, ceiling)
    return float(floor)
