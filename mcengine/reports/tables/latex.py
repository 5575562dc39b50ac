"""A table as LaTeX that plain pdflatex compiles, whatever characters its names hold."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mcengine.reports.tables import wrapping
from mcengine.reports.tables.sheet import Entry, Sheet

# More rows than this overrun a page.
_MOST_FLOATING_ROWS = 40

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = (
    "pm times cdot leq geq neq approx infty in to surd ell dagger ddagger partial sum leftarrow "
    "mu Delta varsigma varphi vartheta epsilon hbar div neg mathdollar mathsterling mathsection "
    "mathparagraph"
)
# LaTeX's text versions of these come from a font that is embedded as Type 3, which journals refuse.
_MATH = {
    character: f"\\{name}"
    for characters, names in (
        ("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK),
        ("±×·≤≥≠≈∞∈→√ℓ†‡∂∑←µ∆ςϕϑϵℏ÷¬$£§¶", _SYMBOLS),
    )
    for character, name in zip(characters, names.split(), strict=True)
}
_MATH |= {"−": "-", "<": "<", ">": ">", "|": "|", "ᵈ": "^d", "ⁿ": "^n", "ª": "^a", "º": "^o"}
_MATH |= {"°": r"^\circ", "¼": r"\frac14", "½": r"\frac12", "¾": r"\frac34"}
_TEXT = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    # After a line break or a rule, LaTeX would take these for the start of an argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\`{}",
    "´": r"\'{}",
    "©": "(c)",
    "®": "(R)",
    '"': r"\texttt{\char34}",
    wrapping.BREAK: r"\allowbreak{}",
    "–": "--{}",
    "—": "---{}",
    "…": r"\dots{}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
}
# pdflatex has no letters past Latin Extended-A, and its default font lacks these too.
_UNPRINTABLE = re.compile("[¢¤¥¦¨¯«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų\u017f-\U0010ffff]")
_PIECES = re.compile(r"(?P<up>[⁻⁰¹²³⁴-⁹]+)|(?P<down>[₀-₉]+)|(?P<ligature>([-',])(?=\4))|.")


@lru_cache(4096)
def escaped(text: str) -> str:
    def piece(match: re.Match[str]) -> str:
        found = match[0]
        if match["up"] or match["down"]:
            digits = unicodedata.normalize("NFKC", found).replace("−", "-")
            return f"${'^' if match['up'] else '_'}{{{digits}}}$"
        if match["ligature"]:
            return f"{found}{{}}"
        return f"${_MATH[found]}$" if found in _MATH else _TEXT.get(found, found)

    return _PIECES.sub(piece, " ".join(unicodedata.normalize("NFC", text).split()))


def _line(entries: Sequence[Entry]) -> str:
    def written(entry: Entry) -> str:
        text = escaped(entry.text)
        if entry.bold:
            text = rf"{{\bfseries\boldmath {text}}}"
        return rf"\multicolumn{{{entry.span}}}{{c}}{{{text}}}" if entry.span > 1 else text

    line = " & ".join(map(written, entries))
    # \cmidrule would take a parenthesis for its argument.
    return f"{'{}' if line.startswith('(') else ''}{line} \\\\"


def _head(sheet: Sheet) -> Iterator[str]:
    yield r"\toprule"
    for number, line in enumerate(sheet.head, 1):
        yield _line(line)
        column = 1
        for entry in line if number < len(sheet.head) else ():
            if entry.text:
                yield rf"\cmidrule(lr){{{column}-{column + entry.span - 1}}}"
            column += entry.span
    yield r"\midrule"


def _body(sheet: Sheet) -> Iterator[str]:
    for number, line in enumerate(sheet.body):
        if number in sheet.breaks:
            yield r"\addlinespace"
        yield _line(line)
    yield r"\bottomrule"


def _longtable(sheet: Sheet, spec: str) -> list[str]:
    return [
        rf"\begin{{longtable}}{{{spec}}}",
        rf"\caption{{{escaped(sheet.caption)}}} \\",
        *(*_head(sheet), r"\endfirsthead", *_head(sheet), r"\endhead", *_body(sheet)),
        r"\end{longtable}",
    ]


def _wrapped(sheet: Sheet) -> Iterator[str]:
    """A table of several pages cannot be shrunk, so its columns get shares of the line."""
    yield r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}"
    for part, shares in wrapping.parts(sheet):
        columns = (
            rf">{{\ragged{'right' if index < part.stubs else 'left'}\arraybackslash}}"
            rf"p{{\dimexpr{share:.3f}\linewidth-2\tabcolsep}}"
            for index, share in enumerate(shares)
        )
        yield from _longtable(part, "\n  ".join(columns))
    yield r"\endgroup"


def to_latex(sheet: Sheet, floating: bool = True) -> str:
    """A `table` with its caption, a `longtable` if it needs pages, or the bare `tabular`."""
    spec = "l" * sheet.stubs + "r" * (len(sheet.head[-1]) - sheet.stubs)
    packages, wide = ["booktabs"], wrapping.is_wide(sheet)
    lines = [rf"\begin{{tabular}}{{{spec}}}", *_head(sheet), *_body(sheet), r"\end{tabular}"]
    if not floating:
        lines.insert(0, f"% {escaped(sheet.caption)}")
    elif len(sheet.body) + len(sheet.breaks) / 2 <= _MOST_FLOATING_ROWS:
        if wide:
            packages.append("graphicx")
            shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
            lines = [shrink, *lines[:-1], r"\end{tabular}}"]
        caption = rf"\caption{{{escaped(sheet.caption)}}}\smallskip"
        lines = [r"\begin{table}", r"\centering\small", caption, *lines, r"\end{table}"]
    elif wide:
        packages += ["longtable", "array"]
        lines = list(_wrapped(sheet))
    else:
        packages.append("longtable")
        lines = [r"\begingroup\small", *_longtable(sheet, spec), r"\endgroup"]
    text = "\n".join(lines)
    remarks = [rf"% Needs \usepackage{{{','.join(packages)}}}."]
    if lacking := "".join(dict.fromkeys(_UNPRINTABLE.findall(text))):
        remarks.append(f"% Needs XeLaTeX or LuaLaTeX, with a font that has {lacking}.")
    return "\n".join([*remarks, text, ""])
