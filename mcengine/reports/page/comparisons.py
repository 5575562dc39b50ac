"""The page's tables that set methods side by side."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcengine.reports.analysis.summary import Summary
from mcengine.reports.figures.layout import axis_rank
from mcengine.reports.figures.styles import method_looks
from mcengine.reports.page.sections import MOST_ROWS, PageTable
from mcengine.reports.tables.pivot import Pivot
from mcengine.reports.tables.sheet import Sheet
from mcengine.reports.view.dimensions import Dimensions, Selection
from mcengine.reports.view.oracles import MARK
from mcengine.reports.view.winners import Winners
from mcengine.reports.view.wording import describe_cell, method_names

_MOST_COLUMNS = 10
_MOST_RANKED = 12


def side_by_side(summary: Summary, outcome: Winners) -> tuple[Sheet, int]:
    """The means of the first cells, and the number of cells that it leaves out."""
    experiment, whole = summary.experiment, Selection.whole(summary.experiment)
    dimensions = Dimensions(experiment, [])
    values = dimensions.taken(whole)
    keys = [key for key in values if key != "method"]
    keys.sort(key=lambda key: axis_rank(key, values[key]), reverse=True)
    across = min(len(values[keys[-1]]), len(whole.methods)) if keys else 1
    if keys and len(values[keys[-1]]) < len(whole.methods) and across <= _MOST_COLUMNS:
        rows, columns, most = (
            [*keys[:-1], "method"],
            keys[-1:],
            MOST_ROWS * across // len(whole.methods),
        )
    elif keys and len(whole.methods) <= _MOST_COLUMNS:
        rows, columns, most = keys, ["method"], MOST_ROWS
    else:
        rows, columns, most = [*keys, "method"], [], MOST_ROWS // len(whole.methods)
    if len(whole.cells) > most:
        # Whole lines of the table, in its own order.
        order = np.lexsort([dimensions.by_key[key].codes for key in reversed(keys)])
        whole = replace(whole, cells=np.sort(order[: max(most, 1)]))
    metric = outcome.metric or summary.metric_for(whole.cells, whole.methods)
    shown = replace(whole, methods=summary.informative(metric, whole.methods))
    sheet = Pivot(summary, metric, dimensions, shown, outcome.standings).sheet(rows, columns)
    return sheet, len(experiment.cells) - len(whole.cells)


def _names(outcome: Winners) -> list[str]:
    names = method_names(outcome.summary.experiment)
    told = outcome.told.by_method
    return [names[i] + MARK if i in told else names[i] for i in outcome.standings.methods]


def _told_remark(outcome: Winners) -> str:
    sentence = outcome.told.sentence(method_names(outcome.summary.experiment))
    return f" {MARK} {sentence}" if sentence else ""


def scoreboard(outcome: Winners) -> PageTable:
    found, names = outcome.standings, _names(outcome)
    table = PageTable("Scoreboard", ["method", "wins", "ties for best", "beaten", "mean rank"])
    table.remark = "The numbers count cells." + _told_remark(outcome)
    entered, wins, best = (each.sum(axis=0) for each in (found.rank > 0, found.wins, found.best))
    rank = found.rank.sum(axis=0) / np.maximum(entered, 1)
    for i in np.lexsort([rank, -best, -wins])[: table.room(len(names))]:
        counts = wins[i], best[i] - wins[i], entered[i] - best[i]
        mean_rank = f"{rank[i]:.1f}" if entered[i] else "–"
        table.rows.append([names[i], *(f"{count:,}" for count in counts), mean_rank])
    table.opened = 2 < len(names) <= 16
    return table


def ranking(outcome: Winners) -> PageTable:
    found, names = outcome.standings, _names(outcome)
    columns = ["cell", "best, or not to be told from it", "beaten, from better to worse"]
    table = PageTable("Ranking, cell by cell", columns, whole="study.ranking()")
    table.remark = _told_remark(outcome).strip()
    cells = np.flatnonzero(found.best.any(axis=1))
    for cell in cells[: table.room(len(cells))]:
        order = [i for i in np.argsort(found.rank[cell], kind="stable") if found.rank[cell, i]]
        row = [describe_cell(outcome.summary.experiment, cell)]
        for wanted in (True, False):
            own = [names[i] for i in order if found.best[cell, i] == wanted]
            rest = [f"{len(own) - _MOST_RANKED} more"] if len(own) > _MOST_RANKED else []
            row.append("; ".join(own[:_MOST_RANKED] + rest))
        table.rows.append(row)
    return table


def shares(outcome: Winners) -> Iterator[tuple[str, int, str | None]]:
    """For a bar of the cells: each winner with its count and colour, and then the ties."""
    names, found = method_names(outcome.summary.experiment), outcome.standings
    looks, wins = method_looks(names), found.wins.sum(axis=0)
    for i in np.argsort(-wins, kind="stable")[: np.count_nonzero(wins)]:
        yield names[found.methods[i]], int(wins[i]), looks[names[found.methods[i]]].color
    if ties := int(found.best.any(axis=1).sum() - wins.sum()):
        yield "tie", ties, None
