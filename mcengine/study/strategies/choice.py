"""The strategy that each experiment of a grid asks for."""

from collections.abc import Iterator

from mcengine.grid.reading import Grid
from mcengine.study.strategies.rounds import Round, Stored, plain_grid, to_precision, together


def rounds_of(grid: Grid, stored: Stored) -> Iterator[Round]:
    return together(
        [
            (to_precision if each.precision else plain_grid)(each, stored)
            for each in grid.experiments
        ]
    )
