"""What makes a column ambiguous, and one message for all the columns that are."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from mcengine.datasets.words import (
    have_one_unit,
    is_date,
    is_formatted_number,
    may_be_gap,
    text_of,
    twins,
)
from mcengine.engine.arrays import Array
from mcengine.messages import shown

# Up to this many different texts are categories, if any of them repeats.
_FEW_LEVELS = 50
_FEWEST_IDS = 20
_NAME_OF_IDS = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$|^Unnamed: 0|^(index|level_0)$")
_GAP_CODE = re.compile(r"-?(9+[6-9]|9|77+|88+|99+\.9+)|-[178]|-9\.9+")
_NINES = 1 - 10.0 ** np.arange(3, 10)
_MOST_LINES, _MOST_NAMES = 20, 100


@dataclass(frozen=True)
class Doubt:
    # It follows "the column x, which".
    cause: str
    # The ways to settle it. Grids and estimators have words of their own for each.
    mends: tuple[str, ...]
    # The values that may stand for a gap.
    marks: tuple[str | float, ...] = ()


class Ambiguous(ValueError):
    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


def listed(values: Iterable[str | float]) -> str:
    return ", ".join(shown(each) if isinstance(each, str) else text_of(each) for each in values)


def explained(doubts: Iterable[tuple[str, Doubt]], wording: Mapping[str, str]) -> list[str]:
    """One line for all the columns that share a doubt. A mend without `wording` is left out."""
    columns: dict[Doubt, list[str]] = {}
    for name, doubt in doubts:
        columns.setdefault(doubt, []).append(name)
    lines = []
    for doubt, every in columns.items():
        names, marks = listed(every[:_MOST_NAMES]), listed(doubt.marks)
        pairs = ", ".join(f"{shown(name)} = [{marks}]" for name in every[:_MOST_NAMES])
        mends = ", or ".join(wording[each] for each in doubt.mends if each in wording)
        subject = f"column {names}," if len(every) == 1 else f"columns {names}, each of"
        mends = mends.format(names=names, marks=marks, pairs=pairs)
        lines.append(f"the {subject} which {doubt.cause}: {mends}")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"{len(lines) - _MOST_LINES:,} more such faults"]
    return lines


def doubt_of_words(words: Sequence[str], count: int, numbers: Array | None) -> Doubt | None:
    """Why `count` cells with these different words, beside any numbers, are not just categories."""
    either, some = ("drop", "categories"), words[:1000]
    if word := next(filter(is_date, some), None):
        return Doubt(f"holds dates or times, such as {shown(word)}", ("dates", *either))
    if word := next(filter(is_formatted_number, some), None):
        if re.fullmatch(r"[-−]?\d*,\d+([eE][-+]?\d+)?", word):
            return Doubt("has commas in its numbers", ("comma", "plain", "categories"))
        point = ("point",) if re.fullmatch(r"-?\d*\.\d+", word) else ()
        return Doubt(f"holds {shown(word)}, not a plain number", (*point, "plain", "categories"))
    if len(words) > 10 and have_one_unit(some):
        return Doubt(f"holds numbers with a unit, such as {shown(words[0])}", ("plain", *either))
    codes = () if numbers is None or len(numbers) > 3 else tuple(numbers.tolist())
    if codes and all(map(_is_code, codes)) and not all(map(may_be_gap, words)):
        return Doubt(f"holds words and also {listed(codes)}", ("missing here", *either), codes)
    if numbers is not None and len(words) <= 10:
        marks = tuple(sorted(words))
        return Doubt(f"holds numbers and also {listed(marks)}", ("missing", *either), marks)
    if len(words) > max(count / 2, _FEW_LEVELS) or len(words) == count > 5:
        return Doubt("holds texts that hardly repeat, as ids and free text do", either)
    if numbers is not None:
        return Doubt(f"holds numbers and words, such as {shown(words[0])}", either)
    if pair := twins(words):
        return Doubt(f"holds both {shown(pair[0])} and {shown(pair[1])}", ("spell", "categories"))
    return None


def possible_gaps(levels: Sequence[str]) -> Doubt | None:
    if not (marks := tuple(filter(may_be_gap, levels))):
        return None
    return Doubt(f"counts {listed(marks)} among its categories", ("missing", "categories"), marks)


def _is_code(number: float) -> bool:
    return bool(_GAP_CODE.fullmatch(text_of(number)))


def _codes_at_top(values: Array, counts: Array, sign: int) -> tuple[float, ...]:
    """`values` ascend, and are the column's different values times `sign`."""
    lowest, first = next((v for v in values if not _is_code(sign * v)), values[0]), len(values)
    for k in takewhile(lambda k: _is_code(sign * values[k]), range(len(values) - 1, 0, -1)):
        gap, span = values[k] - values[k - 1], values[k - 1] - lowest
        is_only_negative = sign < 0 and values[k - 1] <= 0 < values[k]
        is_far = 0 < span < gap * (4 if counts[k:first].sum() > 2 else 1)
        first = k if gap >= 3 and (is_only_negative or is_far) else first
    return tuple((sign * values[first:]).tolist())


def _recurring_apart(values: Array, counts: Array) -> list[float]:
    """Codes that no list foresees, such as −200 or 32767, are whole numbers that recur."""
    recur, few = (counts > 2) & (values == np.round(values)), int(np.sum(values < 0))
    if recur[:few].any() and few < min(len(values) - few - 1, 6):
        step = np.median(np.diff(values[few:]))
        if values[few] - values[few - 1] >= 2 * step and not (values[:few] % 1).any():
            return list(values[:few])
    if len(values) <= 10:  # such as doses of 1, 10 and 100
        return []
    # One such value is enough if it is out of all proportion, as 1.7e38 is.
    far = np.where(recur[[0, -1]], [3, 10], 1e9)
    low = values[0] < 0 and values[1] - values[0] > far[0] * np.ptp(values[1:])
    high = values[-1] - values[-2] > far[1] * np.ptp(values[:-1])
    return list(values[[0, -1]][[low, high]])


def gap_codes(numbers: Array) -> Doubt | None:
    """Finds codes such as −999 or 99 where they stand apart from all the other values."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if not len(values):
        return None
    nines = np.intersect1d(values[values <= -999], _NINES)
    codes = _codes_at_top(-values[::-1], counts[::-1], -1) + _codes_at_top(values, counts, 1)
    # Among debts or depths, −999 gives itself away as the least value or the commonest.
    rivals = counts[(values < 0) & ~np.isin(values, nines)].max(initial=0)
    plain = np.isin(values, nines) & ((values == values[0]) | (counts > 2 * rivals))
    codes = tuple(sorted(map(float, {*codes, *values[plain], *_recurring_apart(values, counts)})))
    if not codes:
        return None
    # Another column may well hold a true 99 or −1.
    mend = "missing" if max(codes) <= -9 else "missing here"
    return Doubt(f"holds {listed(codes)} apart from its other values", (mend, "numbers"), codes)


def misread_thousands(numbers: Array) -> Doubt | None:
    """Where 1.745 stands for 1745, only values below 1000 are whole, and they seem far larger."""
    whole, broken = numbers[numbers % 1 == 0], numbers[numbers % 1 > 0]
    if not len(whole) or not len(broken) or broken.min() < 1 or whole.max() >= 1000:
        return None
    if len(whole) > 2 and np.median(whole) == whole.max():  # a cap, such as a time limit
        return None
    has_three_decimals = [(np.round(broken, k) == broken).all() for k in (2, 3)] == [False, True]
    if np.median(whole) < 30 * np.median(broken) or not has_three_decimals:
        return None
    cause = f"holds {broken[0]:.3f} beside {whole.max():.0f}, as if a mark set off thousands"
    return Doubt(cause, ("plain", "numbers"))


def certain_ids(name: str, numbers: Array) -> Doubt | None:
    seen = numbers[~np.isnan(numbers)]
    if _NAME_OF_IDS.search(name) and np.all(seen == np.round(seen)):
        return Doubt("by its name holds ids", ("drop", "numbers", "categories"))
    many = len(seen) >= _FEWEST_IDS
    if len(seen) < 6 or not _are_distinct_and_whole(seen):
        return None
    if np.ptp(seen) < (1 + many) * len(seen) or (many and np.all(np.diff(seen) > 0)):
        return Doubt("counts the rows, as ids do", ("drop", "numbers"))
    return None


def possible_ids(numbers: Array) -> Doubt | None:
    seen = numbers[~np.isnan(numbers)]
    if len(seen) < _FEWEST_IDS or not _are_distinct_and_whole(seen):
        return None
    return Doubt("is a feature although no whole number repeats, as with ids", ("drop", "numbers"))


def _are_distinct_and_whole(seen: Array) -> bool:
    return bool(np.all(seen == np.round(seen))) and len(np.unique(seen)) == len(seen)
