"""How far a method falls short of its target along one free key, and where that changes sign.

A *place* is the key's value, or its logarithm, counted from the end that the question prefers. So
every search looks for the first place at which the shortfall is no longer positive.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaincinv

from mcengine.engine.arrays import Array
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Quantity
from mcengine.grid.answers import Trace
from mcengine.reports.analysis.summary import Summary, paired
from mcengine.study.strategies.probes import EXACT_TO, Probe, Prober, Search, number

# A cell clearly meets or misses the target if an interval with this in each tail says so.
_CLEAR = 0.001
_TAILS = (0.025, _CLEAR)
# A search stops when its interval happens to be narrow, so the width is raised by this factor.
_FOR_STOPPING = 1.05
# They part neighbours in the widest range of a whole key.
_BISECTIONS = 36


@dataclass(frozen=True)
class Reading:
    """The shortfall in one cell. `repetitions` is 0 where it is exact."""

    probe: Probe
    place: float
    repetitions: int
    mean: float
    se: float
    # The 95% interval, and the wider one that decides whether the sign is clear.
    interval: tuple[float, float]
    wide: tuple[float, float]
    # The part of `se` that a real table sets, and that more repetitions do not reduce.
    floor: float = 0.0

    @property
    def meets(self) -> bool:
        return self.wide[1] <= 0

    @property
    def misses(self) -> bool:
        return self.wide[0] > 0


class Curve:
    def __init__(self, prober: Prober) -> None:
        self.prober, self.question = prober, prober.question
        self.span = prober.box.spans[self.question.subject]
        self.metric = self.question.metric or self._default_metric()
        self._direction = 1 if self.question.kind == "smallest" else -1
        self._readings: dict[Probe, Reading] = {}
        self._failed: set[Probe] = set()
        # A sentence for each end of the range that cannot be reached.
        self.cuts: list[str] = []
        self.ends = self._possible_ends()

    def _default_metric(self) -> str:
        """Judged inside the range, since at an end such as η = 0 any gaps have an excess risk."""
        product, _ = self.prober.box.at({self.question.subject: self.span.at(0.5)})
        cell = product.corner().tested
        return "excess_risk" if cell.model.knows_posterior(cell) else "risk"

    @property
    def readings(self) -> list[Reading]:
        return sorted(self._readings.values(), key=lambda reading: reading.place)

    def _possible_ends(self) -> tuple[float, float]:
        """A range may reach far into cells that cannot be tried, such as those with s > d."""
        first, last = sorted(map(self.place_of, (self.span.low, self.span.high)))
        if not (self._obstacle(first) or self._obstacle(last)):
            return first, last
        if not (inner := [x for x in np.linspace(first, last, 33) if not self._obstacle(x)]):
            return first, last
        return self._edge(inner[0], first, inner[-1]), self._edge(inner[-1], last, inner[0])

    def _obstacle(self, place: float) -> str | None:
        made = self.prober.made({self.question.subject: self.span.rounded(self.value_at(place))})
        return made if isinstance(made, str) else None

    def _edge(self, inside: float, outside: float, opposite: float) -> float:
        """By bisection. A real key stops a little short, since its edge may be a singular case."""
        if not (why := self._obstacle(outside)):
            return outside
        share = 0.0 if self.span.kind.whole else 0.01
        for _ in range(_BISECTIONS):
            if abs(outside - inside) > share * abs(inside - opposite):
                blocked = self._obstacle(middle := (inside + outside) / 2)
                inside, outside = (inside, middle) if blocked else (middle, outside)
                why = blocked or why
        value = self.span.rounded(self.value_at(inside))
        self.cuts.append(
            f"The search ends at {self.question.subject} = {number(value)}, since {why}."
        )
        return self.place_of(value)

    def place_of(self, value: float) -> float:
        return self._direction * (math.log(value) if self.span.log else value)

    def value_at(self, place: float) -> float:
        return math.exp(self._direction * place) if self.span.log else self._direction * place

    def value_of(self, probe: Probe) -> Any:
        return probe.point[self.question.subject]

    def first_from(self, place: float) -> Any:
        """The key's first possible value at or after a place."""
        value = self.value_at(place)
        if self.span.kind.whole:
            value = self._direction * math.ceil(self._direction * value - 1e-9 * abs(value))
        return self.span.rounded(value)

    def probes_at(self, places: Sequence[float] | Array) -> list[Probe]:
        values = (self.span.rounded(self.value_at(float(place))) for place in places)
        probes = (self.prober.probe({self.question.subject: value}) for value in values)
        return [each for each in dict.fromkeys(probes) if each and each not in self._failed]

    def reading(self, probe: Probe) -> Reading | None:
        return self._readings.get(probe)

    def can_sharpen(self, reading: Reading) -> bool:
        room = 0 < reading.repetitions < self.prober.most_repetitions(reading.probe)
        return room and not reading.floor > 0.95 * reading.se

    def measure(self, wanted: Mapping[Probe, int]) -> Search[None]:
        """Raises each probe to so many repetitions, unless its mean is known exactly."""
        request = {}
        for probe, count in wanted.items():
            count, before = min(count, self.prober.most_repetitions(probe)), self.reading(probe)
            if exact := self._exact(probe):
                self._readings[probe] = exact
            elif not before or count > before.repetitions:
                request[probe] = count
        for probes, summary in (yield from self.prober.measured(request)):
            for probe, reading in zip(probes, self._read(probes, summary), strict=True):
                if reading:
                    self._readings[probe] = reading
                else:
                    self._readings.pop(probe, None)
                    self._failed.add(probe)
                    self.prober.left_out[
                        f"rows failed there, or have no {self._quantity.heading}"
                    ] += 1

    @property
    def _quantity(self) -> Quantity:
        return self.question.template.quantities[self.metric]

    @property
    def _sign(self) -> int:
        """A larger value is a larger shortfall, or a smaller one."""
        return -1 if self.question.assurance or self._quantity.better == "higher" else 1

    @property
    def _level(self) -> float:
        target = self.question.target
        return self.question.assurance or (0.0 if isinstance(target, Method) else target)

    def _shortfall(self, probe: Probe, count: int, mean: float, se: float, ends: Any) -> Reading:
        near, wide = (sorted(self._sign * (float(x) - self._level) for x in pair) for pair in ends)
        place, shortfall = self.place_of(self.value_of(probe)), self._sign * (mean - self._level)
        return Reading(probe, place, count, shortfall, se, (near[0], near[1]), (wide[0], wide[1]))

    def _exact(self, probe: Probe) -> Reading | None:
        if self.question.assurance:
            return None
        means = [self.prober.exact_mean(probe, self.metric, i) for i in range(len(probe.methods))]
        if np.isnan(error := EXACT_TO * sum(means)):
            return None
        mean = means[0] - sum(means[1:])
        return self._shortfall(probe, 0, mean, error / 2, [(mean - error, mean + error)] * 2)

    def _read(self, probes: Sequence[Probe], summary: Summary) -> Iterator[Reading | None]:
        """None for a cell that lacks some value, since the others may be the easy ones."""
        metric, counts = self.metric, summary.targets.repetitions
        finding = summary.finding(metric)
        whole, heavy = (finding.estimate.count == counts[:, None]).all(axis=1), finding.heavy_tail
        if self.question.assurance:
            mean, se, ends = self._shares(summary, metric)
            floor, heavy = np.zeros(len(probes)), np.zeros_like(heavy)
        elif len(probes[0].methods) > 1:
            gap = paired(summary, (0, 1), metric).estimate
            mean, se, floor = gap.mean, gap.se, gap.floor
            # Two rules that agree on every data set so far are taken to be as good as each other.
            ends = [gap.hall(tail) for tail in _TAILS]
        else:
            own = finding[:, 0]
            mean, se, floor = own.mean, own.se, own.estimate.floor
            ends = [own.interval(tail) for tail in _TAILS]
        for row, probe in enumerate(probes):
            pairs = [(low[row], high[row]) for low, high in ends]
            if heavy[row].any() and len(probe.methods) == 1:
                # The mean of a sample that has missed its tail may be far too small.
                pairs[1] = pairs[1][0], max(pairs[1][1], 10 * mean[row])
            found = self._shortfall(
                probe, int(counts[row]), float(mean[row]), float(se[row]), pairs
            )
            yield replace(found, floor=float(floor[row])) if whole[row] else None

    def _shares(self, summary: Summary, metric: str) -> tuple[Array, Array, list[Any]]:
        """Of the training sets that meet the target, with Jeffreys' intervals."""
        methods, counts = range(len(summary.experiment.methods)), summary.targets.repetitions
        sign, found = -1 if self._quantity.better == "higher" else 1, []
        for piece in summary.compared(metric, methods):
            goal = piece.values[:, 1] if len(methods) > 1 else self.question.target
            found.append((sign * (piece.values[:, 0] - goal) <= 0).sum(axis=1))
        hits = np.concatenate(found)
        ends = [
            [betaincinv(hits + 0.5, counts - hits + 0.5, p) for p in (t, 1 - t)] for t in _TAILS
        ]
        share = (hits + 0.5) / (counts + 1)
        return hits / counts, np.sqrt(share * (1 - share) / counts), ends

    def shown(self, shortfall: float) -> float:
        """The value behind a shortfall."""
        return self._sign * shortfall + self._level

    @property
    def goal_in_words(self) -> str:
        question, quantity = self.question, self._quantity
        side = "at least" if quantity.better == "higher" else "at most"
        target = question.target
        level = f"that of {target.title}" if isinstance(target, Method) else f"{target:g}"
        if question.assurance:
            share = f"{100 * question.assurance:g}% of training sets"
            return f"the {quantity.heading} is {side} {level} for {share}"
        return f"the mean {quantity.heading} is {side} {level}"

    @property
    def heading(self) -> str:
        if self.question.assurance:
            return "share of training sets that meet the target"
        target, heading = self.question.target, self._quantity.heading
        return f"{heading} less that of {target.title}" if isinstance(target, Method) else heading

    def trace(self) -> Trace:
        readings = self.readings[:: self._direction]
        ends = [sorted(map(self.shown, each.interval)) for each in readings]
        return Trace(
            self.heading,
            self._level,
            {self.question.subject: [self.value_of(each.probe) for each in readings]},
            [self.shown(each.mean) for each in readings],
            [low for low, _ in ends],
            [high for _, high in ends],
            [each.repetitions for each in readings],
        )


def root_band(readings: Sequence[Reading], centre: Reading) -> tuple[float, float, float]:
    """The place at which a parabola through the readings is 0, and its 95% interval.

    The interval holds the places at which the parabola cannot be told from 0, as in Fieller's
    method. An end is infinite if the band has not left 0 by the last reading on its side.
    """
    places, means, se, floor, counts = np.array(
        [(x.place - centre.place, x.mean, x.se, x.floor, x.repetitions or 1) for x in readings]
    ).T
    grid, unit = np.linspace(places.min(), places.max(), 2001), np.ptp(places)
    design, weights = np.vander(places / unit, min(3, len(places))), np.sqrt(counts)
    # The fitted value at each place of the grid, as a weighted sum of the readings.
    shares = (
        np.vander(grid / unit, design.shape[1])
        @ np.linalg.pinv(design * weights[:, None])
        * weights
    )
    fitted = shares @ means
    spread = np.sqrt(shares**2 @ np.maximum(se**2 - floor**2, 0) + centre.floor**2)
    # The centre's own interval says how many standard errors to go each way, allowing for skew.
    down, up = (abs(end - centre.mean) / centre.se if centre.se else 2.0 for end in centre.interval)
    spread *= _FOR_STOPPING
    misses, meets = fitted - down * spread > 0, fitted + up * spread <= 0
    low = grid[misses.argmin()] if misses[0] and not misses.all() else -np.inf
    high = grid[::-1][meets[::-1].argmin()] if meets[-1] and not meets.all() else np.inf
    root = grid[(fitted <= 0).argmax()] if (fitted <= 0).any() else grid[-1]
    return centre.place + root, centre.place + min(low, root), centre.place + max(high, root)
