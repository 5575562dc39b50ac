"""The values that users' functions return. `mcengine.plugin` makes them public.

Each checks its arguments once and keeps copies. On their axis of classes, index 0 is class −1. In
the engine it is class +1, and this file is where the two meet.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array
from mcengine.engine.component import Mistake, sealed
from mcengine.engine.covariances import Covariance
from mcengine.engine.gaps.drawn import SettledGaps
from mcengine.engine.populations import base, gaussian, logistic, mixture, sampler
from mcengine.usercode import checks
from mcengine.usercode.matrices import FactorCovariance, covariance_from, matrix_of

_Law = TypeVar("_Law", bound=base.Population)
# Wraps a function of the user's, so that it runs as the function that returned it does.
Enclose = Callable[[Callable[..., Any]], Callable[..., Any]]


class Population:
    """What a model returns."""

    def _for_engine(self, d: int, enclose: Enclose) -> base.Population:
        raise NotImplementedError


class _Normal(Population, Generic[_Law]):
    _law: _Law
    _covariance: Covariance

    @property
    def covariance(self) -> Array:
        """Σ as a (d, d) matrix, in whichever form it was given."""
        return matrix_of(self._covariance)

    def _for_engine(self, d: int, enclose: Enclose) -> base.Population:
        if self._law.d != d:
            raise Mistake(
                f"its {type(self).__name__} must have d = {d} features, not {self._law.d}"
            )
        return self._law


@sealed
class GaussianClasses(_Normal[gaussian.GaussianClasses]):
    """Two Gaussian classes with a common covariance. They are scored like the model `gaussian`.

    Parameters
    ----------
    means : (2, d), the mean of class −1 and then that of class 1.
    covariance : one variance for all features, d variances, a (d, d) matrix or a
        `FactorCovariance`.
    prior : the probability of class 1.

    Examples
    --------
    >>> GaussianClasses([[-1, 0], [1, 0]], covariance=[1, 4]).covariance
    array([[1., 0.],
           [0., 4.]])
    """

    def __init__(
        self, means: ArrayLike, covariance: ArrayLike | FactorCovariance = 1.0, prior: float = 0.5
    ) -> None:
        both = checks.numbers(means, "means")
        if both.ndim != 2 or len(both) != 2 or not both.size:
            raise Mistake(f"means must have the shape (2, d), one row per class, not {both.shape}")
        if not 0 < (prior := checks.number(prior, "prior")) < 1:
            raise Mistake(f"prior must lie strictly between 0 and 1, not at {prior:g}")
        self._covariance = covariance_from(covariance, both.shape[1])
        self._law = gaussian.GaussianClasses(
            both.mean(axis=0), both[1] - both[0], self._covariance, prior
        )

    @property
    def means(self) -> Array:
        return checks.read_only(self._law.means[::-1])

    @property
    def prior(self) -> float:
        return self._law.prior


@sealed
class LogisticRows(_Normal[logistic.LogisticRows]):
    """Gaussian rows with P(Y = 1 | X) = sigmoid(intercept + coefficients·X).

    They are scored like the model `logistic`.

    Parameters
    ----------
    coefficients : (d,).
    covariance : of the rows, in one of the forms that `GaussianClasses` takes.
    mean : of the rows: one number for all features, or d numbers.
    intercept : the log-odds at X = 0.

    Examples
    --------
    >>> LogisticRows([1, -2], intercept=0.5).coefficients
    array([ 1., -2.])
    """

    def __init__(
        self,
        coefficients: ArrayLike,
        covariance: ArrayLike | FactorCovariance = 1.0,
        mean: ArrayLike = 0.0,
        intercept: float = 0.0,
    ) -> None:
        beta = checks.vector(coefficients, "coefficients")
        self._covariance = covariance_from(covariance, len(beta))
        centre = checks.one_per_feature(mean, len(beta), "mean")
        self._law = logistic.LogisticRows(
            beta, self._covariance, centre, checks.number(intercept, "intercept")
        )

    @property
    def coefficients(self) -> Array:
        return checks.read_only(self._law.beta)

    @property
    def mean(self) -> Array:
        return checks.read_only(self._law.mean)

    @property
    def intercept(self) -> float:
        return self._law.intercept


@sealed
class PatternMixture(Population):
    """A row first draws its pattern of gaps, and then comes from that pattern's own population.

    It brings its own gaps, so the grid needs no `eta` and no `mechanism`. A linear rule is scored
    exactly, unless one of the populations is a `Sampler`.

    Parameters
    ----------
    missing : (P, d) booleans: P different patterns, True where an entry is missing.
    probabilities : (P,), the chance of each pattern. They sum to 1.
    populations : P populations, each of all d features.

    Examples
    --------
    >>> near, far = GaussianClasses([[0, 0], [1, 1]]), GaussianClasses([[0, 0], [3, 3]])
    >>> PatternMixture([[False, False], [False, True]], [0.7, 0.3], [near, far]).probabilities
    array([0.7, 0.3])
    """

    def __init__(
        self, missing: ArrayLike, probabilities: ArrayLike, populations: Sequence[Population]
    ) -> None:
        self.populations = tuple(populations) if np.iterable(populations) else ()
        if not self.populations or not all(
            isinstance(each, _Normal | Sampler) for each in self.populations
        ):
            raise Mistake("populations must be a list of GaussianClasses, LogisticRows or Sampler")
        count, d = len(self.populations), np.shape(missing)[-1:]
        seen = checks.seen_entries(missing, (count, *d), "missing", "(populations, d)")
        if len(np.unique(seen, axis=0)) < count:
            raise Mistake("missing holds a pattern twice; give each pattern one population")
        chances = checks.probabilities(probabilities, (count,), "probabilities")
        if abs(chances.sum() - 1) > 1e-6:
            raise Mistake(f"probabilities must sum to 1, not to {chances.sum():.7g}")
        self.missing, self.probabilities = (
            checks.read_only(~seen),
            checks.read_only(chances / chances.sum()),
        )

    def _for_engine(self, d: int, enclose: Enclose) -> base.Population:
        checks.shaped(self.missing, (len(self.populations), d), "missing", "(populations, d)")
        parts = [each._for_engine(d, enclose) for each in self.populations]
        return mixture.PatternMixture(~self.missing, self.probabilities, parts)


@sealed
class Sampler(Population):
    """Any population that a function can draw from. It is scored on a test set.

    Parameters
    ----------
    draw : `draw(rng, rows)` returns complete rows X (rows, d) and labels y (rows,) of −1 and 1.
    posterior : `posterior(X)` returns P(Y = 1) given the observed entries, for X with NaN at the
        gaps. Without it the Bayes risk is unknown, and the excess risk is null.

    Examples
    --------
    >>> def draw(rng, rows):
    ...     y = rng.choice([-1, 1], rows)
    ...     return rng.laplace(size=(rows, 3)) + y[:, None], y
    >>> Sampler(draw).draw(np.random.default_rng(0), 5)[0].shape
    (5, 3)
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]],
        posterior: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        if not callable(draw) or not (posterior is None or callable(posterior)):
            raise Mistake("Sampler takes functions: write Sampler(draw), without calling draw")
        self.draw, self.posterior = draw, posterior

    def _for_engine(self, d: int, enclose: Enclose) -> base.Population:
        def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
            drawn: Any = self.draw(rng, rows)
            if not isinstance(drawn, tuple | list) or len(drawn) != 2:
                raise Mistake("draw must return the pair X, y")
            x = checks.numbers(drawn[0], "the X of draw, which the mechanism gives its gaps,")
            checks.shaped(x, (rows, d), "the X of draw", "(rows, d)")
            return x, checks.positive_labels(drawn[1], rows, "the labels of draw")

        return sampler.Sampler(d, enclose(draw), _checked(self.posterior, enclose))


@sealed
class Gaps:
    """A law of gaps that holds for one repetition, in training and at test time alike.

    Parameters
    ----------
    draw : `draw(rng, X, y)` takes complete rows and their labels. It returns booleans of the shape
        of X, True where an entry is missing.
    posterior : `posterior(X)` returns P(Y = 1) for rows with NaN at the gaps, given the observed
        entries and which entries are missing. With it the Bayes risk and the excess are known.

    Examples
    --------
    >>> Gaps(lambda rng, X, y: X > 1).draw(None, np.array([[0, 2]]), None)
    array([[False,  True]])
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator, Array, Array], ArrayLike],
        posterior: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        if not callable(draw) or not (posterior is None or callable(posterior)):
            raise Mistake("Gaps takes functions: write Gaps(draw), without calling draw")
        self.draw, self.posterior = draw, posterior

    def _for_engine(self, d: int, enclose: Enclose) -> SettledGaps:
        def draw(rng: np.random.Generator, x: Array, positive: Array) -> Array:
            missing = self.draw(rng, x.copy(), np.where(positive, 1, -1))
            return checks.seen_entries(
                missing, x.shape, f"the result of {_at(self.draw)}", "X.shape"
            )

        return SettledGaps(d, enclose(draw), _checked(self.posterior, enclose))


def _at(function: Callable[..., Any]) -> str:
    """Its name and its line."""
    code = getattr(function, "__code__", None)
    return f"{code.co_name} (line {code.co_firstlineno})" if code else "its function"


def _checked(
    posterior: Callable[[Array], ArrayLike] | None, enclose: Enclose
) -> Callable[[Array], Array] | None:
    if posterior is None:
        return None
    what = f"the result of {_at(posterior)}"
    return enclose(lambda x: checks.probabilities(posterior(x), (len(x),), what))


def as_public(law: base.Population) -> Population | None:
    """A built-in model's population, as a user's metric gets it.

    A finite one is withheld, since draws from it would meet the training rows.
    """
    public: GaussianClasses | LogisticRows
    if isinstance(law, base.FinitePopulation):
        return None
    if isinstance(law.original, Population):
        return law.original
    if isinstance(law, gaussian.GaussianClasses):
        public = GaussianClasses.__new__(GaussianClasses)
        public._law, public._covariance = law, law.covariance
    elif isinstance(law, logistic.LogisticRows):
        public = LogisticRows.__new__(LogisticRows)
        public._law, public._covariance = law, law.covariance
    elif isinstance(law, mixture.PatternMixture):
        parts = list(filter(None, map(as_public, law.parts)))
        return PatternMixture(~law.patterns, law.probabilities, parts)
    else:

        def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
            x, positive = law.draw(rng, rows)
            return x, np.where(positive, 1, -1)

        return Sampler(draw)
    return public
