"""Reading one value, list or range of a grid into canonical form, or saying what is wrong."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mcengine.errors import BadValue
from mcengine.grid.expressions import Expression
from mcengine.messages import nearest, shown

MOST_CELLS = 10**6
ALIASES = {"lambda": "snr"}
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d{1,99}|\d*\.\d+)([eE][-+]?\d+)?\s*")


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@contextmanager
def blaming(key: str, value: Any) -> Iterator[None]:
    """Says of a bad value inside a table which entry holds it."""
    try:
        yield
    except BadValue as error:
        raise BadValue(f"has {key} = {shown(value)}, which {error}") from None


def _unquoted(value: Any) -> Any:
    """The number that a text plainly is, or else the value itself."""
    if not (isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)):
        return value
    return int(value) if value.strip().lstrip("+-").isdecimal() else float(value)


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    whole: bool = False
    hint: str = ""

    def read(self, value: Any) -> Any:
        kind = "a whole number" if self.whole else "a number"
        low, high = (f"{end:,}" if self.whole else f"{end:.10g}" for end in (self.low, self.high))
        wanted = f"must be {kind} from {low} to {high}"
        if isinstance(value := _unquoted(value), str):
            raise BadValue(f"{wanted}, written like {'1000 or 1e3' if self.whole else '0.25'}")
        if isinstance(value, bool) or not isinstance(value, Real):
            raise BadValue(wanted)
        number: Any = value
        if not self.low <= number <= self.high:
            raise BadValue(wanted + (f"; {self.hint}" if self.hint and number == number else ""))
        if self.whole and number != int(number):
            raise BadValue(wanted)
        # Twelve digits make a computed 0.30000000000000004 the typed 0.3, and −0.0 is 0.
        return int(number) if self.whole else float(f"{float(number):.12g}") + 0.0

    def nearest(self, number: float) -> Any:
        """The canonical value that is closest to a computed number."""
        number = float(f"{min(max(number, self.low), self.high):.12g}") + 0.0
        return math.floor(number + 0.5) if self.whole else number


class Derivable(Number):
    """A key that may also follow from the other keys, as in n = "10 * d"."""

    def read(self, value: Any) -> Any:
        is_text = isinstance(_unquoted(value), str)
        if is_text and re.search(r"^\s*([^\W\d]+|\d+ ?[dns])\s*$|[*×·/^(]|[\w)]\s*[-−+]", value):
            return Expression(value, ALIASES)
        return super().read(value)


@dataclass(frozen=True)
class Choice:
    options: tuple[str, ...]

    def read(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise BadValue(f"must be one of {', '.join(self.options)}, in quotes")
        if value in self.options:
            return value
        by_lower = {option.lower(): option for option in self.options}
        if value.strip().lower() not in by_lower:
            raise BadValue(f"is not known: {nearest(value, self.options)}")
        return by_lower[value.strip().lower()]


@dataclass(frozen=True)
class Free:
    """An option without limits. It takes values of its default's kind, or any if that is None."""

    default: Any

    @property
    def numbers(self) -> Number:
        """What a range for it runs over."""
        whole = type(self.default) is int
        return Number(-(2**53), 2**53, whole=True) if whole else Number(-1e300, 1e300)

    def read(self, value: Any) -> Any:
        if (default := self.default) is None and value is None:  # in a dict grid's `tune`
            return None
        if isinstance(default, tuple):
            if not isinstance(value, list):
                raise BadValue("must be a list, like its default")
            return tuple(Free(default[0] if default else None).read(each) for each in value)
        if type(default) in (int, float):
            value = _unquoted(value)
        kinds = {bool: "true or false", str: "text in quotes", float: "a number", int: "a number"}
        if type(value) not in kinds or value != value:
            raise BadValue(f"must be {kinds.get(type(default), 'a number, text, true or false')}")
        if default is not None and kinds[type(value)] != kinds[type(default)]:
            raise BadValue(f"must be {kinds[type(default)]}, like its default")
        if isinstance(value, bool | str):
            return value
        # 2 and 2.0 are one value, and it arrives with the type of the default where it can.
        if isinstance(default, float) or not (isinstance(value, int) or value.is_integer()):
            return float(f"{value:.12g}") + 0.0
        return int(value)


def read_numbers(kind: Number, value: Any) -> tuple[Any, ...]:
    """A list that is one value."""
    if not isinstance(value, list) or not value:
        raise BadValue("must be a list of numbers")
    read_axis(kind, value)  # for its message, which names the entry at fault
    return tuple(map(kind.read, value))


@dataclass(frozen=True)
class Listed:
    values: tuple[Any, ...]

    @property
    def size(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Range:
    """Its size is known before its points are, so that a huge grid is refused at once."""

    kind: Number
    start: float
    stop: float
    points: int
    log: bool

    @property
    def size(self) -> int:
        distinct = abs(self.stop - self.start) + 1 if self.kind.whole else math.inf
        return int(min(self.points, distinct))

    @cached_property
    def values(self) -> tuple[Any, ...]:
        points = (np.geomspace if self.log else np.linspace)(self.start, self.stop, self.points)
        if not self.log:  # the point where a range crosses 0 is 0, not 1e-17
            points[np.abs(points) < 1e-14 * min(abs(self.start), abs(self.stop))] = 0.0
        rounded = [float(f"{point:.12g}") + 0.0 for point in points.tolist()]
        return tuple(dict.fromkeys(math.floor(x + 0.5) if self.kind.whole else x for x in rounded))


@dataclass(frozen=True)
class Span:
    """A range without points. It frees a key or an option, so that `find` may choose its value."""

    kind: Number
    low: float
    high: float
    log: bool

    def at(self, share: float) -> Any:
        """The value that lies this share of the way from `low` to `high`."""
        low, high = (math.log(end) if self.log else end for end in (self.low, self.high))
        place = low + min(max(share, 0.0), 1.0) * (high - low)
        return self.rounded(math.exp(place) if self.log else place)

    def rounded(self, number: float) -> Any:
        """To digits that people can type, and that do not hang on a processor's last bits."""
        digits = 6 + max(0, round(math.log10(max(-self.low, self.high) / (self.high - self.low))))
        short = number if self.kind.whole else float(f"{number:.{digits}g}")
        return self.kind.nearest(min(max(short, self.low), self.high))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


Axis = Listed | Range


def read_axis(kind: Number | Choice | Free, value: Any) -> Axis:
    if isinstance(value, Mapping) and isinstance(kind, Free):
        numbers = kind.numbers
        ends = map(_unquoted, value.values())
        if any(isinstance(end, float) and not end.is_integer() for end in ends):
            numbers = Free(0.0).numbers
        points = _read_range(numbers, value)
        # A caller refuses a range that is too long by its size, before it has any points.
        if isinstance(points, Listed) or points.size > 10_000:
            return points
        return read_axis(kind, list(points.values))
    if isinstance(value, Mapping) and isinstance(kind, Number):
        return _read_range(kind, value)
    if not isinstance(value, list):
        return Listed((kind.read(value),))
    if not value:
        raise BadValue("is an empty list; give at least one value")
    values = []
    for entry in value:
        try:
            values.append(kind.read(entry))
        except BadValue as error:
            raise BadValue(f"holds {shown(entry)}, which {error}") from None
    return Listed(tuple(dict.fromkeys(values)))


def _read_range(kind: Number, table: Mapping[str, Any]) -> Axis:
    kind = Number(kind.low, kind.high, kind.whole, kind.hint)  # the ends are plain numbers
    parts: dict[str, Number | Choice] = {
        "from": kind,
        "to": kind,
        "points": Number(1, MOST_CELLS, whole=True, hint="that is the limit on cells"),
        "scale": Choice(("linear", "log")),
    }
    read = {"scale": "linear"}
    for key, value in table.items():
        if key not in parts:
            raise BadValue(f"has the unknown key {shown(key)}: {nearest(key, parts)}")
        if key in ("from", "to") and value == 0 and str(table.get("scale")).lower() == "log":
            raise BadValue("is a log range, which cannot reach 0; both ends must be positive")
        try:
            read[key] = parts[key].read(value)
        except BadValue as error:
            raise BadValue(f"is a range whose `{key}` {error}") from None
    if absent := [key for key in ("from", "to") if key not in read]:
        raise BadValue(f"is a range without {' or '.join(absent)}")
    start, stop = float(read["from"]), float(read["to"])
    if read["scale"] == "log" and min(start, stop) <= 0:
        raise BadValue("is a log range; both ends must be positive")
    if "points" not in read:
        if start == stop:
            raise BadValue("is a range from a value to itself; write just that value")
        return Listed((Span(kind, min(start, stop), max(start, stop), read["scale"] == "log"),))
    if (points := int(read["points"])) == 1 and start != stop:
        raise BadValue("needs at least 2 points to include both ends")
    return Range(kind, start, stop, points, read["scale"] == "log")
