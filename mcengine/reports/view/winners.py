"""Who won an experiment, in a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcengine.messages import plural
from mcengine.reports.analysis.standings import Standings, standings
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.oracles import Oracles
from mcengine.reports.view.wording import listed, method_names


def judged_by(summary: Summary, metric: str | None) -> str:
    quantity = summary.experiment.quantities[metric or "risk"]
    return f"the {'highest' if quantity.better == 'higher' else 'lowest'} {quantity.heading}"


@dataclass(frozen=True)
class Winners:
    summary: Summary
    # None stands for the risk, by the excess where that is known.
    metric: str | None
    standings: Standings
    told: Oracles
    # Of the methods that are told nothing, if some of the others are among the best.
    untold: Standings | None

    @classmethod
    def of(cls, summary: Summary) -> "Winners | None":
        """By the metric of the grid's `plot`, if that judges methods, and else by risk."""
        experiment, whole = summary.experiment, Selection.whole(summary.experiment)
        metric = next((m for m in summary.plotted if summary.findings[m].quantity.better), None)
        metric = None if metric in ("risk", "excess_risk") else metric
        found = standings(summary, metric, whole.methods.tolist())
        if not found or not found.best.any():
            return None
        told = Oracles.among(experiment, Selection(whole.cells, np.array(found.methods)))
        plain = np.array([index not in told.by_method for index in found.methods])
        matters = found.best[:, ~plain].any()
        rest = [index for index in found.methods if index not in told.by_method]
        return cls(
            summary, metric, found, told, standings(summary, metric, rest) if matters else None
        )

    @property
    def headline(self) -> str:
        return self._result(self.standings)

    def remarks(self) -> Iterator[str]:
        if self.told.by_method:
            yield self.told.sentence(method_names(self.summary.experiment))
        if self.untold and self.untold.best.any():
            yield f"Among the methods that are told nothing: {self._result(self.untold)}"
        failed = self.summary.failures_of(self.metric or "risk")[:, self.standings.methods] > 0
        if (failed := failed & self.standings.best).any():
            names = method_names(self.summary.experiment)
            who = listed(names[i] for i in np.compress(failed.any(axis=0), self.standings.methods))
            yield (
                f"In {plural(int(failed.any(axis=1).sum()), 'cell')} some repetitions of {who} "
                "failed. Its place among the best speaks only of those that did not."
            )
        undecided = self.standings.best.sum(axis=1) > 1
        if count := int((self.standings.doubtful & undecided).sum()):
            yield f"In {plural(count, 'cell')} a heavy tail leaves the comparison open."

    def _result(self, found: Standings) -> str:
        names = list(map(method_names(self.summary.experiment).__getitem__, found.methods))
        wins, best = found.wins.sum(axis=0), found.best.sum(axis=0)
        cells, goal = int(found.best.any(axis=1).sum()), judged_by(self.summary, self.metric)
        first, *others = [i for i in np.argsort(-wins, kind="stable") if wins[i]] or [None]
        steadiest = [name for name, count in zip(names, best, strict=True) if count == best.max()]
        often = f"{listed(steadiest, 4)} {'is' if len(steadiest) == 1 else 'are'} among the best"
        if cells > 1:
            often += (
                " in every cell"
                if best.max() == cells
                else f" most often ({best.max():,} of {cells:,})"
            )
        if first is None:
            return f"No method clearly has {goal}. {often}."
        if wins[first] == cells:
            return f"{names[first]} has {goal}" + (
                f" in all {cells:,} cells." if cells > 1 else "."
            )
        parts = [f"{names[first]} clearly has {goal} in {wins[first]:,} of {plural(cells, 'cell')}"]
        parts += [f"{names[i]} in {wins[i]:,}" for i in others[:3]]
        if rest := int(wins[others[3:]].sum()):
            parts.append(f"{plural(len(others) - 3, 'other method')} in {rest:,}")
        sentences = [listed(parts)]
        if ties := cells - int(wins.sum()):
            sentences.append("One cell is a tie" if ties == 1 else f"The other {ties:,} are ties")
        if ties > wins[first]:
            sentences.append(often)
        return ". ".join(sentences) + "."
