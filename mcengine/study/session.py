"""A session holds a folder's lock and the workers, and computes any cells that it is given."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from mcengine.cluster.backends import open_executor
from mcengine.cluster.executor import Executor
from mcengine.cluster.pool import usable_cores
from mcengine.grid.reading import Grid
from mcengine.messages import plural, warning_lines
from mcengine.store.folder import RECORD, Folder
from mcengine.store.provenance import computing_runs, splices, this_run
from mcengine.study.archive.cell_file import write_cell_file
from mcengine.study.archive.record import Record
from mcengine.study.console import Console
from mcengine.study.launching import Launch, safe_from_hangups
from mcengine.study.strategies.rounds import Round
from mcengine.tasks.backlog import Backlog
from mcengine.usercode.files import library_versions

_HOUR = 3600.0


class Session:
    """A context. The workers start with the first round that has something to compute."""

    def __init__(
        self,
        folder: Folder,
        console: Console,
        address: str | None = None,
        workers: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self._folder, self._console = folder, console
        self._address, self._workers = address, workers
        self._launch = Launch(folder, console, timeout)
        self._executor: Executor | None = None
        self._computed = False
        self._backlog: Backlog | None = None
        self.record = Record(None, [])

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(safe_from_hangups())
            held.enter_context(self._folder.locked())
            held.callback(self._end_workers)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def begin(self, grid: Grid, first: Round) -> None:
        """Records the run, and its study as far as the first round has it."""
        folder, inputs = self._folder, grid.inputs
        libraries = library_versions(frozenset(inputs.codes))
        folder.begin_run(this_run(self._address or "local processes", libraries))
        self.record = _record_of(grid.title, first)
        notices = folder.keep_study(self.record.to_bytes(), grid.text, inputs.used, inputs.sources)
        write_cell_file(folder, self.record.experiments)
        for notice in (*notices, *folder.ready_tables()):
            self._console.notice(notice)

    def compute(self, asked: Round) -> None:
        """Stores those rows of a round that are missing."""
        if (record := _record_of(self.record.title, asked)) != self.record:
            self.record = record
            self._folder.write(RECORD, record.to_bytes())
            if any(each.searched is not None for each in record.experiments):
                write_cell_file(self._folder, record.experiments)
        self._backlog = Backlog(asked.experiments, asked.repetitions, self._folder.tables())
        if self._backlog.rows_missing:
            self._launch.execute(self._backlog, self._executor or self._start(self._backlog))

    def _start(self, backlog: Backlog) -> Executor:
        cores = None if self._address else self._workers or usable_cores()
        if warning := long_run_warning(backlog.work, cores):
            self._console.notice(f"Warning: {warning}")
        self._executor = open_executor(self._address, self._workers, self._console.notice)
        self._computed = True
        self._folder.add_to_run({"computed": True})
        for notice in splices(computing_runs(self._folder.runs())):
            self._console.notice(f"Note: {notice}")
        return self._executor

    def _end_workers(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.close()
            if warnings := [[*key, count] for key, count in self._launch.warnings.items()]:
                self._folder.add_to_run({"warnings": warnings})

    def _write_counterexamples(self) -> None:
        """Beside the folder's copies of the plugins. Those of earlier runs would mislead."""
        grids = {each.file: each.counterexample for each in self.record.answers if each.file}
        for path in self._folder.path.glob("counterexample-*.toml"):
            if path.name not in grids and path.stem.rpartition("-")[2].isdecimal():
                path.unlink()
        for name, text in grids.items():
            self._folder.write(name, text.encode())

    def finish(self) -> None:
        """Frees the workers, and says how the rounds went. The lock is still held."""
        self._end_workers()
        self._write_counterexamples()
        console, launch, last = self._console, self._launch, self._backlog
        launch.conclude()
        if last and not self._computed:
            rows = f"All {last.rows_wanted:,} rows are" if last.rows_wanted > 1 else "The row is"
            console.status(f"{rows} stored already.")
        if last and last.rows_unused:
            console.notice(
                f"Note: the report leaves out {plural(last.rows_unused, 'stored row')} that this "
                "grid does not ask for. Nothing was deleted."
            )
        for line in warning_lines(launch.warnings):
            console.notice(f"Warning: {line}")
        if launch.failed_rows:
            where = self._folder.path / "failures"
            console.notice(f"{plural(launch.failed_rows, 'row')} failed; the causes are in {where}")


def _record_of(title: str | None, asked: Round) -> Record:
    answers = [
        replace(each, file=f"counterexample-{number}.toml") if each.counterexample else each
        for number, each in enumerate(asked.answers, 1)
    ]
    return Record(title, list(asked.experiments), answers, asked.unfinished)


def long_run_warning(core_seconds: float, cores: int | None) -> str | None:
    """`cores` is None on a cluster, whose size is not known before it is joined."""
    hours = core_seconds / _HOUR / (cores or 1)
    if hours < 1:
        return None
    amount = f"{hours:.1f} hours" if hours < 10 else f"{hours:,.0f} hours"
    where = "of one core's work" if cores is None else "on this machine"
    return (
        f"This run will take roughly {amount} {where}. `mcengine plan` gives a measured estimate. "
        "You can stop it at any time, and the same command resumes it."
    )
