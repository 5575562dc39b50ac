"""Training data for a block of repetitions, drawn only as far as the methods look at it.

With independent entries the class sizes, counts and means are drawn from their own law, at O(d)
whatever n is. Under some correlations they are drawn from the masks alone (class_sums.py). Rows, if
a method asks for them, are then drawn given those statistics. So every method sees the same data
set, and no method's presence changes another's result.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, ratio, row_dot, slices, stacked
from mcengine.engine.binomial import binomials
from mcengine.engine.class_sums import ClassSums, SumsSampler, sampler_of
from mcengine.engine.covariances import Covariance
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.populations.base import FinitePopulation, Sample, concatenate
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.populations.mixture import PatternMixture
from mcengine.engine.problem import Problem, Setting
from mcengine.engine.streams import Purpose


@dataclass(frozen=True)
class Moments:
    """Class sizes (R, 2); counts and means of the observed values (R, 2, d), with 0/0 = 0."""

    sizes: Array
    counts: Array
    means: Array


@dataclass(frozen=True)
class Truth:
    """The true Σ within a class and the true P(Y = 1), for each repetition."""

    covariances: Sequence[Covariance]
    priors: Array


class Training(ABC):
    # It is None where the model has no Σ within a class, and for real data.
    truth: Truth | None = None
    # Whether the origin and the unit of a column are a matter of convention, as in a real table.
    arbitrary_units: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    @abstractmethod
    def rows(self) -> Sequence[Sample]: ...

    @property
    def d(self) -> int:
        return int(self.rows[0].observed.shape[1])

    @property
    def sizes(self) -> Array:
        """Those of `moments`, without the means where that saves work."""
        return np.array([_membership(rows).sum(axis=1) for rows in self.rows])

    def _chunks(self, index: int) -> Iterable[Sample]:
        return [self.rows[index]]

    def method_seed(self, index: int) -> int:
        return 0

    def covariance_on(self, index: int, pattern: Array) -> Covariance:
        """The true Σ within a class, among the rows that have this pattern."""
        if self.truth is None:
            raise ValueError("the method needs the true Σ within a class, and the model has none")
        return self.truth.covariances[index]

    @cached_property
    def moments(self) -> Moments:
        sizes, (counts, sums) = np.zeros((len(self), 2)), np.zeros((2, len(self), 2, self.d))
        for index in range(len(self)):
            for chunk in self._chunks(index):
                member = _membership(chunk)
                sizes[index] += member.sum(axis=1)
                counts[index] += member @ chunk.observed.astype(float)
                sums[index] += member @ chunk.x
        return Moments(sizes, counts, ratio(sums, counts))

    @cached_property
    def squares(self) -> Array:
        """Sums of squared deviations from the class means, (R, 2, d)."""
        squares = np.zeros(self.moments.means.shape)
        for index, means in enumerate(self.moments.means):
            for chunk in self._chunks(index):
                deviations = residuals(chunk, means)
                squares[index] += _membership(chunk) @ np.square(deviations, out=deviations)
        return squares


def residuals(rows: Sample, class_means: Array) -> Array:
    deviations = class_means.take(~rows.positive, axis=0)
    np.subtract(rows.x, deviations, out=deviations)
    deviations *= rows.observed
    return deviations


def _membership(rows: Sample) -> Array:
    return np.array([rows.positive, ~rows.positive], float)


class GivenSamples(Training):
    """Data sets that exist already: real data, or imputed ones."""

    rows: Sequence[Sample] = ()

    def __init__(
        self, rows: Sequence[Sample], truth: Truth | None = None, arbitrary_units: bool = False
    ) -> None:
        self.rows, self.truth, self.arbitrary_units = rows, truth, arbitrary_units


class DrawnRows(Training):
    """Rows drawn one chunk at a time. Moments stream through them and hold none."""

    def __init__(
        self, problem: Problem, repetitions: Sequence[int], settings: Sequence[Setting]
    ) -> None:
        self.problem, self.repetitions, self.settings = problem, repetitions, settings
        populations = [setting.population for setting in settings]
        self.arbitrary_units = isinstance(populations[0], FinitePopulation)
        if covariances := [each.class_covariance for each in populations if each.class_covariance]:
            self.truth = Truth(covariances, np.array([each.prior for each in populations]))

    def generator(self, index: int, purpose: Purpose) -> np.random.Generator:
        return self.problem.generator(self.repetitions[index], purpose)

    def __len__(self) -> int:
        return len(self.repetitions)

    @property
    def d(self) -> int:
        return self.problem.cell.d

    @property
    def sizes(self) -> Array:
        return self.moments.sizes

    def _chunks(self, index: int) -> Iterable[Sample]:
        return self.problem.training_chunks(self.settings[index], self.repetitions[index])

    def _draw_rows(self, index: int) -> Sample:
        return concatenate(list(self._chunks(index)))

    @cached_property
    def rows(self) -> Sequence[Sample]:
        return [self._draw_rows(index) for index in range(len(self))]

    def covariance_on(self, index: int, pattern: Array) -> Covariance:
        population = self.settings[index].population
        part = population.part_of(pattern) if isinstance(population, PatternMixture) else None
        return (part and part.class_covariance) or super().covariance_on(index, pattern)

    def method_seed(self, index: int) -> int:
        return int(self.generator(index, Purpose.METHOD).integers(2**31))


class HeldRows(DrawnRows):
    """These rows in place of the drawn ones. Nothing is worked out beforehand, not even means."""

    def __init__(self, problem: Problem, drawn: DrawnRows, rows: Sequence[Sample]) -> None:
        super().__init__(problem, drawn.repetitions, drawn.settings)
        self.rows = rows

    _chunks, sizes = Training._chunks, Training.sizes


class _SizesFirst(DrawnRows):
    """The class sizes are the first draw of each training stream."""

    def _generators(self, purpose: Purpose) -> list[np.random.Generator]:
        return [self.problem.generator(repetition, purpose) for repetition in self.repetitions]

    def _sizes(self, rng: np.random.Generator, index: int) -> tuple[int, int]:
        n = self.problem.cell.get("n")
        positives = int(rng.binomial(n, self.settings[index].population.prior))
        return positives, n - positives

    @property
    def sizes(self) -> Array:
        rngs = self._generators(Purpose.TRAINING)
        return np.array(list(map(self._sizes, rngs, range(len(self)))), float)


class DrawnStatistics(_SizesFirst):
    """n₁ ~ Bin(n, prior), N_kj ~ Bin(n_k, 1 − η), μ̂_kj ~ N(μ_kj, σ²/N_kj), squares ~ σ²·χ²."""

    @cached_property
    def _law(self) -> tuple[Array, Array, float | Array]:
        """The class means (2, d), the variances (1, d), and η.

        The means and the variances have a first axis of repetitions if the model is random.
        """
        laws = [law for setting in self.settings if (law := setting.independent_entries)]
        means = stacked([classes.means for classes, _ in laws])
        variances = stacked([classes.covariance.variances for classes, _ in laws])[..., None, :]
        return means, variances, laws[0][1]

    @cached_property
    def moments(self) -> Moments:
        cell, (true_means, variances, eta) = self.problem.cell, self._law
        rngs = self._generators(Purpose.TRAINING)
        sizes = np.array(list(map(self._sizes, rngs, range(len(self)))))
        counts = binomials(rngs, sizes, 1 - eta, cell.d).astype(float)
        means = np.empty(counts.shape)
        for rows in slices(len(rngs), 2 * cell.d):
            for rng, out in zip(rngs[rows], means[rows], strict=True):
                rng.standard_normal(out=out)
            spread = _of(variances, rows) / np.maximum(counts[rows], 1)
            means[rows] *= np.sqrt(spread, out=spread)
            means[rows] += _of(true_means, rows)
        if counts.min() == 0:
            means *= counts > 0
        return Moments(sizes.astype(float), counts, means)

    @cached_property
    def squares(self) -> Array:
        freedom = np.maximum(self.moments.counts - 1, 0)
        draws = [
            rng.standard_gamma(degrees / 2)
            for rng, degrees in zip(self._generators(Purpose.SPREADS), freedom, strict=True)
        ]
        squares: Array = 2 * self._law[1] * np.stack(draws)
        return squares

    def _draw_rows(self, index: int) -> Sample:
        cell, moments = self.problem.cell, self.moments
        rng = self.generator(index, Purpose.ROWS)
        n = cell.get("n")
        positive = rng.permutation(np.arange(n) < moments.sizes[index, 0])
        x, observed = np.empty((n, cell.d)), np.empty((n, cell.d), bool)
        for k, members in enumerate((positive, ~positive)):
            counts = moments.counts[index, k]
            seen = rng.permuted(np.arange(members.sum()) < counts[:, None], axis=1)
            # Given its mean and its sum of squares, a normal sample is uniform on a sphere.
            values = rng.standard_normal(seen.shape)
            values -= ratio(row_dot(values, seen), counts)[:, None]
            values *= seen
            values *= np.sqrt(ratio(self.squares[index, k], row_dot(values, values)))[:, None]
            values += moments.means[index, k][:, None]
            values *= seen
            x[members], observed[members] = values.T, seen.T
        return Sample(x, observed, positive)


def _of(values: Array, repetitions: slice) -> Array:
    return values[repetitions] if values.ndim == 3 else values


class DrawnSums(_SizesFirst):
    """Correlated Gaussian classes under mcar. Counts and means cost a few operations on bits."""

    def _classes(self, index: int) -> list[tuple[Array, ClassSums]]:
        """The true mean and the sums of each class."""
        setting = self.settings[index]
        classes, rng = setting.population, self.generator(index, Purpose.TRAINING)
        sampler = _sampler(self.problem, setting)
        assert sampler and isinstance(classes, GaussianClasses)
        sums = map(sampler, rng.spawn(2), self._sizes(rng, index))
        return list(zip(classes.means, sums, strict=True))

    @cached_property
    def moments(self) -> Moments:
        shape = len(self), 2, self.problem.cell.d
        sizes, counts, means = np.empty(shape[:2]), np.empty(shape), np.empty(shape)
        for index in range(len(self)):
            for k, (mean, each) in enumerate(self._classes(index)):
                seen, sums = each.totals
                sizes[index, k], counts[index, k] = each.size, seen
                means[index, k] = ratio(sums + seen * mean, seen)
        return Moments(sizes, counts, means)

    def _chunks(self, index: int) -> Iterable[Sample]:
        for k, (mean, each) in enumerate(self._classes(index)):
            for x, observed in each.rows(mean, hold=False):
                yield Sample(x, observed, np.full(len(x), k == 0))

    def _draw_rows(self, index: int) -> Sample:
        classes, cell = self._classes(index), self.problem.cell
        n, start = cell.get("n"), 0
        order = self.generator(index, Purpose.ROWS).permutation(n)
        rows = Sample(np.empty((n, cell.d)), np.empty((n, cell.d), bool), np.empty(n, bool))
        for k, (mean, each) in enumerate(classes):
            for x, observed in each.rows(mean, hold=True):
                places = order[start : start + len(x)]
                rows.x[places], rows.observed[places], rows.positive[places] = x, observed, k == 0
                start += len(x)
        return rows


def _sampler(problem: Problem, setting: Setting) -> SumsSampler | None:
    classes, gaps = setting.population, setting.gaps
    if isinstance(classes, GaussianClasses) and isinstance(gaps, IndependentGaps):
        return sampler_of(problem.cell, classes.covariance, gaps.eta)
    return None


def share_a_kernel(settings: Sequence[Setting]) -> bool:
    """A random model may offer more in one repetition than in another."""
    kinds = {
        (type(each.population), type(each.population.class_covariance), type(each.gaps))
        for each in set(settings)
    }
    return len(kinds) == 1


def draw_training(
    problem: Problem, repetitions: Sequence[int], settings: Sequence[Setting] = ()
) -> DrawnRows:
    settings = settings or [problem.setting(repetition) for repetition in repetitions]
    if settings[0].independent_entries:
        return DrawnStatistics(problem, repetitions, settings)
    kind = DrawnSums if _sampler(problem, settings[0]) else DrawnRows
    return kind(problem, repetitions, settings)
