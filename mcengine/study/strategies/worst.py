"""`worst`: the cell of a box in which a claim is tightest, or fails by most.

A Sobol sequence covers the box with a few repetitions a cell. The leaders then get more, and new
cells are tried ever closer around them. The largest of many noisy ratios is too high, so the chosen
cell is judged under another seed, on repetitions that took no part in the choice.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mcengine.engine.arrays import SMALLEST_RISK, Array
from mcengine.grid.answers import Answer, Trace
from mcengine.grid.bounds import with_bounds
from mcengine.messages import plural
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import FALSE_ALARMS, strict_interval
from mcengine.study.strategies.counterexample import counterexample
from mcengine.study.strategies.probes import (
    EXACT_TO,
    Probe,
    Prober,
    Search,
    experiments_of,
    in_words,
    number,
    point_at,
)

_FIRST_REPETITIONS = 4
# For each round around the leaders: how far it reaches, as a share of the box, and its leaders.
_LOCAL_ROUNDS = ((0.15, 6), (0.08, 4), (0.04, 3), (0.02, 2))
# Each look at the chosen cell has four times the repetitions of the one before.
_LOOKS = 3
# If the chosen cell drops out when it is measured again, the next of so many takes its place.
_FINALISTS = 4
# The slow cells of a box may take this long in one round, or else as long as all the others.
_SLOW_SECONDS = 20.0
# A difference of two risks below this share of the risk is lost in their rounding.
_RESOLVED = 1e-6


@dataclass(frozen=True)
class _Ratio:
    """The mean over the bound, or the inverse for a lower bound. Above 1 the claim fails."""

    repetitions: int
    mean: float
    low: float
    high: float
    # The value that it surely exceeds, at the level that a refutation needs.
    least: float

    @property
    def cautious(self) -> float:
        """About a standard error below the mean, so that luck alone does not choose."""
        return (self.mean + max(self.low, min(self.mean, 0.0))) / 2


class _Hunt:
    def __init__(self, prober: Prober) -> None:
        assert prober.question.claim and prober.question.metric
        self.prober, self.question = prober, prober.question
        self.claim, self.metric = prober.question.claim, prober.question.metric
        self.bounds: dict[Probe, float] = {}
        self.shares: dict[Probe, Array] = {}
        self.ratios: dict[Probe, _Ratio] = {}
        self.tried: set[Probe] = set()
        self.reasons: dict[str, None] = {}

    def applicable(self, shares: Iterable[Array]) -> list[Probe]:
        """The new cells among these points of the unit box in which the claim says something."""
        fresh = {}
        for each in shares:
            probe = self.prober.probe(point_at(self.prober.box.spans, each))
            if probe and probe not in self.shares:
                self.shares[probe], fresh[probe] = each, 1
        for probes, experiment in experiments_of(self.question.template, fresh):
            cells, (method,) = experiment.cells, experiment.methods
            claim = with_bounds(self.claim, cells, [method], self.prober.inputs)
            needs = claim.assumptions(cells, method)
            if claim.model:
                needs = {f"model = {claim.model}": cells.equals("model", claim.model), **needs}
            if not claim.user_code:
                needs["the training gaps at test time too"] = ~cells.shifted
            applies = np.ones(len(cells), bool)
            for assumption, met in needs.items():
                if (applies & ~np.asarray(met)).any():
                    self.reasons[f"it needs {assumption}"] = None
                applies &= met
            rows = np.flatnonzero(applies)
            for row, bound in zip(rows, claim.bound(cells, rows, method).tolist(), strict=True):
                if not math.isfinite(bound) or self._is_vacuous(bound):
                    self.reasons[
                        claim.why_no_bound if math.isnan(bound) else "its bound is vacuous"
                    ] = None
                else:
                    self.bounds[probes[row]] = bound
        return [probe for probe in fresh if probe in self.bounds]

    def _is_vacuous(self, bound: float) -> bool:
        quantity = self.question.template.quantities[self.metric]
        if self.claim.side == "below":
            return bound >= min(quantity.vacuous_from, quantity.limits[1])
        return bound <= quantity.limits[0]

    def affordable(self, probes: Sequence[Probe], repetitions: int) -> list[Probe]:
        """The cheapest, so that a slow corner does not stall the rest of the box."""
        seconds = repetitions * np.array([probe.seconds for probe in probes])
        usual = seconds[seconds <= 10 * np.median(seconds)].sum() if len(probes) else 0.0
        order = np.argsort(seconds, kind="stable")
        kept = np.sort(order[np.cumsum(seconds[order]) <= usual + max(_SLOW_SECONDS, usual)])
        if len(kept) < len(probes):
            self.prober.left_out["the work is far slower there than elsewhere"] += len(
                probes
            ) - len(kept)
        return [probes[index] for index in kept]

    def measure(
        self, wanted: Mapping[Probe, int], exact: bool = True, tail: float = 0.025
    ) -> Search[None]:
        """A cell whose ratio cannot be trusted drops out."""
        request = {}
        self.tried.update(wanted)
        for probe, count in wanted.items():
            mean = self.prober.exact_mean(probe, self.metric) if exact else math.nan
            if mean > SMALLEST_RISK:
                ends = mean * (1 - EXACT_TO), mean * (1 + EXACT_TO)
                self.ratios[probe] = self._ratio(probe, 0, mean, ends, ends)
            elif probe not in self.ratios or count > self.ratios[probe].repetitions:
                request[probe] = count
        for probes, summary in (yield from self.prober.measured(request)):
            for probe, ratio in zip(probes, self._read(probes, summary, tail), strict=True):
                self.ratios.pop(probe, None)
                if ratio and not math.isnan(ratio.mean):
                    self.ratios[probe] = ratio

    def _read(self, probes: list[Probe], summary: Summary, tail: float) -> Iterator[_Ratio | None]:
        finding, counts = summary.finding(self.metric)[:, 0], summary.targets.repetitions
        failed = finding.estimate.count < counts
        unusable = failed | finding.underflow | finding.heavy_tail
        if whole := finding.quantity.part_of:
            bounds = np.array([self.bounds[probe] for probe in probes])
            unusable |= (
                np.maximum(finding.mean, bounds) < _RESOLVED * summary.finding(whole).mean[:, 0]
            )
        self.prober.left_out += Counter(
            {
                f"rows failed there, or have no {self.metric}": int(failed.sum()),
                "the mean has a heavy tail there, or is lost in rounding": int(
                    (unusable & ~failed).sum()
                ),
            }
        )
        near, far = np.array(finding.interval()).T, np.array(strict_interval(finding, tail)).T
        for row, probe in enumerate(probes):
            ratio = self._ratio(probe, int(counts[row]), finding.mean[row], near[row], far[row])
            yield None if unusable[row] else ratio

    @np.errstate(all="ignore")
    def _ratio(
        self, probe: Probe, count: int, mean: float, near: Iterable[float], far: Iterable[float]
    ) -> _Ratio:
        values, bound = np.array([mean, *near, *far]), np.float64(self.bounds[probe])
        above, below = (values, bound) if self.claim.side == "below" else (bound, values)
        # For values of any sign, it exceeds 1 just where the claim fails.
        ratios = np.where(below > 0, above / below, 1 + (above - below) / np.abs(below))
        ratios = np.where(np.isinf(below), np.where(below > 0, 0.0, np.inf), ratios)
        return _Ratio(count, *map(float, (ratios[0], *np.sort(ratios[1:3]), ratios[3:].min())))

    def leaders(self, count: int, apart: float = 0.0) -> list[Probe]:
        chosen: list[Probe] = []
        for probe in sorted(self.ratios, key=lambda each: -self.ratios[each].mean):
            if all(np.abs(self.shares[probe] - self.shares[x]).max() >= apart for x in chosen):
                chosen.append(probe)
                if len(chosen) == count:
                    break
        return chosen

    def race(self, count: int, repetitions: int, heats: int = 2) -> Search[None]:
        """More repetitions for the leaders. Any that then overtake them run in the next heat."""
        for _ in range(heats):
            leaders = self.leaders(count)
            yield from self.measure(
                {x: min(repetitions, self.prober.most_repetitions(x, 5.0)) for x in leaders}
            )

    def trace(self) -> Trace:
        names, ratios = self.prober.box.spans, self.ratios.values()
        quantity = self.question.template.quantities[self.metric].heading
        heading = f"{quantity} / bound" if self.claim.side == "below" else f"bound / {quantity}"
        points = {name: [probe.point[name] for probe in self.ratios] for name in names}
        columns = (
            [getattr(x, name) for x in ratios] for name in ("mean", "low", "high", "repetitions")
        )
        return Trace(heading, 1.0, points, *columns)


def find_worst(prober: Prober) -> Search[Answer]:
    hunt, question = _Hunt(prober), prober.question
    rng = np.random.default_rng(question.template.seed)
    first = hunt.affordable(_cover(hunt, rng), _FIRST_REPETITIONS)
    yield from hunt.measure(dict.fromkeys(first, _FIRST_REPETITIONS), exact=False)
    yield from hunt.race(len(first) // 4 + 1, 12, heats=1)
    yield from hunt.race(len(first) // 16 + 1, 32)
    each_round = (question.cells - len(first)) // len(_LOCAL_ROUNDS)
    for reach, count in _LOCAL_ROUNDS:
        if not (leaders := hunt.leaders(count, apart=reach)):
            break
        centres = np.resize(
            [hunt.shares[probe] for probe in leaders],
            (min(each_round, question.cells // 12), len(prober.box.spans)),
        )
        around = hunt.applicable(
            np.clip(centres + reach * rng.standard_normal(centres.shape), 0, 1)
        )
        yield from hunt.measure(dict.fromkeys(hunt.affordable(around, 8), 8))
        yield from hunt.race(8, 32)
    yield from hunt.race(_FINALISTS, 128)
    trace, tried = hunt.trace(), len(hunt.tried)
    for chosen in sorted(hunt.leaders(_FINALISTS), key=lambda each: -hunt.ratios[each].cautious):
        if confirmed := (yield from _confirm(hunt, chosen)):
            return _answer(hunt, *confirmed, tried, trace)
    return _answer(hunt, None, _Ratio(0, *[math.nan] * 4), tried, trace)


def _cover(hunt: _Hunt, rng: np.random.Generator) -> list[Probe]:
    """Two thirds of the cells: the box's corners, and Sobol points at which the claim applies."""
    from scipy.stats import qmc

    wanted, dimensions = 2 * hunt.question.cells // 3, len(hunt.prober.box.spans)
    corners = np.array(list(product((0.0, 1.0), repeat=dimensions)))
    found = hunt.applicable(corners) if len(corners) <= wanted // 8 else []
    points = qmc.Sobol(dimensions, seed=rng).random_base2(math.ceil(math.log2(4 * wanted)))
    for batch in np.array_split(points, 16):
        if len(found) < wanted:
            found += hunt.applicable(batch)
    return found[:wanted]


def _confirm(hunt: _Hunt, chosen: Probe) -> Search[tuple[Probe, _Ratio] | None]:
    """The chance of a false alarm is shared out among the looks, the finalists and the boxes.

    The level is also no laxer than a report's on one cell, so the counterexample's grid, which
    draws these very repetitions, ends with the same verdict.
    """
    question, fresh = hunt.question, replace(chosen, seed=(chosen.seed + 1) % 2**53)
    hunt.bounds[fresh] = hunt.bounds[chosen]
    shares = max(_LOOKS * _FINALISTS * len(question.boxes), 2 * len(question.template.claims))
    tail, most = FALSE_ALARMS / shares, hunt.prober.most_repetitions(fresh, 120.0)
    for look in range(_LOOKS):
        count = min(max(question.template.repetitions, 32) * 4**look, most)
        yield from hunt.measure({fresh: count}, tail=tail)
        if not (ratio := hunt.ratios.pop(fresh, None)):
            return None
        if not ratio.repetitions:
            yield {fresh: count}  # the exact mean decides, and these rows let a reader see it
        if _refutes(ratio) or ratio.high < 1 or not ratio.repetitions or count == most:
            break
    assert ratio
    return fresh, ratio


def _refutes(ratio: _Ratio) -> bool:
    return ratio.least > 1 + 1e-7


def _nothing_found(hunt: _Hunt) -> str:
    who, keys = hunt.prober.subject_in_words(), ", ".join(hunt.prober.box.spans)
    if hunt.tried:
        return f"For {who}, {hunt.claim.name} could not be measured in any cell that was tried."
    reasons = "; ".join([*hunt.reasons, *hunt.prober.left_out][:3])
    return (
        f"For {who}, the claim {hunt.claim.name} applies nowhere in the box of {keys}: {reasons}."
    )


def _answer(hunt: _Hunt, found: Probe | None, ratio: _Ratio, tried: int, trace: Trace) -> Answer:
    prober, question, name = hunt.prober, hunt.question, hunt.claim.name
    violated, sentence = _refutes(ratio), _nothing_found(hunt)
    if found:
        who = f"For {prober.subject_in_words()}, " if prober.box.method.stored_name else ""
        how = "an exact value"
        if ratio.repetitions and ratio.low < ratio.high:
            ends = f"{number(ratio.low)} to {number(ratio.high)}"
            how = f"95% interval {ends}, from {ratio.repetitions:,} fresh repetitions"
        where = f"{in_words(found.point)}, where {trace.heading} = {number(ratio.mean)} ({how})"
        sentence = f"{who}the claim {name} is violated at {where}."
        if not violated:
            none = f"no violation of {name} was found in {plural(tried, 'cell')}"
            sentence = f"{who}{none}, which proves nothing. It is tightest at {where}."
    return Answer(
        question.template.name,
        "worst",
        name,
        (found.methods[0] if found else prober.box.method).stored_name,
        prober.keys_of(found),
        prober.box_ends(),
        ratio.mean,
        ratio.low,
        ratio.high,
        "violated" if violated else "not_found",
        " ".join([sentence[0].upper() + sentence[1:], *(prober.omissions() if tried else ())]),
        trace,
        counterexample(prober, found, ratio.repetitions, sentence) if found and violated else "",
    )
