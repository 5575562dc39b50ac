"""What a search has found, as plain values that a results folder records."""

from dataclasses import dataclass
from typing import Any, Literal

Verdict = Literal["found", "below_range", "above_range", "inconclusive", "violated", "not_found"]


@dataclass(frozen=True)
class Trace:
    """The cells that a search measured, with a 95% interval for each. The lists run together."""

    # What was measured, for an axis: a metric, a difference, a share, or a ratio to a bound.
    heading: str
    # The value that it has to reach, or for a ratio the value above which the claim fails.
    level: float
    # The values of each free key.
    points: dict[str, list[float]]
    mean: list[float]
    low: list[float]
    high: list[float]
    # 0 where the mean is exact.
    repetitions: list[int]


@dataclass(frozen=True)
class Answer:
    experiment: str
    question: Literal["smallest", "largest", "worst"]
    # The free key, or for `worst` the claim.
    subject: str
    # The method's stored name, with any free option at its found value.
    method: str
    # The keys and options of the found cell. A free one is None if nothing was found.
    keys: dict[str, Any]
    # For each free key or option: its two ends, and whether its scale is logarithmic.
    box: dict[str, tuple[float, float, bool]]
    # The key's value, or the ratio to the bound. NaN where there is none.
    value: float
    low: float
    high: float
    verdict: Verdict
    # The question and its answer in words, with all that the reader should know of them.
    sentence: str
    trace: Trace
    # For a violated claim: a small grid that shows it, and that grid's file in the results folder.
    counterexample: str = ""
    file: str = ""
