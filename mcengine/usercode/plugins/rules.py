"""The linear rules that users' methods return. `mcengine.plugin` makes them public."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine import rules
from mcengine.engine.arrays import Array
from mcengine.engine.component import sealed
from mcengine.engine.covariances import Covariance, Diagonal
from mcengine.usercode import checks
from mcengine.usercode.matrices import FactorCovariance, covariance_from, matrix_of


@sealed
@dataclass(frozen=True, eq=False, init=False)
class LinearRule:
    """The sign of bias + Σ weights·(x − centre), summed over the observed entries of a row.

    It is scored exactly wherever `lda` would be.

    Parameters
    ----------
    weights : (d,). A positive weight makes large values speak for class 1.
    centre : one number for all features, or d numbers. A gap counts like a value at the centre.
    bias : the score of a row that is all gaps.

    Examples
    --------
    >>> LinearRule([2, 1], centre=1).decision_function([[3, np.nan]])
    array([4.])
    """

    weights: Array
    centre: Array
    bias: float

    def __init__(self, weights: ArrayLike, centre: ArrayLike = 0.0, bias: float = 0.0) -> None:
        weights = checks.read_only(checks.vector(weights, "weights"))
        centre = checks.read_only(checks.one_per_feature(centre, len(weights), "centre"))
        vars(self).update(weights=weights, centre=centre, bias=checks.number(bias, "bias"))

    def decision_function(self, X: ArrayLike) -> Array:
        """The score of each row of X (rows, d), which has NaN at the gaps."""
        shifted = np.asarray(X, float) - self.centre
        scores: Array = np.where(np.isnan(shifted), 0.0, shifted) @ self.weights + self.bias
        return scores

    def _for_engine(self, d: int, truth: Covariance | None) -> rules.Rule:
        weights = checks.shaped(self.weights, (d,), "the weights of its LinearRule", "(d,)")
        return rules.FixedWeights(
            weights, self.centre, self.bias, gives_probability=False, original=self
        )


@sealed
class Discriminant:
    """Linear discriminant analysis, pattern by pattern.

    The score of a row is bias + differenceᵀ·Σ⁻¹·(x − centre), where all three are cut down to the
    observed entries. It is read as the log-odds of class 1, and scored as `lda` is.

    Parameters
    ----------
    difference : (d,), the mean of class 1 minus that of class −1.
    centre : one number for all features, or d numbers: the point halfway between those means.
    covariance : Σ: one variance, d variances, a (d, d) matrix or a `FactorCovariance`.
    bias : the log-odds of class 1 for a row that is all gaps.

    Examples
    --------
    >>> rule = Discriminant([2, 0], 0, [[1, 0.5], [0.5, 1]])
    >>> rule.decision_function([[1, np.nan], [1, 0.5]]).round(6)
    array([2., 2.])
    """

    def __init__(
        self,
        difference: ArrayLike,
        centre: ArrayLike,
        covariance: ArrayLike | FactorCovariance,
        bias: float = 0.0,
    ) -> None:
        self._difference = checks.vector(difference, "difference")
        self._centre = checks.one_per_feature(centre, len(self._difference), "centre")
        self._bias = checks.number(bias, "bias")
        # It is checked when it is needed, since the model's own Σ needs no check.
        self._given = deepcopy(covariance)

    @cached_property
    def _covariance(self) -> Covariance:
        return covariance_from(self._given, len(self._difference), shared=False)

    def _rule(self) -> rules.LinearRule:
        difference, centre, bias = self._difference, self._centre, self._bias
        if isinstance(covariance := self._covariance, Diagonal):
            weights = difference / covariance.variances
            return rules.FixedWeights(weights, centre, bias, original=self)
        return rules.Discriminant(difference, centre, bias, covariance, original=self)

    @property
    def weights(self) -> Array:
        """Those on a row without gaps."""
        return self._rule().complete_weights(len(self._difference))

    def decision_function(self, X: ArrayLike) -> Array:
        """The score of each row of X (rows, d), which has NaN at the gaps."""
        observed = ~np.isnan(x := np.asarray(X, float))
        return self._rule().predict(np.where(observed, x, 0.0), observed)[0]

    def _for_engine(self, d: int, truth: Covariance | None) -> rules.Rule:
        """The model's own Σ, if that is what it holds, keeps its factors and its formulas."""
        checks.shaped(self._difference, (d,), "the difference of its Discriminant", "(d,)")
        given = self._given
        if truth and isinstance(given, np.ndarray) and np.array_equal(given, matrix_of(truth)):
            self._covariance = truth
        return self._rule()
