"""`smallest` and `largest`: the first value of a free key at which a target is met.

A scan of the whole range finds a bracket: a cell that clearly misses the target, and a later one
that clearly meets it. The bracket is cut into quarters until noise hides the sign inside it. Then
most repetitions go to the best guess, and some to either side of it, which give the slope.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from mcengine.grid.answers import Answer, Verdict
from mcengine.study.strategies.curve import Curve, Reading, root_band
from mcengine.study.strategies.probes import Prober, Search, number

_SCANNED = 11
_FIRST_REPETITIONS = 8
# A conclusion about the whole range rests on at least this many.
_TO_CONCLUDE = 32
# Cells that take longer for a repetition are scanned only as far as they are needed.
_CHEAP_SECONDS = 0.05
_MOST_STEPS = 30
_FEW_VALUES = 4
# The farthest that the cells beside an answer may lie from it, in half-widths of its interval.
_MOST_REACH = 8


@dataclass(frozen=True)
class _Result:
    """Values of the key: the answer, and the two ends of its interval in either order."""

    verdict: Verdict
    value: Any = math.nan
    ends: tuple[Any, Any] = (math.nan, math.nan)
    remark: str = ""


def find_threshold(prober: Prober) -> Search[Answer]:
    curve, question = Curve(prober), prober.question
    yield from _scan(curve)
    result = (yield from _settle_range(curve)) or (yield from _locate(curve))
    if lost := (yield from _lost_again(curve)):
        only_lost = result.verdict.endswith("range") and not any(
            x.meets for x in curve.readings if x.place > lost.place
        )
        result = replace(result, verdict=result.verdict if only_lost else "inconclusive")
    found = None if math.isnan(result.value) else prober.probe({question.subject: result.value})
    # Exact means need no rows, but a reader should be able to see those of the answer.
    if (readings := curve.readings) and not any(each.repetitions for each in readings):
        shown = found or min(readings, key=lambda each: abs(each.mean)).probe
        yield {shown: min(question.template.repetitions, prober.most_repetitions(shown))}
    sentences = [_headline(curve, result), result.remark, *_shape(curve, lost)]
    sentences += [*curve.cuts, *prober.omissions()]
    return Answer(
        question.template.name,
        question.kind,
        question.subject,
        (found.methods[0] if found else prober.box.method).stored_name,
        prober.keys_of(found),
        prober.box_ends(),
        float(result.value),
        float(min(result.ends)),
        float(max(result.ends)),
        result.verdict,
        " ".join(filter(None, sentences)),
        curve.trace(),
    )


def _scan(curve: Curve) -> Search[None]:
    probes = curve.probes_at(np.linspace(*curve.ends, _SCANNED))
    cheap = max(_CHEAP_SECONDS, 3 * min((each.seconds for each in probes), default=0))
    yield from curve.measure({x: _FIRST_REPETITIONS for x in probes if x.seconds <= cheap})
    dear = sorted((each for each in probes if each.seconds > cheap), key=lambda x: x.seconds)
    for done, probe in enumerate(dear):
        if all(_bracket(curve)):
            curve.prober.left_out["the work is slow that far beyond the answer"] = len(dear) - done
            return
        yield from curve.measure({probe: _FIRST_REPETITIONS})


def _bracket(curve: Curve) -> tuple[Reading | None, Reading | None]:
    """The last cell that clearly misses before any clearly meets, and the first that does."""
    missing = None
    for reading in curve.readings:
        if reading.meets:
            return missing, reading
        missing = reading if reading.misses else missing
    return missing, None


def _sharpen(curve: Curve, readings: list[Reading]) -> Search[bool]:
    """False if more repetitions can do nothing for any of them."""
    wanted = {each.probe: 4 * each.repetitions for each in readings if curve.can_sharpen(each)}
    yield from curve.measure(wanted)
    return bool(wanted)


def _settle_range(curve: Curve) -> Search[_Result | None]:
    """None once there is a bracket. Otherwise the range holds no answer, or none that is clear."""
    near, far = ("below_range", "above_range")[:: 1 if curve.question.kind == "smallest" else -1]
    verdicts: dict[bool, Any] = {True: near, False: far}
    for _ in range(_MOST_STEPS):
        if len(readings := curve.readings) < 2:
            return _Result("inconclusive", remark="Too few of its cells could be measured.")
        missing, meeting = _bracket(curve)
        if missing and meeting:
            return None
        # Either the first cell decides, or else the one that comes closest to the target.
        deciding = readings[0] if meeting else min(readings, key=lambda each: each.wide[0])
        clear = deciding.meets if meeting else deciding.misses
        enough = clear and deciding.repetitions >= _TO_CONCLUDE
        if not enough and (yield from _sharpen(curve, [deciding])):
            continue
        if not clear:
            value = number(curve.value_of(deciding.probe))
            remark = f"At {curve.question.subject} = {value} it cannot be told from the target"
            if meeting:
                remark += f", and at {number(curve.value_of(meeting.probe))} it clearly meets it"
            return _Result("inconclusive", remark=f"{remark}.")
        if not (yield from _look_closer(curve, deciding, bool(meeting))):
            end = readings[0 if meeting else -1]
            whole = curve.value_of(end.probe) in (curve.span.low, curve.span.high)
            dips = not meeting and readings[0] is not deciding and end.wide[0] > deciding.wide[1]
            return _Result(verdicts[bool(meeting)] if whole and not dips else "inconclusive")
    return _Result("inconclusive")


def _look_closer(curve: Curve, deciding: Reading, met: bool) -> Search[bool]:
    """An answer may hide in a dip between two cells, or next to those that were left out."""
    readings, (start, stop) = curve.readings, curve.ends
    index, places = readings.index(deciding), []
    if not met and 0 < index < len(readings) - 1 and readings[-1].wide[0] > deciding.wide[1]:
        places += [readings[index - 1].place, readings[index + 1].place]
    gaps = [x for x in places if abs(x - deciding.place) > (stop - start) / 100]
    wanted = [(x + deciding.place) / 2 for x in gaps]
    end, edge = (readings[0], start) if met else (readings[-1], stop)
    if abs(edge - end.place) > (stop - start) / 100:
        reach = math.copysign(
            min(abs(edge - end.place), (stop - start) / _SCANNED), edge - end.place
        )
        wanted += [end.place + reach * share for share in (0.25, 0.5, 0.75)]
    fresh = [probe for probe in curve.probes_at(wanted) if not curve.reading(probe)]
    yield from curve.measure(dict.fromkeys(fresh, _FIRST_REPETITIONS))
    return bool(fresh)


def _between(curve: Curve, missing: Reading, meeting: Reading) -> _Result:
    """The answer that a bracket alone gives, by a straight line between its ends."""
    share = missing.mean / (missing.mean - meeting.mean)
    root = missing.place + share * (meeting.place - missing.place)
    first = curve.first_from(missing.place + 1e-8 * max(abs(missing.place), 1))
    return _Result("found", curve.first_from(root), (first, curve.value_of(meeting.probe)))


def _width(curve: Curve, result: _Result) -> float:
    """Half the interval's width over the answer, in units of the tolerance."""
    # An answer of 0 has no relative error, and is followed this far.
    least = 0.0 if curve.span.log else 1e-9 * (curve.span.high - curve.span.low)
    size = max(abs(result.value), least)
    return float(abs(result.ends[1] - result.ends[0]) / 2 / size / curve.question.tolerance)


def _locate(curve: Curve) -> Search[_Result]:
    for _ in range(_MOST_STEPS):
        missing, meeting = _bracket(curve)
        if not (missing and meeting):
            return _Result("inconclusive", remark="Rows failed next to the answer.")
        result = _between(curve, missing, meeting)
        inside = [each for each in curve.readings if missing.place < each.place < meeting.place]
        quarters = curve.probes_at(np.linspace(missing.place, meeting.place, 5)[1:-1])
        fresh = [probe for probe in quarters if not curve.reading(probe)]
        # An exact mean costs so little that it is followed as far as its accuracy goes.
        exact = not (missing.se and missing.repetitions)
        if len(inside) > 1 or not fresh or (_width(curve, result) <= 1 and not exact):
            break
        yield from curve.measure(dict.fromkeys(fresh, _FIRST_REPETITIONS))
    assert missing and meeting
    if _width(curve, result) <= 1:
        return result
    # The best guess lies where the signs of the means change, with the fewest exceptions.
    cells = [each for each in curve.readings if missing.place <= each.place <= meeting.place]
    last = int(np.cumsum([np.sign(each.mean) for each in cells[:-1]]).argmax())
    guess, reach = (cells[last].place + cells[last + 1].place) / 2, meeting.place - missing.place
    return (yield from _refine(curve, result, guess, reach / 4))


def _settle_few(curve: Curve) -> Search[_Result | None]:
    """The bracket's answer. A parabola is too coarse for a few whole values, so each is settled."""
    while True:
        missing, meeting = _bracket(curve)
        if not (missing and meeting):
            return None
        result = _between(curve, missing, meeting)
        low, high = sorted(curve.value_of(end.probe) for end in (missing, meeting))
        if not curve.span.kind.whole or high - low > _FEW_VALUES or _width(curve, result) <= 1:
            return result
        inside = curve.probes_at(list(map(curve.place_of, range(low + 1, high))))
        if fresh := [probe for probe in inside if not curve.reading(probe)]:
            yield from curve.measure(dict.fromkeys(fresh, _TO_CONCLUDE))
        elif not (yield from _sharpen(curve, list(filter(None, map(curve.reading, inside))))):
            return result


def _spent(curve: Curve, centre: float, reach: float) -> int:
    return sum(x.repetitions for x in curve.readings if abs(x.place - centre) <= 1.01 * reach)


def _refine(curve: Curve, result: _Result, guess: float, reach: float) -> Search[_Result]:
    """`reach` is the distance from the best guess to the two cells that give the slope.

    All cells between those two enter the fit, so a step adds only the repetitions that they lack.
    """
    batch, widest = _TO_CONCLUDE, 2 * reach
    for _ in range(_MOST_STEPS):
        value = curve.value_at(guess)
        step = abs(curve.place_of(value + 1) - guess) if curve.span.kind.whole else 0.0
        reach = max(reach, step)
        probes, sides = curve.probes_at([guess]), curve.probes_at([guess - reach, guess + reach])
        added = dict.fromkeys(sides, batch // 3) | dict.fromkeys(probes, batch)
        before = {each.probe: each.repetitions for each in curve.readings}
        yield from curve.measure({x: before.get(x, 0) + count for x, count in added.items()})
        used = list(filter(None, map(curve.reading, added)))
        if not (probes and (centre := curve.reading(probes[0])) and len(used) > 1):
            break
        start, stop = min(x.place for x in used), max(x.place for x in used)
        near = [x for x in curve.readings if start <= x.place <= stop]
        root, low, high = root_band(near, centre)
        bracketed = yield from _settle_few(curve)
        if bracketed and _width(curve, result := bracketed) <= 1:
            return result
        # The parabola is trusted only where it was measured: at a centre that lies in its interval.
        closed, on_target = np.isfinite(high - low), low <= centre.place <= high
        wider, half, far = 4.0, (high - low) / 2, centre.meets or centre.misses
        if closed:
            ends = curve.first_from(low), curve.first_from(high)
            fitted = _Result("found", curve.first_from(root), ends)
            wider = max(_width(curve, fitted) ** 2, 1)
            # Fitted far beyond its interval, it would misjudge the slope of a bent curve.
            local = reach <= max(_MOST_REACH * half, step)
            if on_target and local and (wider == 1 or not curve.can_sharpen(centre)):
                result = fitted
                break
            reach = min(reach, max(3 * half, 4 * half / wider**0.5, 0 if on_target else reach / 4))
        elif near[0].mean > 2 * near[0].se and near[-1].mean < -2 * near[-1].se:
            reach, wider = reach / 2, 1.0  # It is the curve's bend that keeps the interval open.
        elif not curve.can_sharpen(centre) and centre.interval[0] <= 0 <= centre.interval[1]:
            break
        elif not far:
            reach = min(1.5 * reach, widest)  # Noise hides the slope.
        if not closed or abs(root - centre.place) > half / 2:
            guess = root
        # Far from the answer, a better guess narrows the interval more than repetitions would.
        growth = 1 if far else min(1.15 * wider, 2)
        lacking = growth * sum(x.repetitions for x in near) - _spent(curve, guess, reach)
        batch = max(round(0.6 * lacking), _TO_CONCLUDE)
    if _width(curve, result) <= 1:
        return result
    on_table = any(each.floor for each in curve.readings)
    cause = (
        "the table's size allows" if on_table else "max_repetitions and the time for a cell allow"
    )
    return replace(result, remark=f"That is wider than the tolerance, and as narrow as {cause}.")


def _lost_again(curve: Curve) -> Search[Reading | None]:
    """A cell that clearly misses the target after one has met it, checked on more repetitions."""
    while True:
        meeting = _bracket(curve)[1]
        later = (x for x in curve.readings if meeting and x.place > meeting.place and x.misses)
        if not (meeting and (lost := next(later, None))):
            return None
        few = [each for each in (meeting, lost) if each.repetitions < _TO_CONCLUDE]
        if not (yield from _sharpen(curve, few)):
            return lost


def _headline(curve: Curve, result: _Result) -> str:
    question, key = curve.question, curve.question.subject
    who, goal = f"For {curve.prober.subject_in_words()}", curve.goal_in_words
    if not math.isnan(result.value):
        low, high = map(number, sorted(result.ends))
        drawn = result.remark or any(x.se and x.repetitions for x in curve.readings)
        how = f"95% interval {low} to {high}" if drawn else "from the exact mean"
        value = number(result.value)
        return f"{who}, the {question.kind} {key} at which {goal} is {value} ({how})."
    if not (readings := curve.readings):
        return f"{who}, it is open at which {key} {goal}."
    first, best = readings[0], min(readings, key=lambda each: each.mean)
    if first.meets:
        start = f"{key} = {number(curve.value_of(first.probe))}"
        return f"{who}, {goal} already at {start}, the {question.kind} value that was tried."
    low, high = map(number, sorted(curve.value_of(readings[end].probe) for end in (0, -1)))
    none = (
        f"no {key} from {low} to {high} was found"
        if best.mean > 0
        else f"no clear {question.kind} {key} was found"
    )
    closest = f"{number(curve.shown(best.mean))} at {key} = {number(curve.value_of(best.probe))}"
    return f"{who}, {none} at which {goal}. The best value was {closest}."


def _shape(curve: Curve, lost: Reading | None) -> Iterator[str]:
    """Whatever speaks against a curve that improves steadily."""
    key, readings = curve.question.subject, curve.readings

    def at(reading: Reading) -> str:
        return f"{key} = {number(curve.value_of(reading.probe))}"

    turns = [(a, b) for a, b in combinations(readings, 2) if b.wide[0] > a.wide[1]]
    if lost:
        yield f"The curve is not monotone in that direction: it misses the target at {at(lost)}."
    elif turns:
        better, worse = max(turns, key=lambda pair: pair[1].mean - pair[0].mean)
        yield f"The curve is not monotone: it is worse at {at(worse)} than at {at(better)}."
    elif len(readings) > 2 and all(each.misses for each in readings):
        before, last = readings[-3], readings[-1]
        if before.mean - last.mean < 0.1 * last.mean:
            yield "The curve levels off short of the target, so a wider range will hardly help."
