"""Intervals and verdicts for metrics that are skewed, or nearly always 0."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.calibration.measuring import DRAWN, Figure, copies, coverage, study_of

_LAWS = {"skewed": "a χ² metric", "rare": "a metric that is 0 in 99.65% of repetitions"}


def figures(effort: float) -> Iterator[Figure]:
    for law, case in _LAWS.items():
        grid = DRAWN | {"methods": [{"name": "draw", "law": law}]} | copies(300 * effort)
        with study_of(grid, effort) as study:
            yield coverage(case, study.summary().query("metric == 'value'"), 1.0)
            # Both bounds equal the mean, so bounds a hair tighter would be false.
            claims = study.claims().query("claim in ('at_most_one', 'at_least_one')")
        held = (claims.verdict == "holds").groupby(claims.cell).any()
        yield Figure(case, "a bound just above or below its mean `holds`", held, at_most=0.05)
        yield Figure(
            case, "a true bound is `violated`", claims.verdict == "violated", at_most=0.001
        )

    grid = DRAWN | {"methods": [{"name": "draw", "shift": 0.3}]} | copies(100 * effort)
    with study_of(grid, effort) as study:
        verdicts = study.claims().set_index("claim").verdict
    case = "bounds 6 standard errors from the mean, 200 checks"
    yield Figure(case, "the true one `holds`", verdicts["at_least_one"] == "holds", at_least=0.95)
    yield Figure(case, "the false one is `violated`", verdicts["at_most_one"] == "violated", 0.9)

    grid = DRAWN | {"methods": [{"name": "draw", "law": "skewed"}], "n": [2, 4, 8, 16]}
    with study_of(grid | {"repetitions": 20} | copies(300 * effort), effort) as study:
        sigmas = study.summary().sigma.unique()
        laws = pd.concat(study.scaling("value", by="n", sigma=sigma) for sigma in sigmas)
    covered = (laws.low <= 0) & (laws.high >= 0)
    case = "a power law through 4 cells of a χ² metric, 20 repetitions"
    yield Figure(case, "the exponent's interval covers", covered, at_least=0.95)
