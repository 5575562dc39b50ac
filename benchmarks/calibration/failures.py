"""A method that fails on the hardest fifth of the data sets, and so has a flattering mean."""

from collections.abc import Iterator
from typing import Any

from benchmarks.calibration.measuring import DRAWN, Figure, beaten, copies, false_winners, study_of


def figures(effort: float) -> Iterator[Figure]:
    methods: list[dict[str, Any]] = [
        {"name": "fussy"},
        {"name": "fussy", "picky": True, "shift": [0.0, 0.15]},
    ]
    grid = DRAWN | {"methods": methods, "repetitions": 40} | copies(150 * effort)
    with study_of(grid, effort) as study:
        equal = study.ranking("value", method_shift=0)
        ranking = study.ranking("value")
        claims = study.claims().query("claim == 'at_most_one' and method_shift > 0")
    yield false_winners("one of 2 equal methods fails on hard data", equal)
    case, first = (
        "a worse method fails on hard data",
        ranking.query("method_shift > 0")["rank"] == 1,
    )
    yield Figure(case, "it ranks first", first, at_most=0.05)
    yield Figure(case, "it is beaten", beaten(ranking, "shift"), at_least=0.95)
    yield Figure(case, "its false bound `holds`", claims.verdict == "holds", at_most=0.025)

    methods = [{"name": "draw"}, {"name": "draw", "copy": 1, "limit": 1.42}]
    with study_of(grid | {"methods": methods}, effort) as study:
        yield false_winners(
            "one of 2 equal methods fails on its own bad fits", study.ranking("value")
        )
