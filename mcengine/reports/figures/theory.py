"""Two figures that no single metric gives: the crossover, and the link of the logistic model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from mcengine.engine.populations.logistic import LogisticRows, pattern_probability
from mcengine.engine.problem import Problem
from mcengine.engine.theory import bounds
from mcengine.reports.analysis.rates import Crossover, crossovers
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures import canvas
from mcengine.reports.figures.canvas import Picture
from mcengine.reports.figures.styles import COLORS, DASHED
from mcengine.reports.view.wording import AXIS_TITLES, describe_cell, number


def _crossover_figures(summary: Summary, checks: Sequence[Check]) -> Iterator[Picture]:
    return (_crossover_figure(summary, each) for each in islice(crossovers(checks), 2))


def _crossover_figure(summary: Summary, crossover: Crossover) -> Picture:
    cells, rows = summary.experiment.cells, crossover.cells
    cell, d = cells[rows[0]], cells.numbers("d")[rows]
    approximation = summary.findings["approx_error"][rows, crossover.method]
    excess = summary.findings["excess_risk"][rows, crossover.method]
    blue, red = COLORS[:2]
    figure = canvas.new_figure(1, 2, None)
    rates, measured = figure.subplots(1, 2)
    small = np.geomspace(1, max(4 * min(crossover.predicted, 1e5), 10), 100)
    rate = np.maximum(
        cell.get("eta") * bounds.approximation_rate(small, cell.get("eta"), cell.get("snr")), 1e-300
    )
    rates.plot(small, rate, color=blue, linestyle=DASHED)
    rates.plot(small, np.sqrt(small / cell.get("n")), color=red, linestyle=DASHED)
    rates.set(xscale="log", yscale="log", ylabel="rate")
    rates.set_title(f"The rates λη√d·εᵈ and √(d/n) cross at d = {crossover.predicted:,.0f}")
    # Both errors fall through many decades, so only their ratio shows where they cross.
    low, high = (end / approximation.mean for end in excess.interval())
    measured.fill_between(d, np.maximum(low, 1e-300), high, color=red, alpha=0.22, linewidth=0)
    measured.plot(d, excess.mean / approximation.mean, "o-", color=red, markersize=4)
    measured.axhline(1, color=blue)
    measured.set(xscale="log", yscale="log", ylabel="error / approximation error")
    found = np.isfinite(crossover.measured)
    where = f"cross at d = {crossover.measured:,.0f}" if found else "do not cross here"
    measured.set_title(f"The measured errors {where}")
    for axes, at in ((rates, crossover.predicted), (measured, crossover.measured)):
        if 1 <= at < np.inf:
            axes.axvline(at, color=canvas.INK, linewidth=0.7)
        axes.set_xlabel(AXIS_TITLES["d"])
        canvas.log_ticks(axes.xaxis, *axes.get_xlim())
        canvas.log_ticks(axes.yaxis, *axes.get_ylim())
    estimation, reference = measured.lines[:2]
    estimation.set_label("estimation error (excess risk of lda)")
    reference.set_label("approximation error")
    settings = describe_cell(summary.experiment, rows[0], ("n", "eta", "snr"))
    caption = (
        f"The crossover at {settings}. To the left of the vertical line the gaps cost more than "
        "estimating the rule does, and to its right they cost less. The left panel shows the "
        "theory's rates, and the right one the measured errors."
    )
    return canvas.finish(figure, caption, [reference, estimation])


def _link_figures(summary: Summary, checks: Sequence[Check]) -> Iterator[Picture]:
    """For the first logistic cell that has something left to hide."""
    cells = summary.experiment.cells
    rows = checks[0].concerned[cells.numbers("d")[checks[0].concerned] > 1]
    if not rows.size:
        return
    model = Problem(cells[rows[0]], 0).population(0)
    assert isinstance(model, LogisticRows)
    slope = model.pull[0] / model.covariance.variances[0]
    hidden = np.array(model.total_variance - slope * model.pull[0])
    if slope == 0 or hidden <= 1e-12:
        return
    x = np.linspace(0.01, 1, 200) * min(5 * np.sqrt(model.covariance.variances[0]), 15 / abs(slope))
    log_odds = [
        np.log(pattern_probability(mean, hidden) / pattern_probability(-mean, hidden))
        for mean in (slope * x, slope * x[0])
    ]
    blue, figure = COLORS[0], canvas.new_figure(1, 2, None)
    curve, quotient = figure.subplots(1, 2)
    straight = log_odds[1] / x[0]
    for axes, divisor, title in ((curve, 1, "logit p(x₁)"), (quotient, x, "logit p(x₁) / x₁")):
        axes.plot(x, log_odds[0] / divisor, color=blue, label="true probability")
        label = f"logistic link of slope {number(float(straight))}"
        axes.plot(x, straight * x / divisor, color=canvas.INK, linestyle=DASHED, label=label)
        axes.set(xlabel="the observed coordinate x₁", ylabel=title)
    settings = describe_cell(summary.experiment, rows[0], ("d", "beta", "coefficients"))
    caption = (
        f"The link when only x₁ is seen, at {settings}. A logistic link would be straight on the "
        "left and constant on the right."
    )
    yield canvas.finish(figure, caption, curve.lines)


# By the name under which a claim asks for them. Each gets the checks of those claims.
EXHIBITS: dict[str, Callable[[Summary, Sequence[Check]], Iterator[Picture]]] = {
    "crossover": _crossover_figures,
    "link": _link_figures,
}
