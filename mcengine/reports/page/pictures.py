"""Which figures the page shows, and their files."""

import base64
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from mcengine.reports.analysis.summary import Summary
from mcengine.reports.analysis.verdicts import Check
from mcengine.reports.figures.canvas import Canvas, Picture, house_style, save_for_report
from mcengine.reports.figures.lines import drawings
from mcengine.reports.figures.theory import EXHIBITS
from mcengine.reports.figures.winners import winner_map
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.winners import Winners

# Works like `map`, perhaps in other processes.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Past this many bytes of figures, the page links to the files instead of holding them.
_MOST_EMBEDDED = 6_000_000
# Figures are drawn at the size of print, which is too small for a screen.
_PIXELS_PER_INCH = 144


@dataclass
class PageFigure:
    file: str
    caption: str
    size: list[int]
    data: str | None = None
    lacks_glyphs: bool = False


def pictures(
    summary: Summary, checks: Sequence[Check], outcome: Winners | None
) -> Iterator[tuple[str, Picture]]:
    """Each with the ending of its file's name."""
    experiment, whole = summary.experiment, Selection.whole(summary.experiment)
    metrics = summary.plotted or [summary.main_metric]
    if not experiment.plot.y:
        # Every further metric is drawn too, and any that one of these claims is about.
        metrics += [c.metric for c in checks if c.claim.user_code or c.claim.exhibits]
        metrics += [metric.title for metric in experiment.metrics]
    # A map of one tile, or of one winner everywhere, would add nothing to the headline.
    if outcome and len(experiment.cells) > 1 and not outcome.standings.wins.all(axis=0).any():
        yield "winners", winner_map(summary, outcome.standings, outcome.metric, whole)

    def further() -> Iterator[Picture]:
        for metric in dict.fromkeys(metrics):
            for drawing in drawings(summary, checks, metric, experiment.plot, whole):
                yield drawing.picture()
        for name, exhibit in EXHIBITS.items():
            if asking := [check for check in checks if name in check.claim.exhibits]:
                yield from exhibit(summary, asking)

    yield from numbered(further())


def numbered(every: Iterable[Picture]) -> Iterator[tuple[str, Picture]]:
    return ((str(number), picture) for number, picture in enumerate(every, 1))


def save_figures(
    folder: Path, by_anchor: Mapping[str, Iterable[tuple[str, Picture]]], in_workers: Mapper
) -> dict[str, list[PageFigure]]:
    """Figures are made here, one at a time, and saved wherever a core is idle."""
    figures: dict[str, list[PageFigure]] = {anchor: [] for anchor in by_anchor}

    def jobs() -> Iterator[tuple[Canvas, Path]]:
        for anchor, own in by_anchor.items():
            for ending, picture in own:
                size = [round(_PIXELS_PER_INCH * x) for x in picture.figure.get_size_inches()]
                figures[anchor].append(PageFigure(f"{anchor}-{ending}", picture.caption, size))
                yield picture.figure, folder / f"{anchor}-{ending}"

    # Figures make much garbage, and each search for it would walk every library that is loaded.
    gc.freeze()
    try:
        with house_style():
            lacking = list(in_workers(save_for_report, jobs()))
    finally:
        gc.unfreeze()
    embedded = 0
    for figure, lacks in zip(chain(*figures.values()), lacking, strict=True):
        embedded += len(svg := (folder / f"{figure.file}.svg").read_bytes())
        figure.data = base64.b64encode(svg).decode() if embedded < _MOST_EMBEDDED else None
        figure.lacks_glyphs = lacks
    return figures
