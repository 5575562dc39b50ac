"""What a text in a column may be other than a category: a gap, a number, a date or a slip."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.engine.arrays import Array

# These are also North America, Namibia or "not applicable".
AMBIGUOUS_GAPS = ("NA", "N/A", "n/a")
USUAL_GAPS = ("", *AMBIGUOUS_GAPS, "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# "None" is a gap to Python and a fair answer to a question, so these only get a remark.
_POSSIBLE_GAP = re.compile(
    r"[?.\-–—]+|\.[a-z_]|b'\?'|n[./]?a\.?|<na>|nan|null|none|missing|#[a-z/0]+[!?]|#n/[ad]|#nv|\\n"
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_CURRENCY = "[$€£¥₹]|USD|EUR|GBP|CHF"
# To keep a number as text in Excel, programs write '19 or ="19".
_FORMATTED_NUMBER = re.compile(
    rf"""([-+−(']|=")?({_CURRENCY})?\s*-?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*(%|{_CURRENCY})?[)"]?"""
)
_MEASURE = re.compile(r"-?\d+[.,]\d+\s*[^\d\s]{1,8}")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\b|T)|(\d+ days?,? )?\d{1,2}:\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d|{_MONTH} \d\d?, \d{{4}}"
)
_IN_FULL = {"t": "true", "f": "false", "y": "yes", "n": "no"}


def text_of(value: Any) -> str:
    """One spelling for all the ways in which programs write a boolean, a number or an accent."""
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFC", text)


def numbers_in(texts: Any, decimal: str = ".") -> Array:
    """Of a list or an Arrow array. It has NaN for a null, and for a text that is no number."""
    texts = pa.array(texts, pa.string()) if isinstance(texts, list) else texts
    if decimal == ",":
        # Beside decimal commas, a point may set off thousands, so it makes no number.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    try:
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "−", "-")
        only_numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)
        numbers = only_numbers.cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))


def may_be_gap(word: str) -> bool:
    return bool(_POSSIBLE_GAP.fullmatch(word.casefold()))


def is_date(word: str) -> bool:
    return bool(_DATE.match(word))


def is_formatted_number(word: str) -> bool:
    """Such as 12%, 1,200.5 or 1.5 mm."""
    return bool(_FORMATTED_NUMBER.fullmatch(word) or _MEASURE.fullmatch(word))


def have_one_unit(words: Iterable[str]) -> bool:
    """Such as 61 kg and 75 kg. A few of those may well name categories, as 5 mg and 10 mg do."""
    units = {found[1] if (found := re.fullmatch(r"-?\d+ ?(\D{1,8})", x)) else "" for x in words}
    return len(units) == 1 and "" not in units


def twins(words: Iterable[str]) -> tuple[str, str] | None:
    """The first two that differ only in ways that are usually slips, such as Male and male."""
    by_gist: dict[str, str] = {}
    for word in words:
        gist = " ".join(unicodedata.normalize("NFKC", word).casefold().split())
        gist = gist.strip("\"'\u200b\u200e\ufeff").rstrip(".\0")
        if (first := by_gist.setdefault(_IN_FULL.get(gist, gist), word)) != word:
            return first, word
    return None
