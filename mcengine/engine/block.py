"""One block of repetitions of one cell: draw the data, fit the methods, and measure their rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcengine.engine.arrays import Array
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.tuned import choice_name
from mcengine.engine.metrics.base import Metric, TestSet
from mcengine.engine.problem import FOLDS, Problem
from mcengine.engine.risk.evaluators import evaluate
from mcengine.engine.risk.fit import Fit, Measurement
from mcengine.engine.training import draw_training, share_a_kernel

FOLD_COLUMNS = [f"fold_{number}" for number in range(FOLDS)]


@dataclass(frozen=True)
class Choice(Metric):
    """The value that a tuned method chose for one option. Only that method has its rows."""

    description = "the value that tuning chose"

    _option: str

    @property
    def name(self) -> str:
        return choice_name(self._option)

    def measure(self, fit: Fit, test: TestSet) -> float:
        return fit.rule.facts[self.name]


@dataclass(frozen=True, slots=True)
class Job:
    """One kind of row: the risk of a method's rule, or a further metric of that rule."""

    method: Method
    metric: Metric | None = None
    # In place of the value, its `Metric.by_fold`, which the intervals of a real table need.
    by_fold: bool = False

    @property
    def metric_name(self) -> str | None:
        """What the column `metric` stores."""
        name = self.metric.stored_name if self.metric else None
        return f"folds({name or 'risk'})" if self.by_fold else name

    @property
    def stored_name(self) -> str:
        return job_name(self.method.stored_name, self.metric_name)

    @property
    def user_code(self) -> bool:
        return self.method.user_code or (self.metric is not None and self.metric.user_code)

    @property
    def table(self) -> str:
        return "folds" if self.by_fold else "metrics" if self.metric else self.method.measure


def choice_jobs(methods: Sequence[Method]) -> list[Job]:
    return [Job(method, Choice(option)) for method in methods for option in method.tuned]


def job_name(method: str, metric: str | None) -> str:
    return f"{metric} of {method}" if metric else method


def _fold_row(values: Array | None) -> Measurement:
    return {} if values is None else dict(zip(FOLD_COLUMNS, values, strict=True))


def compute(
    problem: Problem, jobs: Sequence[Job], repetitions: Sequence[int]
) -> list[list[Measurement]]:
    """Rows by job and repetition. No job's rows depend on the other jobs."""
    settings = [problem.setting(repetition) for repetition in repetitions]
    if not share_a_kernel(settings):
        singles = [compute(problem, jobs, [repetition]) for repetition in repetitions]
        return [[single[index][0] for single in singles] for index in range(len(jobs))]
    training, fits = draw_training(problem, repetitions, settings), {}
    for number, method in enumerate(dict.fromkeys(job.method for job in jobs)):
        fits[method] = [
            Fit(rule, problem, problem.at_test_time(setting), repetition, number, method)
            for rule, setting, repetition in zip(
                method.fit(training), settings, repetitions, strict=True
            )
        ]
    scored = zip(*{j.method: fits[j.method] for j in jobs if not j.metric}.values(), strict=True)
    risks = evaluate([fit for each in scored for fit in each], problem.cell.scoring)
    rows = [[] if job.metric else [risks[fit] for fit in fits[job.method]] for job in jobs]
    for row, job in zip(rows, jobs, strict=True):
        if job.by_fold:
            row[:] = [_fold_row(each.get("folds")) for each in row]
    further = [
        (row, job.metric, fits[job.method], job.by_fold)
        for row, job in zip(rows, jobs, strict=True)
        if job.metric
    ]
    for index in range(len(repetitions) if further else 0):
        test = TestSet(further[0][2][index])
        for row, metric, own, by_fold in further:
            fit = own[index]
            row.append(_fold_row(metric.by_fold(fit, test)) if by_fold else metric.row(fit, test))
    return rows
