"""The strategy that each experiment of a grid asks for."""

from collections.abc import Iterator

from mcengine.grid.experiment import Experiment
from mcengine.grid.reading import Grid
from mcengine.study.strategies.rounds import Round, Stored, plain_grid, to_precision, together


def rounds_of(grid: Grid, stored: Stored, memory: float = float("inf")) -> Iterator[Round]:
    """`memory` is a worker's budget in bytes, beyond which a search leaves cells out."""

    def strategy(experiment: Experiment) -> Iterator[Round]:
        if question := grid.questions.get(experiment.name):
            from mcengine.study.strategies.searching import search

            return search(question, stored, grid.inputs, memory)
        return (to_precision if experiment.precision else plain_grid)(experiment, stored)

    return together(list(map(strategy, grid.experiments)))
