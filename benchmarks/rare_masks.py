"""How often the interval of a sampled risk misses the truth without a `heavy_tail` flag.

At d = 14 the truth is a sum over all patterns. A cell gets 10,000 repetitions of 64 masks from the
engine's own law, whose errors are looked up in that sum. From those come 1,000 studies of 100
repetitions, and then the report's own intervals and flags. For `lda` the target is the excess
risk of one fitted rule.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.timing import print_table
from mcengine.engine.arrays import Array
from mcengine.engine.patterns import all_masks
from mcengine.engine.problem import Problem
from mcengine.engine.risk.bayes import integrated_bayes
from mcengine.engine.risk.tilted_masks import tilted_law
from mcengine.engine.training import draw_training
from mcengine.grid.experiment import Experiment
from mcengine.grid.reading import read_grid
from mcengine.reports.analysis.findings import PATTERNS, Finding
from mcengine.reports.analysis.intervals import Estimate
from mcengine.reports.analysis.rare_events import doubts

_D, _POOL, _STUDIES, _REPETITIONS, _MASKS = 14, 10_000, 1000, 100, 64
_ETAS = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.6)
_SEPARATIONS = (1, 3, 5, 7, 9, 11, 13, 16, 22)
_RNG, _ALL = np.random.default_rng(0), all_masks(_D)


def _signals(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for keys in (
        *({"correlation": correlation} for correlation in (0, 0.3, 0.8)),
        {"correlation": 0.6, "signs": "alternating"},
        {"correlation": 0.5, "s": 3},
    ):
        yield "`ar1`", {"covariance": "ar1"} | keys
    root, factors = _RNG.standard_normal((_D, 2 * _D)), _RNG.standard_normal((_D, 2))
    np.save(folder / "random.npy", root @ root.T / (2 * _D))
    np.save(folder / "factors.npy", np.eye(_D) + factors @ factors.T)
    yield "dense", {"covariance": str(folder / "random.npy")}
    yield "dense", {"covariance": str(folder / "factors.npy"), "s": 5, "signs": "alternating"}


def _draws(chances: Array) -> Array:
    """The indices of the masks of each repetition."""
    counts = _RNG.multinomial(_POOL * _MASKS, chances / chances.sum())
    return _RNG.permutation(np.repeat(np.arange(len(chances)), counts)).reshape(_POOL, _MASKS)


def _judged(
    experiment: Experiment, truth: float, risks: Array, spreads: Array
) -> tuple[float, float, float]:
    """The shares of studies: flagged, missed, and missed without a flag."""
    chosen = _RNG.integers(_POOL, size=(_STUDIES, 1, _REPETITIONS))
    risk, evaluator = Estimate.of(risks[chosen]), np.full((_STUDIES, 1), PATTERNS)
    estimates = {"risk": risk, "bayes_risk": risk, "mask_spread": Estimate.of(spreads[chosen])}
    doubtful, quantity = (
        doubts(experiment, estimates, evaluator)["risk"],
        experiment.quantities["risk"],
    )
    finding = Finding.of(quantity, risk, experiment, slice(None), evaluator, doubtful)
    low, high = finding.interval()
    missed, flagged = (truth < low) | (truth > high), finding.heavy_tail
    return flagged.mean(), missed.mean(), (missed & ~flagged).mean()


def _cell(keys: dict[str, Any]) -> Iterator[tuple[str, str, tuple[float, float, float] | None]]:
    """By evaluation and method, those shares, or None for a risk that is exact."""
    # σ leaves the errors as they are, and so gives each study a cell of its own.
    keys |= {"d": _D, "n": 1000, "sigma": {"from": 1, "to": 2, "points": _STUDIES}}
    (auto,) = read_grid(keys | {"methods": ["bayes"]}).experiments
    (sharp,) = read_grid(keys | {"methods": ["lda"], "evaluation": "integrate"}).experiments
    problem = Problem(sharp.cells[0], 0)
    setting = problem.setting(0)
    (rule,) = sharp.methods[0].fit(draw_training(problem, [0], [setting]))
    given, mass = setting.population.given(_ALL), np.exp(setting.gaps.log_probability(_ALL))
    log_errors = {"bayes": given.log_bayes, "lda": given.log_error(*rule.coefficients(_ALL))}
    bayes, exact, plain = np.exp(given.log_bayes), integrated_bayes(setting), _draws(mass)
    drawn = given.log_bayes[plain]
    yield "auto", "bayes", _judged(auto, mass @ bayes, np.exp(drawn).mean(1), drawn.var(1, ddof=1))

    if law := tilted_law(setting):  # The last mask is the complete one, which is never drawn.
        weights = np.exp(law.tilt.log_weights(_ALL[:-1]))
        tilted = _draws(mass[:-1] / weights)
    excess = np.maximum(np.exp(log_errors["lda"]) - bayes, 0)
    for method, known, noisy in (("bayes", bayes[-1], bayes - bayes[-1]), ("lda", 0.0, excess)):
        truth = known + mass @ noisy
        if exact and method == "bayes":
            assert abs(exact.risk / truth - 1) < 1e-7
            yield "integrate", method, None
            continue
        if law:
            values = (weights * noisy[:-1])[tilted] + mass[-1] * noisy[-1]
            spreads = np.log(((values / values.mean(1, keepdims=True)) ** 2).mean(1))
            spreads = np.maximum(spreads, law.spread)
        else:
            values, spreads = noisy[plain], log_errors[method][plain].var(1, ddof=1)
        yield "integrate", method, _judged(sharp, truth, known + values.mean(1), spreads)


def main() -> None:
    found = defaultdict(list)
    with TemporaryDirectory() as folder:
        for (kind, keys), eta, separation in product(_signals(Path(folder)), _ETAS, _SEPARATIONS):
            for evaluation, method, shares in _cell(keys | {"eta": eta, "separation": separation}):
                found[f"`{evaluation}`", f"`{method}`", kind].append(shares)
    lines = []
    for names, cells in sorted(found.items()):
        shares = np.array([each or (0, 0, 0) for each in cells])
        figures = *shares.mean(axis=0), shares[:, 2].max()
        lines.append([*names, len(cells), cells.count(None), *(f"{each:.1%}" for each in figures)])
    columns = ["cells", "exact", "flagged", "missed", "missed and not flagged", "in the worst cell"]
    print_table(["evaluation", "method", "Σ", *columns], lines)
