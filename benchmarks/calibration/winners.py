"""Rankings of methods that are equally good, or a known distance apart."""

import math
from collections.abc import Iterator
from typing import Any

from benchmarks.calibration.measuring import (
    DRAWN,
    Figure,
    beaten,
    copies,
    coverage,
    false_winners,
    study_of,
)


def figures(effort: float) -> Iterator[Figure]:
    methods: list[dict[str, Any]] = [
        {"name": "draw", "copy": list(range(6)), "label": "normal"},
        {"name": "draw", "copy": list(range(6, 12)), "law": "skewed", "label": "skewed"},
        {"name": "draw", "copy": 12, "law": "steady", "label": "steady"},
    ]
    grid = DRAWN | {"methods": methods, "repetitions": 20}
    with study_of(grid | copies(250 * effort), effort) as study:
        groups = {
            "2 normal methods": [0, 1],
            "2 skewed methods": [6, 7],
            "a normal and a skewed method": [0, 6],
            "a steady and a skewed method": [12, 6],
            "6 normal and 6 skewed methods": list(range(12)),
        }
        for name, chosen in groups.items():
            ranking = study.ranking("value", method_copy=chosen)
            yield false_winners(f"{name}, 20 repetitions", ranking)
        for name, first in (
            ("2 skewed methods", "skewed (copy=7)"),
            ("a steady and a skewed method", "steady"),
        ):
            gaps = study.compare(first, "skewed (copy=6)", metric="value")
            yield coverage(f"{name}, 20 repetitions, their difference", gaps, 0.0)

    methods = [{"name": "draw"}, {"name": "draw", "copy": 1, "shift": 3 * math.sqrt(0.5 / 20)}]
    with study_of(grid | {"methods": methods} | copies(400 * effort), effort) as study:
        found = beaten(study.ranking("value"), "shift")
        yield Figure("a gap of 3 standard errors", "it is found (by the t-test 81%)", found)

    methods = [{"name": "sparse_lda", "scale": [0.25, 0.5, 0.75, 1, 1.5, 2]}]
    grid = {"methods": methods, "d": 200, "s": 5, "n": 100, "eta": 0.3, "separation": 3}
    with study_of(grid | {"repetitions": 20} | copies(100 * effort), effort) as study:
        ranking = study.ranking().set_index(["cell", "method"])
        risks = study.rows().pivot(index=["cell", "method"], columns="repetition", values="risk")
    leaders = risks.loc[ranking.index[ranking["rank"] == 1]].droplevel("method")
    losers = risks.index[risks.gt(leaders, level="cell").sum(axis=1) >= 19]
    bold = ranking.best.loc[losers].groupby("cell").any()
    case = "6 thresholds of `sparse_lda`, 20 repetitions"
    yield Figure(case, "one that loses 19 pairs is bold", bold, at_most=0.05)
