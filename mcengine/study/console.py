"""Notices on stderr, and progress: a bar on a terminal, one line in Jupyter, lines in a log."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mcengine.cluster.log import Forgiving
from mcengine.messages import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_BAR_SECONDS = 0.4
_LINE_SECONDS = 15.0


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


class _NotebookLine:
    """One output of the running cell, which each text replaces."""

    def __init__(self) -> None:
        self._handle: Any = None

    @classmethod
    def if_in_a_kernel(cls) -> "_NotebookLine | None":
        ipython = sys.modules.get("IPython")
        return cls() if ipython and hasattr(ipython.get_ipython(), "kernel") else None

    def show(self, text: str) -> None:
        content = {"text/plain": printable(text)}
        if self._handle:
            self._handle.update(content, raw=True)
        else:
            from IPython.display import display

            self._handle = display(content, raw=True, display_id=True)


class Console:
    def __init__(self, progress: bool = True) -> None:
        self._enabled = progress
        self._bar: tuple[Progress, TaskID] | None = None
        self._line = _NotebookLine.if_in_a_kernel()
        self._began = self._shown = 0.0
        self._rows = self._done = 0

    def notice(self, text: str) -> None:
        print(printable(text), file=Forgiving(sys.stderr), flush=True)

    def status(self, text: str) -> None:
        if self._enabled:
            (self._line.show if self._line else self.notice)(text)

    def start(self, rows: int) -> None:
        self._rows, self._done = rows, 0
        self._began = self._shown = time.monotonic()
        if self._enabled and not self._line and sys.stderr.isatty():
            from rich.console import Console as Terminal
            from rich.progress import BarColumn, Progress, TaskProgressColumn

            columns = BarColumn(), TaskProgressColumn(), "{task.description}"
            bar = Progress(
                *columns,
                console=Terminal(file=sys.stderr),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._bar = bar, bar.add_task("starting", total=rows)
            bar.start()

    def advance(self, rows: int) -> None:
        self._done += rows

    def refresh(self, seconds_left: float | None) -> None:
        now = time.monotonic()
        pause = _BAR_SECONDS if self._bar or self._line else _LINE_SECONDS
        if not self._enabled or now - self._shown < pause:
            return
        self._shown = now
        text = f"{self._done:,}/{self._rows:,} rows, {self._done / (now - self._began):,.0f}/s"
        if seconds_left is not None:
            text += f", about {duration(seconds_left)} left"
        if self._bar:
            bar, task = self._bar
            bar.update(task, completed=self._done, description=text, refresh=True)
        else:
            self.status(text)

    def stop(self) -> None:
        if self._bar:
            self._bar[0].stop()
            self._bar = None
