"""A cell made ready for computing: its populations, its laws of masks and its random streams."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.cell import Cell
from mcengine.engine.component import Mistake
from mcengine.engine.covariances import Diagonal
from mcengine.engine.gaps.base import BlindGaps, Gaps
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.gaps.per_feature import PerFeatureGaps
from mcengine.engine.mechanisms.base import gaps_of
from mcengine.engine.populations.base import FinitePopulation, Population, Sample
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.streams import Purpose, Streams

_T = TypeVar("_T")
# Rows are drawn in chunks of this many entries. It orders the draws, so it may not change.
_CHUNK_ENTRIES = 1 << 15


@dataclass(eq=False)
class Setting:
    """What the rows of a repetition are drawn from. A model that is not random has just one."""

    population: Population
    gaps: Gaps
    _kept: dict[Any, Any] = field(default_factory=dict)

    def shared(self, work_out: Callable[["Setting"], _T]) -> _T:
        """What all rules of the setting have in common, such as the Bayes risk, computed once."""
        if work_out not in self._kept:
            self._kept[work_out] = work_out(self)
        value: _T = self._kept[work_out]
        return value

    @cached_property
    def knows_posterior(self) -> bool:
        return self.population.knows_posterior(self.gaps)

    @cached_property
    def independent_entries(self) -> tuple[GaussianClasses, float | Array] | None:
        """The classes and the gap rates, if entries and gaps are independent. Then work is O(d)."""
        classes, gaps = self.population, self.gaps
        if not (isinstance(classes, GaussianClasses) and isinstance(classes.covariance, Diagonal)):
            return None
        if isinstance(gaps, PerFeatureGaps):
            return classes, gaps.rates
        return (classes, gaps.eta) if isinstance(gaps, IndependentGaps) else None

    def log_odds(self, rows: Sample) -> Any:
        return self.population.log_odds(rows.x, rows.observed, self.gaps)

    def chunks(self, rng: np.random.Generator, rows: int, whole: bool = False) -> Iterator[Sample]:
        """`whole` asks that rows which depend on each other are drawn as one data set."""
        population, gaps = self.population, self.gaps
        step = max(_CHUNK_ENTRIES // population.d, population.batch_rows, gaps.fewest_rows)
        if gaps.fewest_rows == 1:
            sizes = (part.stop - part.start for part in slices(rows, 1, step))
            yield from population.samples(rng, sizes, gaps)
        elif whole:
            yield population.sample(rng, rows, gaps)
        elif rows < gaps.fewest_rows:
            batch = population.sample(rng, gaps.fewest_rows, gaps)
            yield batch.take(rng.permutation(gaps.fewest_rows)[:rows])
        else:
            count = max(1, rows // step)
            for index in range(count):
                yield population.sample(rng, (rows + index) // count, gaps)

    def chunks_at(
        self, positions: Array, rng: np.random.Generator, whole: bool = False
    ) -> Iterator[Sample]:
        """Of a finite population. A small batch is not filled up, since no other row may enter."""
        population, gaps = self.population, self.gaps
        assert isinstance(population, FinitePopulation)
        step = max(_CHUNK_ENTRIES // population.d, gaps.fewest_rows)
        count = 1 if whole and gaps.fewest_rows > 1 else max(1, len(positions) // step)
        for part in np.array_split(positions, count):
            yield population.rows_at(part, rng, gaps)


class Problem:
    def __init__(self, cell: Cell, seed: int) -> None:
        self.cell = cell
        self.generator = Streams(seed, cell).generator
        self._last: Setting | None = None

    def population(self, repetition: int) -> Population:
        cell = self.cell
        return cell.model.population(cell, lambda: self.generator(repetition, Purpose.MODEL))

    def _split(self, population: FinitePopulation, repetition: int) -> tuple[Array, Array]:
        """The positions of the training rows and of the test rows, which never overlap."""
        n, n_test = self.cell.get("n"), self.cell.get("n_test")
        order = self.generator(repetition, Purpose.MODEL).permutation(population.size)
        return order[:n], order[n : n + n_test]

    def training_chunks(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        rng = self.generator(repetition, Purpose.TRAINING)
        if isinstance(setting.population, FinitePopulation):
            return setting.chunks_at(self._split(setting.population, repetition)[0], rng, True)
        return setting.chunks(rng, self.cell.get("n"), whole=True)

    def test_chunks(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        rng = self.generator(repetition, Purpose.TEST)
        if isinstance(setting.population, FinitePopulation):
            return setting.chunks_at(self._split(setting.population, repetition)[1], rng)
        return setting.chunks(rng, self.cell.get("n_test"))

    def setting(self, repetition: int) -> Setting:
        cell, last = self.cell, self._last
        if last and not cell.model.random:
            return last
        population = self.population(repetition)
        if cell.model.user_code and population.own_gaps != (cell.mechanism is None):
            raise Mistake(
                f"model {cell.model.name} must return a PatternMixture in all cells or in none"
            )
        # A blind law knows nothing of the population, so it serves every repetition.
        blind = last and isinstance(last.gaps, BlindGaps)
        self._last = Setting(population, last.gaps if last and blind else gaps_of(cell, population))
        return self._last

    def at_test_time(self, setting: Setting) -> Setting:
        """The same population, under the gaps of the test rows."""
        return setting.shared(self._shifted) if self.cell.test else setting

    def _shifted(self, setting: Setting) -> Setting:
        return Setting(setting.population, gaps_of(self.cell.tested, setting.population))
