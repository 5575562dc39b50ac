"""A folder's rows with what follows from them, each part worked out when it is first needed."""

from contextlib import closing
from functools import cache, cached_property
from importlib import metadata
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from warnings import warn

from mcengine.cluster.pool import Helpers, usable_cores
from mcengine.messages import with_home
from mcengine.reports.analysis.nulls import null_notices
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.summary import Summary, summarise
from mcengine.reports.analysis.verdicts import Check, judge
from mcengine.reports.page import overview, publishing
from mcengine.reports.view.winners import Winners
from mcengine.store.folder import RECORD, Folder, fault_notices, writing_to
from mcengine.store.provenance import computing_runs
from mcengine.store.table import StoredTable
from mcengine.study import exact_means
from mcengine.study.archive.opening import open_record
from mcengine.study.archive.record import Record

if TYPE_CHECKING:
    from mcengine.reports.page.pictures import Mapper

# One process makes the figures, and cannot keep more than these busy with saving them.
_MOST_HELPERS = 4
# In the time that one cell takes to draw: a figure's own cost, and that of starting helpers.
_FIGURE_COST, _HELPERS_COST = 50, 350


@cache
def _software() -> str:
    """A fingerprint of the code that makes a report."""
    package = Path(__file__).parents[1]
    sources = publishing.checksums(package, [*package.rglob("*.py"), *package.rglob("*.html")])
    return publishing.fingerprint(sources, [*map(metadata.version, ("matplotlib", "scipy"))])


class Analysis:
    def __init__(self, folder: Folder, record: Record) -> None:
        self.folder, self.record = folder, record
        # Read now, since a later run may record another study in the folder.
        files = (folder.path / name for name in (RECORD, "grid.toml"))
        self._recorded = publishing.checksums(folder.path, files)
        exact_means.recall(self.page.parent, _software(), record.experiments)

    @classmethod
    def of_folder(cls, path: str | PathLike[str]) -> "Analysis":
        folder = Folder(with_home(path))
        return cls(folder, open_record(folder))

    @cached_property
    def tables(self) -> dict[str, StoredTable]:
        found = self.folder.tables()
        for notice in fault_notices(found):
            warn(notice, stacklevel=4)
        return found

    @cached_property
    def summaries(self) -> list[Summary]:
        return [summarise(experiment, self.tables) for experiment in self.record.experiments]

    @property
    def of_grids(self) -> list[Summary]:
        """The cells that a search chose are judged by its answers alone."""
        return [each for each in self.summaries if each.experiment.searched is None]

    @cached_property
    def checks(self) -> list[Check]:
        return judge(self.of_grids)

    @property
    def null_notices(self) -> list[str]:
        return null_notices(self.summaries)

    @cached_property
    def outcomes(self) -> list[Winners]:
        """Of the experiments that compare methods."""
        return list(filter(None, map(Winners.of, self.of_grids)))

    @cached_property
    def options(self) -> OptionColumns:
        return OptionColumns(self.record.experiments)

    @property
    def page(self) -> Path:
        return self.folder.path / "report" / "index.html"

    @cached_property
    def overview(self) -> dict[str, Any]:
        """What the command line prints: the `rows` of a table, and `lines` of text."""
        return {
            "rows": list(overview.method_rows(self.of_grids)),
            "lines": list(overview.conclusions(self.summaries, self.checks, self.outcomes)),
        }

    def update_report(self, workers: int | None = None) -> None:
        """Builds the report, unless it is whole and would come out the same."""
        if stored := publishing.stamped_note(self.page.parent, self._fingerprint()):
            self.overview = stored
        else:
            self.build_report(workers)

    def build_report(self, workers: int | None = None) -> None:
        workers = min(workers or usable_cores(), usable_cores(), _MOST_HELPERS + 1)
        costs = (
            (1 + len(each.metrics)) * (_FIGURE_COST + len(each.cells))
            for each in self.record.experiments
        )
        if workers == 1 or sum(costs) < _HELPERS_COST:
            return self._build_report(map)
        with closing(Helpers(workers - 1, "mcengine.reports.figures.canvas")) as helpers:
            return self._build_report(helpers.map)

    def _build_report(self, in_workers: "Mapper") -> None:
        from mcengine.reports.page.building import write_report

        path, made_from = self.folder.path, self._fingerprint()
        exact_means.work_out(self.record.experiments, in_workers)
        with writing_to(path):
            (path / ".staging").mkdir(exist_ok=True)
            with TemporaryDirectory(dir=path / ".staging") as staged:
                write_report(
                    Path(staged),
                    self._title,
                    self.summaries,
                    self.checks,
                    self.outcomes,
                    self.record.answers,
                    computing_runs(self.folder.runs()),
                    fault_notices(self.tables),
                    in_workers,
                )
                exact_means.keep(Path(staged), _software(), self.record.experiments)
                publishing.publish(Path(staged), self.page.parent, made_from, self.overview)

    @property
    def _title(self) -> str:
        return self.record.title or self.folder.path.resolve().name

    def _fingerprint(self) -> str:
        """Of all that the report is made from. A part's name holds its checksum."""
        return publishing.fingerprint(
            self._title,
            self._recorded,
            {name: [part.path.name for part in each.parts] for name, each in self.tables.items()},
            fault_notices(self.tables),
            computing_runs(self.folder.runs()),
            _software(),
        )
