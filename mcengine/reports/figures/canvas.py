"""The size and lettering of every figure. Matplotlib's global state is left as it was."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from mcengine.messages import power_of_ten, printable

# In inches: one column of a two-column journal, and the text of a whole page.
WIDTHS = {"column": 3.25, "page": 6.5}
INK = "#444444"
_POINTS = 8.0
_SMALL = 7.0
# Matplotlib takes each character from the first of these that has it.
_FONTS = (
    *("DejaVu Sans", "STIXGeneral", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei"),
    *("Hiragino Sans", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
    *("Noto Sans Devanagari", "Noto Sans Thai", "Nirmala UI", "Leelawadee UI"),
)
_NO_GLYPH = "Glyph .* missing|Matplotlib currently does not support"
_TICK_LABELS = ("labelleft", "labelbottom")
_STYLE: dict[Any, Any] = {
    "font.size": _POINTS,
    "axes.titlesize": _POINTS,
    "axes.titlepad": 4,
    # Left open, the title's height is searched for at every drawing, which is slow.
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9e9e9",
    "grid.linewidth": 0.5,
    "xtick.labelsize": _SMALL,
    "ytick.labelsize": _SMALL,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.fontsize": _SMALL,
    "legend.frameon": False,
    "legend.columnspacing": 1.3,
    "legend.handletextpad": 0.5,
    "legend.handlelength": 2.4,
    "legend.labelspacing": 0.35,
    "legend.borderaxespad": 0,
    "lines.linewidth": 1.1,
    "lines.markeredgewidth": 0.8,
    "savefig.dpi": 300,
    # Journals refuse the Type 3 fonts that Matplotlib embeds by default.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "mcengine",
    # A $ or _ in a user's name is text.
    "text.parse_math": False,
}


@cache
def fonts() -> list[str]:
    return [name for name in _FONTS if name in get_font_names()]


@contextmanager
def house_style() -> Iterator[None]:
    """For making a figure. A character that no font has gives its warning when it is saved."""
    style = matplotlib.style.context(["default", _STYLE, {"font.family": fonts()}])
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_GLYPH)
        yield


class Canvas(Figure):
    """A figure that keeps its style when it is saved later, and that a notebook shows."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(_STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=150)
        return buffer.getvalue()


@dataclass(frozen=True)
class Picture:
    figure: Canvas
    caption: str


def _spare_ticks(axes: Axes) -> None:
    """Ticks take most of the time to save. One line draws the grid, and only labelled ones stay."""
    ruling = []
    for index, axis in enumerate((axes.xaxis, axes.yaxis)):
        settings, scaled = axis.get_tick_params(), axis.get_transform().transform
        if settings["gridOn"]:
            low, high = scaled(axis.get_view_interval())
            shares = (scaled(axis.get_majorticklocs()) - low) / (high - low)
            for share in shares[(shares >= 0) & (shares <= 1)]:
                ruling += [np.roll([share, end], index) for end in (0, 1, np.nan)]
        axis.set_visible(any(value for key, value in settings.items() if key in _TICK_LABELS))
    if ruling:
        axes.grid(False)
        look = {"color": _STYLE["grid.color"], "lw": _STYLE["grid.linewidth"], "zorder": 0.5}
        axes.add_artist(Line2D(*np.transpose(ruling), transform=axes.transAxes, **look))


def save_for_report(job: tuple[Canvas, Path]) -> bool:
    """Writes an SVG and a PDF file. Returns whether some character is in none of the fonts."""
    figure, stem = job
    with house_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _NO_GLYPH)
        for axes in figure.axes:
            _spare_ticks(axes)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)  # or each file would be drawn twice
        figure.savefig(f"{stem}.svg", metadata={"Date": None, "Creator": None})
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    return any(re.match(_NO_GLYPH, str(each.message)) for each in caught)


def characters_in(inches: float, points: float = _POINTS) -> int:
    """About how many fit."""
    return max(int(inches * 72 / (0.56 * points)), 6)


def wrapped(text: str, inches: float, points: float = _POINTS) -> str:
    """A setting such as η = 0.3 stays on one line."""
    tied = printable(text).replace(" = ", "\xa0=\xa0")
    lines = textwrap.fill(tied, characters_in(inches, points), break_on_hyphens=False)
    return lines.replace("\xa0=\xa0", " = ")


def panels_across(count: int, width: float | None) -> int:
    if width is not None and width < 5:
        return min(count, 2 if width > 2.8 else 1)
    return 2 if count == 4 else min(count, 3)


def new_figure(rows: int, columns: int, width: float | None) -> Canvas:
    """Without a width, a single column of panels fits a journal's column, and more fit its page."""
    width = width or WIDTHS["column" if columns == 1 else "page"]
    panel = float(np.clip(0.66 * width / columns, 1.35, 3.2 if rows == 1 else 1.9))
    return Canvas((width, 0.35 + panel * rows), layout="constrained")


def entitle(figure: Figure, title: str) -> None:
    if not title:
        return
    text = wrapped(title, figure.get_figwidth() - 0.7)
    figure.set_figheight(figure.get_figheight() + 0.14 * len(text.splitlines()))
    if len(figure.axes) == 1 and not figure.axes[0].get_title():
        figure.axes[0].set_title(text)
    else:
        figure.suptitle(text, size="medium")


def name_ticks(axes: Axes, names: Sequence[str], inches: float) -> float:
    """Puts names along the x axis, slanted if they need it. Returns the height that this takes."""
    names = list(map(printable, names))
    axes.set_xlim(-0.5, len(names) - 0.5)
    if (longest := max(map(len, names))) < characters_in(inches / len(names), _SMALL):
        axes.set_xticks(range(len(names)), names, parse_math=False)
        return 0
    crowded = inches / len(names) < (0.2 if longest <= 28 else 0.45)
    slant: dict[str, Any] = {"rotation": 90, "va": "center"} if crowded else {"rotation": 40}
    lines = names if crowded else [textwrap.fill(name, 28) for name in names]
    axes.set_xticks(
        range(len(names)), lines, ha="right", rotation_mode="anchor", parse_math=False, **slant
    )
    return 0.055 * longest if crowded else 0.04 * min(longest, 28)


def _log_tick(value: float, _: object) -> str:
    exponent = int(np.floor(np.log10(value) + 1e-9))
    if -2 <= exponent <= 2:
        return f"{value:.3g}"
    lead, power = value / 10.0**exponent, power_of_ten(exponent)
    return power if abs(lead - 1) < 1e-6 else f"{lead:.3g}·{power}"


def _plain_tick(value: float, _: object) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def log_ticks(axis: Axis, low: float, high: float, at: Sequence[float] = ()) -> None:
    if not isinstance(axis.figure, Canvas):
        return  # a user's figure keeps Matplotlib's ticks, which follow any later change of limits
    decades = np.log10(high) - np.log10(low)
    stride = next(step for step in (1, 2, 5, 10, 20, 50, 1000) if decades <= 6.5 * step)
    powers = np.arange(np.floor(np.log10(low) / stride), np.log10(high) / stride + 1) * stride
    leads = (1, 1.5, 2, 3, 5, 7) if decades < 0.7 else (1, 2, 5) if decades < 1.8 else (1,)
    ticks = np.outer(10.0 ** powers.clip(-307, 307), leads)
    # A tick beyond the axis's margin is never seen, but takes as long to make.
    ticks = ticks[np.abs(np.log10(ticks) - np.log10(low) - decades / 2) <= 0.56 * decades]
    axis.set_major_locator(FixedLocator(list(at) or ticks.tolist()))
    axis.set_minor_locator(NullLocator())
    plain = low >= 0.001 and high <= 10_000
    axis.set_major_formatter(FuncFormatter(_plain_tick if plain else _log_tick))


def _add_legend(figure: Figure, handles: Sequence[Any]) -> mpl.legend.Legend:
    """In as many columns as fit."""
    width = figure.get_figwidth()
    labels = [wrapped(handle.get_label(), width - 0.6, _SMALL) for handle in handles]
    shortest = 0.45 + 0.04 * float(np.mean([len(label) for label in labels]))
    rows = -(-len(labels) // max(int(width / shortest), 1))
    while True:
        # Set by hand, since Matplotlib would drop a label that starts with _.
        columns = -(-len(labels) // rows)
        legend = figure.legend(handles, ["x"] * len(labels), loc="lower center", ncols=columns)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        if columns == 1 or legend.get_window_extent().width < (width - 0.05) * figure.dpi:
            return legend
        legend.remove()
        rows = -(-len(labels) // (columns - 1))


def finish_in(panels: Sequence[Axes], handles: Sequence[Any], notes: Sequence[str]) -> None:
    """In a user's axes: the legend goes into the first, and the notes below it."""
    first = panels[0]
    note = first.annotate(
        wrapped(" ".join(notes), inches_of(first), _SMALL),
        (0, 0),
        (0, -3),
        xycoords=(first.transAxes, first.xaxis.label),
        textcoords="offset points",
        size=_SMALL,
        color=INK,
        va="top",
    )
    texts: list[Text] = [note]
    if handles:
        texts += first.legend(handles, ["x"] * len(handles), fontsize="small").get_texts()
        for text, handle in zip(texts[1:], handles, strict=True):
            text.set_text(printable(handle.get_label()))
    for text in (*texts, *(each for axes in panels for each in (axes.title, axes.yaxis.label))):
        text.set(parse_math=False, fontfamily=[*text.get_fontfamily(), *fonts()])


def inches_of(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi


def finish(
    figure: Canvas, caption: str, handles: Sequence[Any], notes: Sequence[str] = ()
) -> Picture:
    """Adds the legend and the notes below the panels, which keep their size."""
    legend = _add_legend(figure, handles) if handles else None
    width, footer = figure.get_figwidth(), 0.03
    text = wrapped(" ".join(notes), width, 6.5)
    note = figure.text(0.04, footer, text, size=6.5, color=INK, va="bottom")
    note.set_transform(figure.dpi_scale_trans)
    if note.get_text():
        footer += note.get_window_extent().height / figure.dpi + 0.04
    if legend:
        legend.set_bbox_to_anchor((width / 2, footer), figure.dpi_scale_trans)
        footer += legend.get_window_extent().height / figure.dpi
    figure.set_figheight(height := figure.get_figheight() + footer)
    figure.set_layout_engine(
        ConstrainedLayoutEngine(rect=(0, footer / height, 1, 1 - footer / height))
    )
    return Picture(figure, caption)
