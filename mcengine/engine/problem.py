"""A cell made ready for computing: its populations, its laws of masks and its random streams."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from scipy.special import logit

from mcengine.engine.arrays import Array, slices, with_nan
from mcengine.engine.cell import DEFAULTS, Cell
from mcengine.engine.component import Mistake
from mcengine.engine.covariances import Diagonal
from mcengine.engine.gaps.base import BlindGaps, Gaps, KnownGaps
from mcengine.engine.gaps.drawn import FEWEST_ROWS, ListedMasks, RandomGaps
from mcengine.engine.gaps.independent import IndependentGaps, PerFeatureGaps
from mcengine.engine.mechanisms.base import gaps_of
from mcengine.engine.populations.base import FinitePopulation, Population, Sample
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.streams import Purpose, Streams

_T = TypeVar("_T")
# A real table's rows fall into this many folds, whose differences show the table's own error.
FOLDS = 20
# Rows are drawn in chunks of this many entries. It orders the draws, so it may not change.
_CHUNK_ENTRIES = 1 << 15
# These size the one call in which a user's function masks a repetition, so they order draws too.
_SPARE_ENTRIES = 1 << 22
_LARGEST_POOL = 1 << 16
_EVENTS_IN_POOL = 100


@dataclass(eq=False)
class Setting:
    """What the rows of a repetition are drawn from. A model that is not random has just one."""

    population: Population
    gaps: Gaps
    # The grid asks for the best evaluator whatever it costs.
    any_cost: bool = False
    # Work that is done once for the setting pays, mostly since many repetitions share it.
    worth_preparing: bool = True
    # The same population under other gaps at test time.
    tested: "Setting | None" = None
    _kept: dict[Any, Any] = field(default_factory=dict, init=False)

    def shared(self, work_out: Callable[["Setting"], _T]) -> _T:
        """What all rules of the setting have in common, such as the Bayes risk, computed once."""
        if work_out not in self._kept:
            self._kept[work_out] = work_out(self)
        value: _T = self._kept[work_out]
        return value

    @cached_property
    def knows_posterior(self) -> bool:
        given = self.gaps.posterior is not None and not isinstance(
            self.population, FinitePopulation
        )
        return given or self.population.knows_posterior(self.gaps)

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
        if self.gaps.posterior is not None:
            return logit(self.gaps.posterior(with_nan(rows.x, rows.observed)))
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


def pool_size(setting: Setting) -> int:
    """How many masks stand for a blind function's law: enough to meet those that carry the risk."""
    gaps = setting.gaps
    assert isinstance(gaps, BlindGaps)
    pilot = gaps.masks(np.random.Generator(np.random.SFC64(0)), FEWEST_ROWS)
    # Masks that double the risk must be about as common as the errors on complete rows.
    gapped = float((~pilot).any(axis=1).mean())
    return int(masks_in_pool(gaps.d, min(gapped, setting.population.complete_risk or 0.0)))


def masks_in_pool(d: Array | int, rarest: Array | float) -> Array:
    """Enough to meet a kind of mask that has this chance, as far as memory allows."""
    wanted = _EVENTS_IN_POOL / np.maximum(rarest, _EVENTS_IN_POOL / _LARGEST_POOL)
    return spare_rows(d, np.maximum(wanted, 2 * FEWEST_ROWS))


def spare_rows(d: Array | int, wanted: Array | int = DEFAULTS["n_test"]) -> Array:
    """How many rows beside the training set one call of a function is asked to mask."""
    return np.minimum(np.maximum(_SPARE_ENTRIES // d, FEWEST_ROWS), wanted)


class Problem:
    def __init__(self, cell: Cell, seed: int) -> None:
        self.cell = cell
        self.generator = Streams(seed, cell).generator
        self._last: Setting | None = None

    def population(self, repetition: int) -> Population:
        cell = self.cell
        return cell.model.population(cell, lambda: self.generator(repetition, Purpose.MODEL))

    def setting(self, repetition: int) -> Setting:
        if self._last is None or self.cell.model.random:
            self._last = self._new_setting(repetition)
        setting = self._with_one_law(self._last, repetition)
        if setting.tested and isinstance(setting.tested.gaps, RandomGaps):
            return replace(setting, tested=self._with_one_law(setting.tested, repetition))
        return setting

    def _new_setting(self, repetition: int) -> Setting:
        cell, last, population = self.cell, self._last, self.population(repetition)
        if cell.model.user_code and population.own_gaps != (cell.mechanism is None):
            raise Mistake(
                f"model {cell.model.name} must return a PatternMixture in all cells or in none"
            )
        # A known blind law takes nothing from the population, so it serves every repetition.
        gaps = last.gaps if last and isinstance(last.gaps, KnownGaps) else gaps_of(cell, population)
        any_cost = cell.scoring == "integrate"
        setting = Setting(population, gaps, any_cost, any_cost or not cell.model.random)
        if cell.test:
            setting.tested = replace(setting, gaps=gaps_of(cell.tested, population))
        return setting

    def _with_one_law(self, setting: Setting, repetition: int) -> Setting:
        if not isinstance(gaps := setting.gaps, RandomGaps):
            return setting
        return replace(setting, gaps=gaps.build(self.generator(repetition, Purpose.GAPS)))

    def at_test_time(self, setting: Setting) -> Setting:
        """The same population, under the gaps of the test rows."""
        return setting.tested or setting

    def training_chunks(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        n, rng = self.cell.get("n"), self.generator(repetition, Purpose.TRAINING)
        if isinstance(setting.population, FinitePopulation):
            return self._finite_chunks(setting, repetition, rng, training=True)
        if setting.gaps.one_call and isinstance(setting.gaps, BlindGaps):
            masks = self._masks_of_one_call(setting, repetition)[:n]
            setting = replace(setting, gaps=ListedMasks(masks, fewest_rows=n))
        elif setting.gaps.one_call:
            return islice(self._rows_of_one_call(setting, repetition), 1)
        return setting.chunks(rng, n, whole=True)

    def test_chunks(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        rng = self.generator(repetition, Purpose.TEST)
        if isinstance(setting.population, FinitePopulation):
            return self._finite_chunks(setting, repetition, rng, training=False)
        if setting.gaps.one_call and isinstance(setting.gaps, BlindGaps):
            setting = replace(setting, gaps=self.mask_pool(setting, repetition))
        elif setting.gaps.one_call:
            return islice(self._rows_of_one_call(setting, repetition), 1, None)
        return setting.chunks(rng, self.cell.get("n_test"))

    def mask_pool(self, setting: Setting, repetition: int) -> ListedMasks:
        """Many masks of a blind function, from the call that also masks the training rows."""
        return ListedMasks(self._masks_of_one_call(setting, repetition)[self.cell.n or 0 :])

    def _masks_of_one_call(self, setting: Setting, repetition: int) -> Array:
        gaps, rng = setting.gaps, self.generator(repetition, Purpose.ONE_CALL)
        assert isinstance(gaps, BlindGaps)
        # Under other gaps at test time, two calls of one size and seed draw the same parameters.
        if self.cell.test and type((trained := self.setting(repetition)).gaps) is type(gaps):
            setting = trained
        rows = (self.cell.n or 0) + setting.shared(pool_size)
        # A mask's law may depend on its place in the call, so the order is random.
        order = rng.permutation(rows)
        return gaps.masks(rng, rows).take(order, axis=0)

    def _rows_of_one_call(self, setting: Setting, repetition: int) -> Iterator[Sample]:
        """The training set, and then the test rows.

        The size of the call leaves `n_test` out, so that it moves no training set. Where it is too
        small, the call is made again from the same seed, with new rows in the test rows' places.
        """
        population, rng = setting.population, self.generator(repetition, Purpose.ONE_CALL)
        n, spare = self.cell.n or 0, int(spare_rows(population.d))
        training, test = np.split(rng.permutation(n + spare), [n])
        seed, (x, positive) = rng.integers(2**63), population.draw(rng, n + spare)
        for batch in slices(self.cell.get("n_test"), 1, spare):
            if batch.start:
                x[test], positive[test] = population.draw(rng, spare)
            observed = setting.gaps.observe(np.random.Generator(np.random.SFC64(seed)), x, positive)
            wanted = test[: batch.stop - batch.start]
            for rows in (wanted,) if batch.start else (training, wanted):
                yield Sample(x[rows] * observed[rows], observed[rows], positive[rows])

    def _order(self, population: FinitePopulation, repetition: int) -> Array:
        return self.generator(repetition, Purpose.MODEL).permutation(population.size)

    def test_folds(self, setting: Setting, repetition: int) -> Array | None:
        """The fold of each test row of a real table. A row keeps its fold in all repetitions."""
        if not isinstance(population := setting.population, FinitePopulation):
            return None
        tested = self._order(population, repetition)[self.cell.get("n") :][
            : self.cell.get("n_test")
        ]
        return self._order(population, 0)[tested] % FOLDS

    def _finite_chunks(
        self, setting: Setting, repetition: int, rng: np.random.Generator, training: bool
    ) -> Iterator[Sample]:
        """The training rows and the test rows never overlap, and no other row enters."""
        population, gaps = setting.population, setting.gaps
        assert isinstance(population, FinitePopulation)
        n, n_test = self.cell.get("n"), self.cell.get("n_test")
        order = self._order(population, repetition)[: n + n_test]
        part = slice(n) if training else slice(n, None)
        if gaps.one_call:
            rng = self.generator(repetition, Purpose.ONE_CALL)
            places = rng.permutation(len(order))
            yield population.rows_at(order[places.argsort()], rng, gaps).take(places[part])
            return
        step = max(_CHUNK_ENTRIES // population.d, gaps.fewest_rows)
        count = 1 if training and gaps.fewest_rows > 1 else max(1, len(order[part]) // step)
        for positions in np.array_split(order[part], count):
            yield population.rows_at(positions, rng, gaps)
