"""One experiment, resolved: its cells, its methods, and all else that its rows are read by."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.block import Job, choice_jobs
from mcengine.engine.cell import Cell
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.methods.base import Method
from mcengine.engine.metrics.base import Metric, Quantity
from mcengine.engine.metrics.columns import COLUMNS
from mcengine.grid.cells import Cells
from mcengine.grid.entries.presentation import Labels, Plot, telling_settings
from mcengine.grid.products import Product

# An exact mean takes milliseconds, so an experiment that has more of them than this gets none.
MOST_EXACT_MEANS = 5000


@dataclass(frozen=True, eq=False)
class Experiment:
    """Plain values, which a results folder records. Nothing here reads a file or runs code."""

    name: str
    seed: int
    repetitions: int
    measure: str
    cells: Cells
    methods: list[Method]
    metrics: list[Metric]
    # Those about a metric and a method that it has. A user's claim comes with its bounds.
    claims: list[Claim]
    precision: float | None
    max_repetitions: int
    plot: Plot
    given_labels: Labels
    # By the text that stands for a file in the rows.
    file_names: Mapping[str, str]
    # On a real table, each value comes with its share from each fold of the rows.
    by_fold: bool
    # If a search chose the cells: the repetitions that it gave to each.
    searched: Array | None = None
    # Under `precision`: those that its run asked for. A later stopping rule does not change them.
    recorded: Array | None = None
    # The exact means that are worked out already, by the cell's id and the method's stored name.
    exact_means: dict[tuple[int, str], float] = field(default_factory=dict, repr=False)

    @property
    def products(self) -> list[Product]:
        return self.cells.products

    @cached_property
    def has_formula(self) -> Array:
        """By (cell, method): whether a formula gives the mean excess risk."""
        corners = [each.corner() for each in self.products]
        known = [[each.has_expected_excess(cell) for each in self.methods] for cell in corners]
        return np.repeat(np.logical_and(known, self.searched is None), self.cells.sizes, axis=0)

    def _exact_places(self) -> dict[tuple[int, str], tuple[int, int]]:
        few = np.count_nonzero(self.has_formula) <= MOST_EXACT_MEANS
        places = np.argwhere(self.has_formula).tolist() if few else []
        return {(int(self.cells.ids[i]), self.stored_methods[j]): (i, j) for i, j in places}

    def lacking_means(self) -> dict[tuple[int, str], tuple[Method, Cell]]:
        """Those that `expected` would have to work out."""
        return {
            key: (self.methods[method], self.cells[cell])
            for key, (cell, method) in self._exact_places().items()
            if key not in self.exact_means
        }

    @cached_property
    def expected(self) -> Array:
        """The exact mean excess risk by (cell, method), and NaN where it is not known."""
        for key, (method, cell) in self.lacking_means().items():
            self.exact_means[key] = method.expected_excess(cell)
        means = np.full(self.has_formula.shape, np.nan)
        for key, place in self._exact_places().items():
            means[place] = self.exact_means[key]
        return means

    @property
    def cell_repetitions(self) -> Array:
        """What each cell asks for, before `precision` raises it."""
        return np.full(
            len(self.cells), self.repetitions if self.searched is None else self.searched
        )

    @cached_property
    def stored_methods(self) -> list[str]:
        """The stored names of the methods."""
        return [method.stored_name for method in self.methods]

    @cached_property
    def jobs(self) -> list[Job]:
        """Each method's own rows, those of each metric, and on a real table their folds."""
        kinds = [(metric, False) for metric in (None, *self.metrics)]
        if self.by_fold:
            kinds += [
                (metric, True) for metric, _ in kinds if not metric or metric.expects_test_set
            ]
        jobs = [Job(method, *kind) for kind in kinds for method in self.methods]
        return jobs + choice_jobs(self.methods)

    def job_names(self, metric: Metric | None) -> list[str]:
        return [Job(method, metric).stored_name for method in self.methods]

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        """All that its rows measure, by the name that a summary gives it."""
        return {each.title: each for each in (*COLUMNS[self.measure], *self.metrics)}

    @cached_property
    def components(self) -> list[Component]:
        tested = filter(None, (each.tested_mechanism for each in self.products))
        return list(dict.fromkeys([*self.labelled_parts, *tested, *self.methods, *self.metrics]))

    @cached_property
    def shown_settings(self) -> dict[tuple[str, str], set[str]]:
        """By a component's kind and name: those that a reader needs even at their defaults."""
        families: dict[tuple[str, str], list[Component]] = {}
        for each in self.components:
            if (each.kind, each.stored_name) not in self.given_labels:
                families.setdefault((each.kind, each.name), []).append(each)
        return {key: telling_settings(each) for key, each in families.items()}

    @cached_property
    def labelled_parts(self) -> list[Component]:
        """The components whose stored names are columns of its cells."""
        parts = (part for each in self.products for part in (*each.parts, each.test) if part)
        return list(dict.fromkeys(parts))

    def quantities_of(self, claim: Claim) -> list[str]:
        return [key for key, each in self.quantities.items() if claim.metric in (key, each.name)]

    @property
    def most_repetitions(self) -> int:
        return self.max_repetitions if self.precision else self.repetitions
