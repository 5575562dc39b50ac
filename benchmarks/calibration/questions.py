"""`find`: whether its intervals cover, whether it cries wolf, what it catches and what it costs.

The searches ask about the `risk`, for which they draw repetitions. The truth is the Bayes risk plus
the exact mean excess, which they do not use.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.calibration.measuring import Figure, copies, study_of
from mcengine import theory

_SHAPE = {"d": 50, "s": 5, "eta": 0.3, "separation": 3}
_N = {"from": 10, "to": 10_000_000, "scale": "log"}
_BOUNDS = [str(Path(__file__).with_name("known_bounds.py"))]
_TOLERANCE = 0.05
# No grid's interval can be trusted with fewer repetitions.
_FEWEST = 20


def _rows(method: str, n: int, repetitions: int, effort: float) -> pd.DataFrame:
    grid = _SHAPE | {"methods": [method], "n": n, "repetitions": repetitions, "seed": 99}
    with study_of(grid, effort) as study:
        return study.rows()


def _excess(method: str, n: int) -> float:
    return float(theory.expected_excess(method=method, n=n, **_SHAPE))


def _answers(method: str, find: dict[str, Any], effort: float) -> pd.DataFrame:
    """Of independent searches, with the repetitions that each took as its `cost`."""
    grid = _SHAPE | copies(200 * effort) | {"methods": [method], "n": _N}
    with study_of(grid | {"find": {"smallest": "n", "metric": "risk", **find}}, effort) as study:
        return study.answers().join(study.rows().groupby("sigma").size().rename("cost"), "sigma")


def _coverage(case: str, answers: pd.DataFrame, truth: int) -> Figure:
    covered = (answers.verdict == "found") & (answers.low <= truth) & (truth <= answers.high)
    return Figure(case, "the answer's interval covers", covered, at_least=0.95)


def _thresholds(effort: float) -> Iterator[Figure]:
    for method, n in (("lda", 1000), ("sparse_lda", 150))[: 2 if effort >= 1 else 1]:
        rows, excess = _rows(method, n, 2000, effort), _excess(method, n)
        # The target lies between the means at n − 1 and at n, so the true answer is n.
        target = rows.bayes_risk[0] + (excess + _excess(method, n - 1)) / 2
        answers = _answers(method, {"target": target}, effort)
        # A grid needs a cell for each step of twice the tolerance, each as precise as that step.
        slope = math.log(excess / _excess(method, round(1.1 * n))) / math.log(1.1)
        each = max(_FEWEST, (1.96 * rows.excess_risk.std() / excess / slope / _TOLERANCE) ** 2)
        grid = each * math.log(_N["to"] / _N["from"]) / (2 * _TOLERANCE)
        yield _coverage(case := f"`smallest` n for `{method}`", answers, n)
        # Without this, a search could be cheap and cover by giving a wide interval.
        sharp = answers.high - answers.low <= 2 * _TOLERANCE * answers.value + 1
        event = f"it is within ±5% at a fifth of a grid's {grid:,.0f} repetitions"
        cheap = sharp & (answers.cost <= grid / 5)
        yield Figure(case, f"{event} (mean {answers.cost.mean():,.0f})", cheap, at_least=0.95)
    if effort >= 1:
        target = float(np.quantile(_rows("lda", 1000, 200_000, effort).risk, 0.8))
        answers = _answers("lda", {"target": target, "assurance": 0.8}, effort)
        case = f"`smallest` n with `assurance`, in {answers.cost.mean():,.0f} repetitions"
        yield _coverage(case, answers, 1000)


def _violated(claim: str, searches: float, cells: int, effort: float) -> list[bool]:
    """Neither σ nor the offset changes the mean risk of `lda`, so the bounds know it everywhere."""
    box = {"sigma": {"from": 1, "to": 2}, "offset": {"from": 0, "to": 1}}
    grid = _SHAPE | box | {"plugins": _BOUNDS, "methods": ["lda"], "n": 300}
    found = []
    for number in range(max(round(searches), 1)):
        # A search confirms under the next seed, so these share no draws.
        search = {"seed": 2 * number, "find": {"worst": claim, "cells": cells}}
        with study_of(grid | search, 0) as study:
            found.append(study.answers().verdict[0] == "violated")
    return found


def figures(effort: float) -> Iterator[Figure]:
    yield from _thresholds(effort)
    case = "`worst`, for a bound that equals the mean everywhere"
    yield Figure(case, "`violated`", _violated("tight", 100 * effort, 60, effort), at_most=0.05)
    if effort >= 1:
        case = "`worst`, for a bound that fails in 1% of the box, with no slope towards it"
        yield Figure(case, "`violated`", _violated("holed", 40, 600, effort), at_least=0.9)
