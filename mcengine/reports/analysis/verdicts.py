"""Claims set against the measured intervals. One rule serves every claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaincinv

from mcengine.engine.arrays import SMALLEST_RISK, Array, ratio
from mcengine.engine.claims.base import Claim, Reference
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.summary import Summary

VERDICTS = ("holds", "violated", "inconclusive", "vacuous", "not_applicable")
HOLDS, VIOLATED, INCONCLUSIVE, VACUOUS, NOT_APPLICABLE, NO_VERDICT = range(6)
FALSE_ALARMS = 0.05
_TOLERANCE = 1e-7
# The relative accuracy of an expected excess risk.
_TOLERANCE_OF_EXPECTED = 1e-4
# With fewer repetitions, no interval is trusted far out in its tail.
_FEWEST_TO_REFUTE = 20


@dataclass
class Check:
    """One claim on all the cells of one experiment and method."""

    summary: Summary
    claim: Claim
    metric: str
    method: int
    bound: Array
    verdict: Array
    # Positions in `reasons`.
    reason: Array
    reasons: list[str]

    @property
    def finding(self) -> Finding:
        return self.summary.finding(self.metric)[:, self.method]

    @property
    def expected(self) -> Array:
        return self.summary.expected_of(self.metric)[:, self.method]

    @property
    def concerned(self) -> Array:
        return np.flatnonzero(_concerned(self.claim, self.summary))

    def references(self, rows: Array) -> Iterator[Reference]:
        """The claim's further curves at these cells, with NaN where it does not apply."""
        applies = np.isfinite(self.bound[rows])
        for each in self.claim.references(self.summary.experiment.cells, rows[applies]):
            values = np.full(len(rows), np.nan)
            values[applies] = each.values
            yield replace(each, values=values)

    def allows(self, ends: tuple[Array, Array]) -> Array:
        """The whole interval lies on the claim's side of the bound."""
        return self._beyond(ends[self.claim.side == "below"]) <= 0

    def refutes(self, ends: tuple[Array, Array]) -> Array:
        return self._beyond(ends[self.claim.side != "below"]) > 0

    @np.errstate(over="ignore", invalid="ignore")
    def _beyond(self, value: Array) -> Array:
        distance = value - self.bound if self.claim.side == "below" else self.bound - value
        slack = _TOLERANCE * np.abs(np.nan_to_num(self.bound)) + SMALLEST_RISK
        return np.asarray(distance - slack)

    def settle(self, where: Array, verdict: int, reason: str) -> None:
        """Gives the verdict to the cells that have none yet."""
        where = where & (self.verdict < 0)
        self.verdict[where], self.reason[where] = verdict, len(self.reasons)
        self.reasons.append(reason)


def _concerned(claim: Claim, summary: Summary) -> Array:
    cells = summary.experiment.cells
    return cells.equals("model", claim.model) if claim.model else np.ones(len(cells), bool)


def _methods_of(claim: Claim, summary: Summary, metric: str) -> list[int]:
    methods = summary.experiment.methods
    if not claim.about_the_model:
        return [index for index, method in enumerate(methods) if claim.concerns(method)]
    # Every method's rows hold the model's values: take the most exact, then the fullest.
    roughness = np.nan_to_num(summary.evaluator, nan=3).sum(axis=0)
    counts = summary.finding(metric).estimate.count.sum(axis=0)
    ranks = list(zip(roughness, -counts, [not method.optimal for method in methods], strict=True))
    return [ranks.index(min(ranks))]


def _open_checks(summary: Summary) -> Iterator[Check]:
    experiment = summary.experiment
    for claim in (each for each in experiment.claims if _concerned(each, summary).any()):
        for metric in experiment.quantities_of(claim):
            # A user's claim gets an answer even if no row has its metric.
            if metric in summary.findings or claim.user_code:
                for index in _methods_of(claim, summary, metric):
                    yield _settle_without_test(_with_bound(summary, claim, metric, index))


def _with_bound(summary: Summary, claim: Claim, metric: str, index: int) -> Check:
    cells, method = summary.experiment.cells, summary.experiment.methods[index]
    verdict, reason = np.full(len(cells), -1, np.int8), np.zeros(len(cells), np.int8)
    check = Check(summary, claim, metric, index, np.full(len(cells), np.nan), verdict, reason, [""])
    check.settle(~_concerned(claim, summary), NO_VERDICT, "")
    if not claim.user_code:
        check.settle(cells.shifted, NOT_APPLICABLE, "needs the training gaps at test time too")
    for assumption, met in claim.assumptions(cells, method).items():
        check.settle(~np.asarray(met), NOT_APPLICABLE, f"needs {assumption}")
    rows = np.flatnonzero(verdict < 0)
    check.bound[rows] = claim.bound(cells, rows, method)
    return check


def _settle_without_test(check: Check) -> Check:
    claim, finding, bound = check.claim, check.finding, check.bound
    expected = check.expected
    check.settle(np.isnan(bound), NOT_APPLICABLE, claim.why_no_bound)
    if claim.side == "limit":
        check.settle(np.array(True), NO_VERDICT, "a limit gets no verdict at finite d")
    elif claim.side == "below":
        # A rule can be worse than a coin, and then even a bound of ½ says something.
        mean = np.where(np.isnan(expected), finding.mean, expected)
        empty = (bound >= finding.quantity.vacuous_from) & ~(mean > bound)
        check.settle(np.isposinf(bound), VACUOUS, "the bound is infinite")
        check.settle(empty, VACUOUS, "the bound is ½ or more")
    error = _TOLERANCE_OF_EXPECTED * check.summary.experiment.expected[:, check.method]
    check.settle(check.refutes((expected - error, expected + error)), VIOLATED, "by the exact mean")
    check.settle(np.isfinite(expected), HOLDS, "by the exact mean")
    has_rows = np.isfinite(check.summary.evaluator[:, check.method])
    if claim.user_code and not check.summary.metric_failures.get(check.metric, np.zeros(1)).any():
        null = f"needs {check.metric}, which is null here"
        check.settle(has_rows & (finding.estimate.count == 0), NOT_APPLICABLE, null)
    check.settle(finding.estimate.count == 0, INCONCLUSIVE, "no rows yet")
    check.settle(finding.underflow, INCONCLUSIVE, f"the value is below {SMALLEST_RISK:g}")
    check.settle(finding.heavy_tail, INCONCLUSIVE, "heavy tail: the interval cannot be trusted")
    check.settle(np.isnan(finding.se), INCONCLUSIVE, "one repetition gives no interval")
    return check


def strict_interval(finding: Finding, tail: float) -> tuple[Array, Array]:
    """The widest of the intervals that apply, for the far tail that a refutation needs."""
    estimate = finding.estimate
    if finding.quantity.often_extreme:  # the bound below is sharper than a guess at the tail
        estimate = replace(estimate, lean=np.zeros_like(estimate.lean))
    low, high = replace(finding, estimate=estimate).interval(tail)
    # A sample that missed the long tail understates the skew just when it misplaces the mean.
    lower, higher = replace(estimate, skew=2 * estimate.skew).hall(tail)
    low, high = np.minimum(low, lower), np.maximum(high, higher)
    if finding.quantity.often_extreme:
        # Shares are often almost all 0 or 1, where no normal theory holds. Up to a factor e, no
        # variable in [0, 1] has heavier tails than a coin.
        count, hits = estimate.count, np.nan_to_num(estimate.count * estimate.mean)
        share = tail / np.e
        low = np.minimum(low, np.nan_to_num(betaincinv(hits, count - hits + 1, share)))
        high = np.maximum(high, 1 - np.nan_to_num(betaincinv(count - hits, hits + 1, share)))
    few = estimate.count < _FEWEST_TO_REFUTE
    low, high = np.where(few, -np.inf, low), np.where(few, np.inf, high)
    low, high = np.where(finding.certain, finding.mean, (low, high))
    return low, high


def judge(summaries: Sequence[Summary]) -> list[Check]:
    checks = [check for summary in summaries for check in _open_checks(summary)]
    # Bonferroni's correction, over the checks that chance can sway.
    tests = sum(np.count_nonzero((c.verdict < 0) & ~c.finding.certain) for c in checks)
    for check in checks:
        finding = check.finding
        ends = finding.interval(), strict_interval(finding, FALSE_ALARMS / 2 / max(int(tests), 1))
        near, far = (_whatever_failed(check, each) for each in ends)
        check.settle(check.allows(near), HOLDS, "")
        check.settle(check.refutes(far), VIOLATED, "")
        failed = "it depends on the repetitions that failed"
        check.settle(check.allows(ends[0]) | check.refutes(ends[1]), INCONCLUSIVE, failed)
        too_weak = "beyond the bound, but not by enough for this many checks; add repetitions"
        check.settle(check.refutes(ends[0]), INCONCLUSIVE, too_weak)
        check.settle(np.array(True), INCONCLUSIVE, "the interval contains the bound")
    return checks


def _whatever_failed(check: Check, ends: tuple[Array, Array]) -> tuple[Array, Array]:
    """The interval, if the repetitions that failed could have had any value within the limits."""
    finding, failed = check.finding, check.summary.failures_of(check.metric)[:, check.method]
    share = ratio(failed, failed + finding.estimate.count)
    with np.errstate(invalid="ignore"):
        low, high = (
            np.where((failed > 0) & ~finding.certain, (1 - share) * end + share * limit, end)
            for end, limit in zip(ends, finding.quantity.limits, strict=True)
        )
    return low, high


def verdict_counts(checks: Sequence[Check]) -> dict[str, list[int]]:
    """For each claim that was checked, its cells by verdict. The user's own claims come first."""
    counts: dict[str, Any] = {}
    for check in sorted(checks, key=lambda each: not each.claim.user_code):
        found = np.bincount(check.verdict[check.concerned], minlength=NO_VERDICT + 1)
        counts[check.claim.name] = counts.get(check.claim.name, 0) + found
    return {name: found.tolist() for name, found in counts.items()}
