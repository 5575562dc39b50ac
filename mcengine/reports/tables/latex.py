"""A table as LaTeX that plain pdflatex compiles, whatever characters its names hold."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from mcengine.reports.tables.sheet import Entry, Sheet

# More rows than this overrun a page, and more characters than this overrun a line.
_MOST_FLOATING_ROWS = 40
_MOST_CHARACTERS = 72

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = (
    "pm times cdot leq geq neq approx infty in to surd ell dagger ddagger partial sum leftarrow "
    "mu Delta varsigma varphi vartheta epsilon hbar"
)
_MATH = {
    character: f"\\{name}"
    for characters, names in (
        ("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK),
        ("±×·≤≥≠≈∞∈→√ℓ†‡∂∑←µ∆ςϕϑϵℏ", _SYMBOLS),
    )
    for character, name in zip(characters, names.split(), strict=True)
} | {"−": "-", "<": "<", ">": ">", "|": "|", "ᵈ": "^d", "ⁿ": "^n"}
_TEXT = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line break or a rule, LaTeX would take these for the start of an argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "–": "--{}",
    "—": "---{}",
    "…": r"\dots{}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
}
# pdflatex has no letters past Latin Extended-A, and its default font lacks these too.
_UNPRINTABLE = re.compile("[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų\u017f-\U0010ffff]")
_PIECES = re.compile(r"(?P<up>[⁻⁰¹²³⁴-⁹]+)|(?P<down>[₀-₉]+)|(?P<ligature>([-',])(?=\4))|.")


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


def to_latex(sheet: Sheet, floating: bool = True) -> str:
    """A `table` with its caption, a `longtable` if it needs pages, or the bare `tabular`."""
    columns = list(zip(sheet.head[-1], *sheet.body, strict=True))
    spec = "l" * sheet.stubs + "r" * (len(columns) - sheet.stubs)
    caption, packages = rf"\caption{{{escaped(sheet.caption)}}}", ["booktabs"]
    wide = sum(max(len(each.text) for each in column) + 2 for column in columns) > _MOST_CHARACTERS
    lines = [rf"\begin{{tabular}}{{{spec}}}", *_head(sheet), *_body(sheet), r"\end{tabular}"]
    if not floating:
        lines.insert(0, f"% {escaped(sheet.caption)}")
    elif len(sheet.body) > _MOST_FLOATING_ROWS:
        packages.append("longtable")
        lines = [
            r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}" if wide else r"\begingroup\small",
            rf"\begin{{longtable}}{{{spec}}}",
            *(f"{caption} \\\\", *_head(sheet), r"\endfirsthead", *_head(sheet), r"\endhead"),
            *(*_body(sheet), r"\end{longtable}", r"\endgroup"),
        ]
    else:
        if wide:
            packages.append("graphicx")
            shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
            lines = [shrink, *lines[:-1], r"\end{tabular}}"]
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"{caption}\smallskip",
            *lines,
            r"\end{table}",
        ]
    text = "\n".join(lines)
    remarks = [rf"% Needs \usepackage{{{','.join(packages)}}}."]
    if user_code := "".join(dict.fromkeys(_UNPRINTABLE.findall(text))):
        remarks.append(f"% Needs XeLaTeX or LuaLaTeX, with a font that has {user_code}.")
    return "\n".join([*remarks, text, ""])
