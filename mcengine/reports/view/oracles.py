"""Saying so where some methods are handed true values that their rivals must estimate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcengine.grid.experiment import Experiment
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.wording import listed

MARK = "*"


@dataclass(frozen=True)
class Oracles:
    """What methods are told, by their positions. It is empty if all of them are told the same."""

    by_method: dict[int, tuple[str, ...]]
    under_every_model: bool = True

    @classmethod
    def among(cls, experiment: Experiment, selection: Selection) -> "Oracles":
        cells, methods = experiment.cells, experiment.methods
        # The first chosen cell of each product stands for the rest.
        places = np.searchsorted(selection.cells, np.cumsum([0, *cells.sizes[:-1]]))
        firsts = selection.cells[np.unique(places[places < len(selection.cells)])]
        examples = [cells[index] for index in firsts]
        found = {
            index: tuple(map(methods[index].oracle_inputs, examples))
            for index in selection.methods.tolist()
            if not methods[index].optimal
        }
        if len(set(found.values())) < 2:
            return cls({})
        by_method = {index: max(each, key=len) for index, each in found.items() if any(each)}
        return cls(by_method, all(all(found[index]) for index in by_method))

    def marked(self, names: Sequence[str]) -> set[str]:
        return {names[index] for index in self.by_method}

    def sentence(self, names: Sequence[str]) -> str:
        """`names` are those of all the experiment's methods."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for index, values in self.by_method.items():
            groups.setdefault(values, []).append(names[index])
        clauses = [
            f"{listed(each, most=4)} {'is' if len(set(each)) == 1 else 'are'} told the true "
            + listed(values)
            for values, each in groups.items()
        ]
        where = "" if self.under_every_model else " under some of the models"
        return f"{'; '.join(clauses)}{where}. That is an advantage." if clauses else ""
