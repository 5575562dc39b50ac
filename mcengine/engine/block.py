"""One block of repetitions of one cell: draw the data, fit the methods, and measure their rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from mcengine.engine.folds import fitted_on_third, fold_row
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.tuned import choice_name
from mcengine.engine.metrics.base import Metric, TestSet
from mcengine.engine.problem import Problem
from mcengine.engine.risk.evaluators import evaluate
from mcengine.engine.risk.fit import Fit, Measurement
from mcengine.engine.training import draw_training, share_a_kernel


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
    # In place of the value, its `fold_row`, which the intervals of a real table need.
    by_fold: bool = False

    @property
    def is_risk(self) -> bool:
        return not (self.metric or self.by_fold)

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
    rows = [[risks[fit] for fit in fits[job.method]] if job.is_risk else [] for job in jobs]
    further = [(row, job) for row, job in zip(rows, jobs, strict=True) if not job.is_risk]
    for index in range(len(repetitions) if further else 0):
        test, refits = TestSet(fits[jobs[0].method][index]), cache(fitted_on_third)
        for row, job in further:
            fit, metric = fits[job.method][index], job.metric
            if metric and not job.by_fold:
                row.append(metric.row(fit, test))
            else:
                whole = metric.by_fold(fit, test) if metric else risks[fit].get("by_fold")
                row.append(fold_row(metric, whole, refits(fit), test))
    return rows
