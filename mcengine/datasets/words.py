"""What a text in a column may be other than a category: a gap, a number, a date or a slip."""

import re
import unicodedata
from collections.abc import Iterable

USUAL_GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# "None" is a gap to Python and a fair answer to a question, so these only get a remark.
_POSSIBLE_GAP = re.compile(r"[?.\-–—]+|n[./]?a\.?|<na>|nan|null|none|missing|#[a-z/0]+[!?]|#n/a")
_FORMATTED_NUMBER = re.compile(r"[-+−(]?[$€£]?\s*-?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£]?\)?")
_MEASURE = re.compile(r"-?\d+[.,]\d+\s*[^\d\s]{1,8}")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\b|T)|\d{1,2}:\d\d")
_IN_FULL = {"t": "true", "f": "false", "y": "yes", "n": "no"}


def level_of(value: str | float | bool) -> str:
    """One spelling for all the ways in which programs write a boolean or a number."""
    if isinstance(value, bool) or str(value).strip().lower() in ("true", "false"):
        return str(value).strip().lower()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    return repr(value + 0.0).removesuffix(".0")


def may_be_gap(word: str) -> bool:
    return bool(_POSSIBLE_GAP.fullmatch(word.casefold()))


def is_date(word: str) -> bool:
    return bool(_DATE.match(word))


def is_formatted_number(word: str) -> bool:
    """Such as 12%, 1,200.5 or 1.5 mm."""
    return bool(_FORMATTED_NUMBER.fullmatch(word) or _MEASURE.fullmatch(word))


def twins(words: Iterable[str]) -> tuple[str, str] | None:
    """The first two that differ only in ways that are usually slips, such as Male and male."""
    by_gist: dict[str, str] = {}
    for word in words:
        gist = " ".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip(".\0")
        if (first := by_gist.setdefault(_IN_FULL.get(gist, gist), word)) != word:
            return first, word
    return None
