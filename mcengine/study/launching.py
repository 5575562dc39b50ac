"""Computing and storing a backlog, with its progress on the terminal."""

import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from mcengine.cluster.executor import Executor
from mcengine.cluster.log import lost_log_forgiven
from mcengine.cluster.scheduler import Scheduler
from mcengine.cluster.watch import Overdue, Watch
from mcengine.messages import plural
from mcengine.store.folder import Folder
from mcengine.study.console import Console, duration
from mcengine.tasks.backlog import Backlog
from mcengine.tasks.blocks import Block, Outcome
from mcengine.tasks.forecast import sizes_of
from mcengine.tasks.writer import Writer

_MOST_KINDS_OF_WARNING = 200
_MOST_CELLS = 3
_LOOK_SECONDS = 0.5


class Launch:
    """Computes and stores the backlogs of one run."""

    def __init__(self, folder: Folder, console: Console, timeout: float | None = None) -> None:
        self._folder, self._console, self._timeout = folder, console, timeout
        self.warnings: Counter[tuple[str, str]] = Counter()
        self._failed: set[tuple[str, int, str]] = set()
        self._named: dict[str, float] = {}
        self._reads: set[tuple[str, str, str]] = set()
        self._rounds, self._rows, self._seconds = 0, 0, 0.0
        self.failed_rows = 0
        self.worker_seconds = 0.0
        if {"runtime_resources", "working_dir_files"} <= set(folder.path.parts):
            console.notice(
                f"Note: {folder.path} lies in Ray's temporary copy of the working folder, which "
                "Ray deletes. To keep the results, give --out an absolute path."
            )

    def _untried(self, backlog: Backlog) -> Iterator[Block]:
        """What failed in an earlier round waits for the next run."""
        failed = frozenset(self._failed)
        for block in backlog.blocks():
            if self._timeout and block.user_code:
                block = replace(block, timeout=self._timeout)
            if not failed:
                yield block
            elif kept := block.without(
                [(block.cell.id, block.seed, job.stored_name) in failed for job in block.jobs]
            ):
                yield kept

    def execute(self, backlog: Backlog, executor: Executor) -> None:
        console, began = self._console, time.monotonic()
        stored = f" ({backlog.rows_stored:,} stored already)" if backlog.rows_stored else ""
        rows = plural(backlog.rows_missing, "row")
        self._rounds += 1
        if self._rounds == 1:
            console.status(f"Computing {rows}{stored} on {executor.description}.")
            if any(each.by_fold for each in backlog.experiments):
                console.status("Some of them, in folds/, serve the intervals of a real table.")
        with Writer(self._folder) as writer:

            def deliver(outcome: Outcome, settled: int) -> None:
                self._note_reads(outcome)
                writer.add(outcome)
                console.advance(settled)
                self.worker_seconds += sum(outcome.seconds)
                for failure in outcome.failures:
                    self.failed_rows += len(failure.repetitions)
                    self._failed.add((failure.cell, failure.seed, failure.method))
                for (label, text), count in outcome.warnings.items():
                    # A text that holds a number may never repeat, and must not fill the memory.
                    room = (
                        len(self.warnings) < _MOST_KINDS_OF_WARNING
                        or (label, text) in self.warnings
                    )
                    self.warnings[label, text if room else "further warnings"] += count

            watch = Watch(executor, _rows_by_label(backlog), backlog.work)
            blocks = self._untried(backlog)
            scheduler = Scheduler(
                executor, blocks, backlog.rows_missing, deliver, writer.check, watch
            )

            def look() -> None:
                executor.expect(watch.work_left())
                for overdue in watch.overdue():
                    self._name(overdue)
                console.refresh(watch.seconds_left())

            executor.expect(backlog.work)
            console.start(backlog.rows_missing)
            try:
                with _repeating(look):
                    scheduler.run()
            finally:
                console.stop()
        self._seconds += time.monotonic() - began
        self._rows += backlog.rows_missing

    def conclude(self) -> None:
        rounds = f" {plural(self._rows, 'row')} in {self._rounds} rounds," * (self._rounds > 1)
        if self._rounds:
            self._console.status(f"Computed{rounds} in {duration(self._seconds)}.")

    def _note_reads(self, outcome: Outcome) -> None:
        """Before the rows are stored, so that no row outlives the note of a file behind it."""
        if not outcome.reads <= self._reads:
            self._reads.update(
                outcome.reads, map(tuple, (self._folder.manifest() or {}).get("reads", ()))
            )
            self._folder.update_manifest(reads=sorted(self._reads))

    def _name(self, overdue: Overdue) -> None:
        """The same methods are named again only when a task has taken twice as long."""
        blocks = overdue.task.blocks
        labels = dict.fromkeys(job.stored_name or "separability" for b in blocks for job in b.jobs)
        methods = " or ".join(labels)
        if overdue.seconds < 2 * self._named.get(methods, 0.0):
            return
        self._named[methods] = overdue.seconds
        cells = list(dict.fromkeys(block.cell for block in blocks))
        where = " or ".join(f"{cell.id} ({sizes_of(cell)})" for cell in cells[:_MOST_CELLS])
        if len(cells) > _MOST_CELLS:
            where += f" or {plural(len(cells) - _MOST_CELLS, 'other')}"
        expected = duration(max(overdue.expected, 0.1))
        self._console.notice(
            f"Still waiting for {methods} in cell {where}: it has taken "
            f"{duration(overdue.seconds)}, where about {expected} was expected."
        )


def _rows_by_label(backlog: Backlog) -> Counter[str]:
    rows: Counter[str] = Counter()
    for experiment, missing in zip(backlog.experiments, backlog.missing, strict=True):
        labels = (job.stored_name for job in experiment.jobs)
        rows.update(dict(zip(labels, missing.sum(axis=1).tolist(), strict=True)))
    return rows


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    """From a thread, since with one worker the main thread is the one that computes."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(_LOOK_SECONDS):
            action()

    thread = threading.Thread(target=repeat, name="mcengine-watch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def safe_from_hangups() -> Iterator[None]:
    """SIGTERM and SIGHUP end the run as Ctrl-C does, and a lost log does not end it at all."""
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers.append(signal.SIGTERM)
        # Windows has no SIGHUP, and under nohup it stays ignored.
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            numbers.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        # A closing terminal sends two signals, and the second must not cut the commit short.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        with lost_log_forgiven():
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
