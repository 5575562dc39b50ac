"""Text and paths as users type and read them. Every room uses these."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

# All but the tab and the line end; also the marks that reverse text, and what UTF-8 or XML refuse.
CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def printable(text: str) -> str:
    """With each control character spelt out, so that a terminal or TeX shows it and obeys none."""
    return CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def headline(error: str) -> str:
    return printable(error.splitlines()[0][:300])


def shown(value: Any) -> str:
    """A value much as it was typed."""
    text = json.dumps(value, ensure_ascii=False, default=str).replace("NaN", "nan")
    text = printable(text.replace("Infinity", "inf"))
    return text if len(text) <= 70 else text[:67] + "…"


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    options = list(known)
    by_lower = {option.lower(): option for option in options}
    if close := difflib.get_close_matches(str(word).lower()[:100], by_lower, n=1, cutoff=likeness):
        return f"did you mean {by_lower[close[0]]}?"
    return f"choose from {', '.join(options)}" if options else "it takes none"


def warning_lines(counts: Mapping[tuple[str, str], int], most: int = 8) -> list[str]:
    """One line for each piece of code that warned, with its commonest warning."""
    by_label: dict[str, dict[str, int]] = {}
    for (label, text), count in counts.items():
        by_label.setdefault(label, {})[text] = count
    lines = []
    for label, texts in sorted(by_label.items(), key=lambda entry: -sum(entry[1].values())):
        commonest, how = max(texts, key=texts.__getitem__), ", mostly" if len(texts) > 1 else ":"
        lines.append(f"{label} gave {plural(sum(texts.values()), 'warning')}{how} {commonest}")
    if len(lines) > most:
        lines[most:] = [f"{len(lines) - most} more of your functions gave warnings."]
    return lines


def with_home(path: str | os.PathLike[str]) -> Path:
    """As in a shell, `~name` stays as it is if there is no such user. pathlib would raise."""
    return Path(os.path.expanduser(path))
