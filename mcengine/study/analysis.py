"""A folder's rows with what follows from them, each part worked out when it is first needed."""

from functools import cached_property, partial
from importlib import metadata
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import warn

from mcengine.cluster.pool import map_in_workers, usable_cores
from mcengine.grid.reading import Grid, stored_grid
from mcengine.messages import with_home
from mcengine.reports.analysis.nulls import null_notices
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.summary import Summary, summarise
from mcengine.reports.analysis.verdicts import Check, judge
from mcengine.reports.page import overview, publishing
from mcengine.reports.view.winners import Winners
from mcengine.store.folder import Folder, fault_notices, writing_to
from mcengine.store.provenance import computing_runs
from mcengine.store.table import StoredTable

# One process makes the figures, and cannot keep more than these busy with saving them.
_MOST_WORKERS = 4


class Analysis:
    def __init__(self, folder: Folder, grid: Grid) -> None:
        self.folder, self.grid = folder, grid
        # Read now, since a later run may record another study in the folder.
        files = (folder.path / name for name in ("study.json", "grid.toml"))
        self._record = publishing.checksums(folder.path, files)

    @classmethod
    def of_folder(cls, path: str | PathLike[str]) -> "Analysis":
        folder = Folder(with_home(path))
        return cls(folder, stored_grid(folder))

    @cached_property
    def tables(self) -> dict[str, StoredTable]:
        found = self.folder.tables()
        for notice in fault_notices(found):
            warn(notice, stacklevel=4)
        return found

    @cached_property
    def summaries(self) -> list[Summary]:
        return [summarise(experiment, self.tables) for experiment in self.grid.experiments]

    @cached_property
    def checks(self) -> list[Check]:
        return judge(self.summaries)

    @property
    def null_notices(self) -> list[str]:
        return null_notices(self.summaries)

    @cached_property
    def outcomes(self) -> list[Winners]:
        """Of the experiments that compare methods."""
        return list(filter(None, map(Winners.of, self.summaries)))

    @cached_property
    def options(self) -> OptionColumns:
        return OptionColumns(self.grid.experiments)

    @property
    def page(self) -> Path:
        return self.folder.path / "report" / "index.html"

    @cached_property
    def overview(self) -> dict[str, Any]:
        """What the command line prints: the `rows` of a table, and `lines` of text."""
        return {
            "rows": list(overview.method_rows(self.summaries)),
            "lines": list(overview.conclusions(self.summaries, self.checks, self.outcomes)),
        }

    def update_report(self, workers: int | None = None) -> None:
        """Builds the report, unless it is whole and would come out the same."""
        if stored := publishing.stamped_note(self.page.parent, self._fingerprint()):
            self.overview = stored
        else:
            self.build_report(workers)

    def build_report(self, workers: int | None = None) -> None:
        from mcengine.reports.page.building import write_report

        path, made_from = self.folder.path, self._fingerprint()
        workers = min(workers or _MOST_WORKERS, usable_cores(), _MOST_WORKERS)
        with writing_to(path):
            (path / ".staging").mkdir(exist_ok=True)
            with TemporaryDirectory(dir=path / ".staging") as staged:
                write_report(
                    Path(staged),
                    self._title,
                    self.summaries,
                    self.checks,
                    self.outcomes,
                    computing_runs(self.folder.runs()),
                    fault_notices(self.tables),
                    map if workers == 1 else partial(map_in_workers, workers=workers),
                )
                publishing.publish(Path(staged), self.page.parent, made_from, self.overview)

    @property
    def _title(self) -> str:
        return self.grid.title or self.folder.path.resolve().name

    def _fingerprint(self) -> str:
        """Of all that the report is made from. A part's name holds its checksum."""
        path, package = self.folder.path, Path(__file__).parents[1]
        return publishing.fingerprint(
            self._title,
            self._record,
            {name: [part.path.name for part in each.parts] for name, each in self.tables.items()},
            fault_notices(self.tables),
            computing_runs(self.folder.runs()),
            publishing.checksums(path, path.glob("inputs/**/*")),
            publishing.checksums(package, [*package.rglob("*.py"), *package.rglob("*.html")]),
            [metadata.version(name) for name in ("matplotlib", "numpy", "scipy")],
        )
