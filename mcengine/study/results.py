"""A study's results, read from its folder."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mcengine.errors import UsageError
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis import frames
from mcengine.reports.analysis.precision import targets_of
from mcengine.reports.analysis.rows import asked_rows
from mcengine.reports.analysis.standings import contenders
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.page import overview
from mcengine.reports.tables import laws
from mcengine.reports.tables.answers import answer_table
from mcengine.reports.tables.pivot import table_of
from mcengine.reports.tables.table import Table
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.filters import (
    as_list,
    read_formula,
    read_key,
    read_metric,
)
from mcengine.store.schema import SCHEMAS
from mcengine.study.analysis import Analysis
from mcengine.study.choosing import differences, experiments_named, judging, taking_functions, view
from mcengine.tasks.backlog import Backlog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


def load(path: str | PathLike[str]) -> "Study":
    """Opens a results folder as it is now, also during a run. It runs none of the grid's code.

    Parameters
    ----------
    path : the results folder.

    Examples
    --------
    >>> import mcengine
    >>> grid = {"methods": ["lda"], "d": 5, "n": 100, "eta": 0.3, "separation": 3}
    >>> _ = mcengine.run(grid, "results/first", workers=1, report=False, progress=False)
    >>> len(load("results/first").rows())
    100
    """
    return Study(Analysis.of_folder(path))


class Study:
    """The rows that the last grid asks for, and what they show. Made by `run` and `load`.

    Its tables have a typed column for each option in use, such as `model_df` or `method_scale`.
    The examples of its methods are for a study of `lda` and `sparse_lda` at n = 1000 and 10,000.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._record = analysis, analysis.record

    def __repr__(self) -> str:
        return f"<Study {self.path}: {', '.join(self.experiments)}>"

    def _repr_html_(self) -> str:
        analysis = self._analysis
        sheet = overview.short_sheet(analysis.summaries, analysis.outcomes, self._record.answers)
        return Table(sheet)._repr_html_()

    @property
    def path(self) -> Path:
        return self._analysis.folder.path

    @property
    def experiments(self) -> list[str]:
        return list(dict.fromkeys(experiment.name for experiment in self._record.experiments))

    @property
    def complete(self) -> bool:
        """Whether every row that the grid asks for is stored."""
        experiments = self._record.experiments
        targets = [targets_of(e, self._analysis.tables).repetitions for e in experiments]
        missing = Backlog(experiments, targets, self._analysis.tables).rows_missing
        return not (missing or self._record.unfinished)

    def rows(self, experiment: str | None = None) -> "DataFrame":
        """Each row once, by cell, method and repetition; of one experiment, or of all.

        Each of the grid's `metrics` is a further column. A study with both measures gives both
        kinds of rows, with nulls in the other's columns.

        Parameters
        ----------
        experiment : its name; without it, all experiments.

        Examples
        --------
        >>> study.rows().groupby("method").size().tolist()
        [40, 40]
        """
        return self._frame(asked_rows(self._chosen(experiment), self._analysis.tables))

    def summary(self, experiment: str | None = None) -> "DataFrame":
        """The mean, standard error and 95% interval of each cell, method and metric.

        Parameters
        ----------
        experiment : its name; without it, all experiments.

        Examples
        --------
        >>> means = study.summary().query("metric == 'risk'")[["method", "n", "mean", "se"]]
        """
        summaries = self._summaries(experiment)
        pieces = (piece for each in summaries for piece in frames.summary_pieces(each))
        return self._frame(frames.gather(frames.SUMMARY, pieces))

    def claims(self, experiment: str | None = None) -> "DataFrame":
        """The verdict on each claim of the theory, in each cell that it concerns.

        Parameters
        ----------
        experiment : its name; without it, all experiments.

        Examples
        --------
        >>> study.claims().query("claim == 'estimation'").verdict.tolist()
        ['holds', 'holds']
        """
        chosen = self._chosen(experiment)
        checks = [check for check in self._analysis.checks if check.summary.experiment in chosen]
        pieces = (piece for check in checks for piece in frames.claim_pieces(check))
        return self._frame(frames.gather(frames.CLAIMS, pieces))

    def answers(self, experiment: str | None = None) -> "DataFrame":
        """What the grid's `find` has found: a row for each method and setting that was asked about.

        The free keys hold the found cell. `value` lies between `low` and `high` with 95%
        confidence, and `sentence` says what it and the `verdict` mean.

        Parameters
        ----------
        experiment : its name; without it, all experiments.

        Examples
        --------
        >>> study.answers().sentence.tolist()
        []
        """
        names = {each.name for each in self._chosen(experiment)}
        return _frame(answer_table([x for x in self._record.answers if x.experiment in names]))

    @taking_functions
    def compare(
        self, first: str, second: str, experiment: str | None = None, *, metric: str | None = None
    ) -> "DataFrame":
        """`first` minus `second` in each cell, paired by repetition.

        Parameters
        ----------
        first, second : methods, by their names or labels. Your own needs no hash.
        experiment : its name; without it, every experiment that has both methods.
        metric : without it, the difference in risk, where a negative one favours `first`. It is
            taken from `excess_risk` where both have that, which leaves out most of the noise of a
            test set. The column `metric` says which was used.

        Examples
        --------
        >>> study.compare("lda", "sparse_lda").pairs.tolist()
        [20, 20]
        """
        pieces = differences(self._summaries(experiment), first, second, metric)
        return self._frame(frames.gather(frames.DIFFERENCES, pieces))

    @taking_functions
    def ranking(
        self, metric: str | None = None, *, experiment: str | None = None, **filters: Any
    ) -> "DataFrame":
        """The methods of each cell from best to worst, and which cannot be told from the best.

        `best` is true for those. In each cell, the chance that a truly best method lacks it is at
        most 5%. `behind` is the paired distance from the leader, between `low` and `high`.

        Parameters
        ----------
        metric : what to rank by; without it the risk, measured as in `compare`.
        experiment : its name, if the study has several.
        filters : the values to keep, such as `eta=0.3` or `methods=["lda", "sparse_lda"]`.

        Examples
        --------
        >>> best = study.ranking(n=1000).query("best").method
        """
        summary, selection = self._view(experiment, filters)
        metric = judging(summary, metric)
        if len(methods := contenders(summary, metric, selection.methods.tolist())) < 2:
            name = summary.experiment.name
            raise UsageError(f"{name} has no two methods to compare by {metric or 'risk'}.")
        pieces = frames.ranking_pieces(summary, metric, methods, selection.cells)
        return self._frame(frames.gather(frames.RANKING, pieces))

    @taking_functions
    def table(
        self,
        metric: str | None = None,
        rows: str | Sequence[str] = "method",
        columns: str | Sequence[str] = (),
        *,
        experiment: str | None = None,
        **filters: Any,
    ) -> Table:
        """Means with standard errors, for `to_latex()`, `to_markdown()`, `print` or a notebook.

        The best method of each cell is bold, with those that cannot be told from it. Every key
        that varies must be placed or filtered, since nothing is averaged away.

        Parameters
        ----------
        metric : such as "risk"; without it the excess risk, or the risk where that is unknown.
        rows, columns : a key or a list of keys, such as "method", "n" or "model_df".
        experiment : its name, if the study has several.
        filters : the values to keep, such as `eta=0.3` or `methods=["lda", "sparse_lda"]`.

        Examples
        --------
        >>> latex = study.table("excess_risk", rows="method", columns="n").to_latex()
        """
        summary, selection = self._view(experiment, filters, rows, columns)
        down, across = (
            [read_key(summary.experiment, key) for key in as_list(keys) if key]
            for keys in (rows, columns)
        )
        metric = metric and read_metric(summary.experiment, metric)
        return Table(table_of(summary, metric, selection, down, across))

    @taking_functions
    def plot(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        color: str | None = None,
        facet: str | Sequence[str] | None = None,
        yscale: str | None = None,
        curves: str | Sequence[str] | None = None,
        width: str | float | None = None,
        ax: "Axes | Sequence[Axes] | None" = None,
        experiment: str | None = None,
        **filters: Any,
    ) -> "Figure":
        """A Matplotlib figure of means with 95% intervals. `savefig("figure.pdf")` saves it.

        What you leave open follows the grid's `plot`, and then the keys that vary.

        Parameters
        ----------
        x, color : a key, such as "n", "method" or "method_scale". x may be an expression, such
            as "d / n".
        y : a metric, such as "excess_risk".
        facet : one or two keys, with a panel for each value.
        yscale : "linear" or "log".
        curves : which of "bound", "expected", "prediction", "rate" and "limit" to draw. The name
            of a claim draws its bound alone, and [] draws none.
        width : "column" (3.25 inches), "page" (6.5), or a number of inches.
        ax : axes of your own figure to draw into, or a list with one for each panel. That figure
            is returned.
        experiment : its name, if the study has several.
        filters : the values to keep, such as `eta=0.3` or `methods=["lda", "sparse_lda"]`.

        Examples
        --------
        >>> study.plot(x="n", y="excess_risk").savefig("figure.pdf")
        """
        from mcengine.study.figures import line_figure

        summary, selection = self._view(experiment, filters, x, color, facet)
        checks = [check for check in self._analysis.checks if check.summary is summary]
        roles = {"x": x, "color": color, "facet": facet, "yscale": yscale, "curves": curves}
        return line_figure(summary, checks, selection, y, roles, width, ax)

    @taking_functions
    def plot_winners(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        metric: str | None = None,
        width: str | float | None = None,
        experiment: str | None = None,
        **filters: Any,
    ) -> "Figure":
        """A Matplotlib figure that maps `ranking` over two keys: which method wins where.

        Parameters
        ----------
        x, y : keys, such as "n" and "eta". Further keys that vary get a panel for each value.
        metric, experiment, filters : as in `ranking`.
        width : as in `plot`.

        Examples
        --------
        >>> study.plot_winners(x="n").savefig("winners.pdf")
        """
        from mcengine.study.figures import winner_figure

        summary, selection = self._view(experiment, filters)
        return winner_figure(summary, selection, judging(summary, metric), [x, y], width)

    @taking_functions
    def scaling(
        self,
        metric: str | None = None,
        *,
        by: str | Sequence[str],
        experiment: str | None = None,
        **filters: Any,
    ) -> "DataFrame":
        """One power law for each method: mean ≈ `constant` × each term to its `exponent`.

        `low` and `high` give a 95% interval, which counts the scatter of the cells about the law.
        `misfit` is the largest relative distance of a cell's mean from the law. `cells` counts
        those that were used: all whose mean is positive and has no heavy tail.

        Parameters
        ----------
        metric : without it the excess risk, or the risk where that is unknown.
        by : the terms. Each is a key or an expression, such as "n" or "1 - eta".
        experiment : its name, if the study has several.
        filters : the values to keep, such as `eta=0.3` or `methods=["lda", "sparse_lda"]`.

        Examples
        --------
        >>> study.scaling("excess_risk", by=["n"], methods="lda").term.tolist()
        ['n']
        """
        from pandas import DataFrame

        if not (terms := list({x.text: x for x in map(read_formula, as_list(by))}.values())):
            raise UsageError('A power law needs a term, such as by=["n"].')
        summary, selection = self._view(experiment, filters)
        name = metric or summary.metric_for(selection.cells, selection.methods)
        rows = laws.law_rows(summary, read_metric(summary.experiment, name), terms, selection)
        return DataFrame(rows, columns=list(laws.COLUMNS))

    def failures(self) -> "DataFrame":
        """The key and the cause of each row that failed in the last run.

        Examples
        --------
        >>> len(study.failures())
        0
        """
        parts = self._analysis.tables["failures"].parts
        return _frame(frames.gather(SCHEMAS["failures"], (part.read() for part in parts)))

    def report(self) -> Path:
        """Brings the report up to date with the stored rows, and returns the path of its page.

        Examples
        --------
        >>> study.report().name
        'index.html'
        """
        self._analysis.update_report()
        return self._analysis.page

    def _frame(self, table: pa.Table) -> "DataFrame":
        return _frame(self._analysis.options.added(table))

    def _chosen(self, name: str | None) -> list[Experiment]:
        return experiments_named(self._record.experiments, name)

    def _summaries(self, name: str | None) -> list[Summary]:
        chosen = self._chosen(name)
        return [each for each in self._analysis.summaries if each.experiment in chosen]

    def _view(self, name: str | None, *asked: Any) -> tuple[Summary, Selection]:
        return view(self._summaries(name), *asked)


def _frame(table: pa.Table) -> "DataFrame":
    # An Arrow thread that outlives the call could abort a script which ends here.
    frame: DataFrame = table.to_pandas(use_threads=False)
    return frame
