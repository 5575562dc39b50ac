"""Trying one of a user's components on a small cell, to find its mistakes before any real work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from mcengine.engine.arrays import Array, ratio, with_nan
from mcengine.engine.block import Job, compute
from mcengine.engine.cell import Cell
from mcengine.engine.component import Component, Mistake
from mcengine.engine.gaps.drawn import RandomGaps
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.mechanisms.base import gaps_of
from mcengine.engine.populations.base import Population, Sample, concatenate
from mcengine.engine.problem import Problem, Setting
from mcengine.engine.risk.fit import Fit
from mcengine.engine.threads import one_thread
from mcengine.engine.training import draw_training
from mcengine.usercode.plugins.data import UserModel
from mcengine.usercode.plugins.functions import error_text

# A sound component lies this many standard errors off in fewer than one trial in a million.
_ERRORS = 5.0
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Trial:
    component: Component
    cell: Cell
    seed: int
    # The component's own job, or for a model or a mechanism any job of its experiment.
    job: Job


@dataclass
class Tried:
    # What was seen to be right, in a few words each.
    passed: list[str] = field(default_factory=list)
    problem: str = ""
    # The component broke its contract, which is worse than raising an error of its own.
    mistaken: bool = False


def run_trial(trial: Trial, thorough: bool) -> Tried:
    """Shapes and seeds; if `thorough`, also the statistical checks."""
    tried, steps = Tried(), _STEPS[trial.component.kind]
    try:
        with one_thread():
            for step in steps if thorough else steps[:1]:
                tried.passed += step(trial)
    except (Exception, SystemExit) as error:
        tried.problem, tried.mistaken = error_text(error), isinstance(error, Mistake)
    return tried


def _named(trial: Trial) -> str:
    return f"{trial.component.kind} {trial.component.title}"


def _require_same(trial: Trial, work: Callable[[], Sequence[Any]], hint: str = "") -> Iterator[str]:
    for first, second in zip(work(), work(), strict=True):
        if first is not second and not np.allclose(first, second, rtol=1e-7, atol=0):
            raise Mistake(
                f"{_named(trial)} gives different results from the same seed, so its rows could "
                "not be repeated. Draw every random number from the rng that it is handed, and "
                f"not from np.random.default_rng() or a generator that outlives the call.{hint}"
            )
    yield "shapes"
    yield "same seed, same result"


def _sample(setting: Setting, rows: int, seed: int = 0) -> Sample:
    return concatenate(list(setting.chunks(np.random.default_rng(seed), rows)))


def _drawn(population: Population, seed: int = 0) -> list[Any]:
    rows = _sample(Setting(population, IndependentGaps(population.d, 0.0)), _SAMPLE_ROWS, seed)
    return [rows.x, rows.positive]


def _model_twice(trial: Trial) -> Iterator[str]:
    cell, model = trial.cell, trial.component
    assert isinstance(model, UserModel)
    # A model that does not ask for rng is called once for all repetitions, so it may draw nothing.
    first, second = (model.population(cell, lambda: np.random.default_rng(0), k) for k in range(2))
    hint = "" if model.random else " A model that draws its parameters must ask for rng."
    populations = iter((first, second))
    yield from _require_same(trial, lambda: _drawn(next(populations)), hint)
    list(_require_same(trial, lambda: _drawn(first)))
    if all(map(np.array_equal, _drawn(first), _drawn(first, 1))):
        raise Mistake(
            f"{_named(trial)} draws the same rows from every seed, so its test set would be its "
            "training set. Draw from the rng that draw is handed, and not from a fixed seed."
        )


def _mechanism_twice(trial: Trial) -> Iterator[str]:
    first = Problem(trial.cell, trial.seed).setting(0)
    x, positive = first.population.columns.draw(np.random.default_rng(0), first.gaps.fewest_rows)

    def masks_and_posterior() -> Sequence[Any]:
        gaps = gaps_of(trial.cell, first.population)
        gaps = gaps.build(np.random.default_rng(1)) if isinstance(gaps, RandomGaps) else gaps
        observed = gaps.observe(np.random.default_rng(0), x, positive)
        return observed, gaps.posterior and gaps.posterior(with_nan(x, observed))

    return _require_same(trial, masks_and_posterior)


def _method_twice(trial: Trial) -> Iterator[str]:
    problem = Problem(trial.cell, trial.seed)
    training = draw_training(problem, [0])
    rows = _sample(training.settings[0], _SAMPLE_ROWS)

    def fit_and_predict() -> Sequence[Any]:
        (rule,) = trial.job.method.fit(training)
        return Fit(rule, problem, training.settings[0], 0, 0).predict(rows)

    return _require_same(trial, fit_and_predict)


def _metric_twice(trial: Trial) -> Iterator[str]:
    problem = Problem(trial.cell, trial.seed)
    return _require_same(trial, lambda: [compute(problem, [trial.job], [0])[0][0]["value"]])


def _many_rows(cell: Cell) -> int:
    return int(np.clip(4_000_000 // cell.d, 1000, 40_000))


def _missing_share(trial: Trial) -> Iterator[str]:
    cell = trial.cell
    rows = _sample(Problem(cell, trial.seed).setting(0), _many_rows(cell))
    beside = "" if cell.eta is None else f" at eta = {cell.eta:g}"
    yield f"missing share {1 - rows.observed.mean():.3f}{beside}"


def _posterior(trial: Trial) -> Iterator[str]:
    """Under the true p, the residual 1{Y = 1} − p is uncorrelated with all that a row shows."""
    cell = trial.cell
    if not (setting := Problem(cell, trial.seed).setting(0)).knows_posterior:
        if cell.mechanism and cell.model.outline(cell).posterior and not cell.mechanism.ignorable:
            yield f"no excess risk, since the mechanism {cell.mechanism.name} gives no posterior"
        else:
            yield "no posterior, so no excess risk"
        return
    rows = _sample(setting, _many_rows(cell))
    residuals = rows.positive - (p := expit(setting.log_odds(rows)))
    weights = [np.ones(len(p)), 2 * p - 1, np.sign(2 * p - 1)]
    for weight in [*weights, *_overlooked(rows, residuals)]:
        terms = residuals * weight
        variance = max(terms @ terms, (p * (1 - p)) @ weight**2) + 1
        if (errors := abs(terms.sum()) / np.sqrt(variance)) > _ERRORS:
            owner = cell.mechanism if setting.gaps.posterior else cell.model
            assert owner is not None
            given = "and which entries are missing" if setting.gaps.posterior else "alone"
            raise Mistake(
                f"the posterior of {owner.kind} {owner.title} misses the labels by {errors:.0f} "
                f"standard errors. It must give P(Y = 1) given the observed entries {given}, from "
                "X with NaN at the gaps."
            )
    yield "posterior agrees with the labels"


def _overlooked(rows: Sample, residuals: Array) -> Iterator[Array]:
    """What half of the rows say that their residuals depend on, as weights for the other half."""
    half = len(residuals) // 2
    for shown in (rows.observed.astype(float), rows.x * rows.observed):
        standard = ratio(shown - shown.mean(axis=0), shown.std(axis=0))
        weight = standard @ (residuals[:half] @ standard[:half])
        weight[:half] = 0
        yield ratio(weight, weight.std())


def _risk_against_test_set(trial: Trial) -> Iterator[str]:
    cell, job = trial.cell, Job(trial.job.method)
    if cell.measure != "risk":
        return

    def row(**changes: Any) -> dict[str, Any]:
        return compute(Problem(replace(cell, **changes), trial.seed), [job], [0])[0][0]

    if (ours := row(patterns=1000))["evaluated_by"] == "test_set":
        yield "scored on a test set"
        return
    risk, count = ours["risk"], _many_rows(cell)
    tested = row(evaluation="test_set", n_test=count)["risk"]
    spread = np.sqrt((risk * (1 - risk) + 1 / count) / count + ours["risk_se"] ** 2)
    words = f"risk of {job.method.title} by formula {risk:.4f}, on a test set {tested:.4f}"
    if abs(risk - tested) > _ERRORS * spread:
        raise Mistake(f"{_named(trial)} has a formula that disagrees with its draws: {words}")
    yield words


# The first step of each kind is quick, and the others are statistical.
_STEPS: dict[str, tuple[Callable[[Trial], Iterator[str]], ...]] = {
    "model": (_model_twice, _missing_share, _posterior, _risk_against_test_set),
    "mechanism": (_mechanism_twice, _missing_share, _posterior, _risk_against_test_set),
    "method": (_method_twice, _risk_against_test_set),
    "metric": (_metric_twice,),
}
