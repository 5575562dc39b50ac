"""What a strategy is, and the two that take their cells from the grid.

A strategy yields one round at a time, and is resumed when that round's rows are stored or have
failed. It reads only rows that it has asked for, and nothing else that could differ between runs.
So each round is a pure function of the stored rows, and a resumed run takes the same path.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, zip_longest

from mcengine.engine.arrays import Array
from mcengine.grid.answers import Answer
from mcengine.grid.experiment import Experiment
from mcengine.store.table import StoredTable

# Gives the tables as they are now.
Stored = Callable[[], dict[str, StoredTable]]


@dataclass(frozen=True)
class Round:
    """All that a strategy has asked for so far: for each experiment, each cell's repetitions."""

    experiments: Sequence[Experiment]
    repetitions: Sequence[Array]
    answers: Sequence[Answer] = ()
    # Whether further rounds may follow.
    unfinished: bool = False


def plain_grid(experiment: Experiment, stored: Stored) -> Iterator[Round]:
    yield Round([experiment], [experiment.cell_repetitions])


def to_precision(experiment: Experiment, stored: Stored) -> Iterator[Round]:
    """Doubles the repetitions of the cells whose intervals are still too wide."""
    from mcengine.reports.analysis.precision import targets_of

    asked = 0
    for doublings in count():
        repetitions = targets_of(experiment, stored(), doublings).repetitions
        grown, asked = repetitions.sum() > asked, int(repetitions.sum())
        yield Round([replace(experiment, recorded=repetitions)], [repetitions], unfinished=grown)
        if not grown:
            return


def together(strategies: Sequence[Iterator[Round]]) -> Iterator[Round]:
    """Their rounds side by side, so that all of them fill the workers."""
    latest = [Round([], [])] * len(strategies)
    for rounds in zip_longest(*strategies):
        latest = [new or old for new, old in zip(rounds, latest, strict=True)]
        yield Round(
            [experiment for each in latest for experiment in each.experiments],
            [repetitions for each in latest for repetitions in each.repetitions],
            [answer for each in latest for answer in each.answers],
            any(each.unfinished for each in latest),
        )
