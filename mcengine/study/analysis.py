"""A folder's rows with what follows from them, each part worked out when it is first needed."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from warnings import warn

from mcengine.grid.reading import Grid, stored_grid
from mcengine.messages import with_home
from mcengine.reports.analysis.nulls import null_notices
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.summary import Summary, summarise
from mcengine.reports.analysis.verdicts import Check, judge
from mcengine.reports.view.winners import Winners
from mcengine.store.folder import Folder, fault_notices, writing_to
from mcengine.store.table import StoredTable


class Analysis:
    def __init__(self, folder: Folder, grid: Grid) -> None:
        self.folder, self.grid = folder, grid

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

    def build_report(self) -> None:
        from mcengine.reports.page.building import build_report

        path, runs = self.folder.path, self.folder.runs()
        with writing_to(path):
            notices = fault_notices(self.tables)
            build_report(
                path, self.grid.title, self.summaries, self.checks, self.outcomes, runs, notices
            )
