"""Linear discriminant analysis on the observed part of each row.

Class k scores δᵀΣ_obs⁻¹(x − c) + log π_k, where δ is its mean minus a reference mean and c is
their midpoint. The reference is the overall mean or, of two classes, the first.

That rule leaves the gaps out of account. Where they tell the class, LDA on rows with the columns'
means in their gaps can be better, so by default cross-validation tries that too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from mcengine.engine.arrays import Array, ratio
from mcengine.engine.covariances import Covariance, Dense, Diagonal
from mcengine.engine.fitting.normal_em import fit_normal_classes
from mcengine.engine.fitting.pooled import pairwise_covariance, pooled_variances
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.rules import Discriminant, FixedWeights, LinearRule
from mcengine.estimators.base import (
    ProbabilisticClassifier,
    check_width,
    configured,
    warn_unless_converged,
)
from mcengine.estimators.rows import Rows
from mcengine.estimators.targets import ClassWeight

_ESTIMATES = ("estimated", "em", "diagonal", "imputed")
# What cross-validation chooses from, the sparsest first.
_SCALES: tuple[float, ...] = (2.0, 1.0, 0.0)
_FOLDS = 5
# With more columns than this, it does not try their correlations.
_MOST_TRIED = 500
# A smaller gain in the share of errors is not worth giving up the rule for each pattern.
_MARGIN = 0.005
# A scale and an estimate of the covariance.
_Candidate = tuple[float, str]


@dataclass(frozen=True)
class _Classes:
    """Counts and means of the observed values (K, d), pooled variances (d,), and Σ."""

    counts: Array
    means: Array
    variances: Array
    covariance: Covariance
    imputed: bool = False

    @classmethod
    def of(cls, rows: Rows, estimate: str) -> "_Classes":
        if estimate not in _ESTIMATES:
            choices = ("auto", *_ESTIMATES)
            raise ValueError(f"covariance_estimate = {estimate!r} must be one of {choices}")
        if estimate == "imputed":
            filled = replace(rows, observed=np.ones_like(rows.observed))
            return replace(cls.of(filled, "estimated"), imputed=True)
        if estimate != "diagonal":
            check_width(rows)
        rows = replace(rows, weights=rows.weights * rows.to_counts)
        counts = rows.membership @ rows.observed
        if estimate == "em":
            fit = fit_normal_classes(rows.x, rows.observed, rows.codes, len(counts), rows.weights)
            warn_unless_converged(fit.converged)
            covariance = Dense(fit.covariance, shared=False)
            return cls(counts, fit.means, covariance.variances, covariance)
        means = ratio(rows.membership @ rows.x, counts)
        deviations = (rows.x - means[rows.codes]) * rows.observed
        freedom = np.maximum(counts - 1, 0).sum(axis=0)
        variances = pooled_variances(rows.weights @ deviations**2, freedom, np.ptp(means, axis=0))
        if estimate == "diagonal":
            return cls(counts, means, variances, Diagonal(variances))
        matrix = pairwise_covariance(rows.x, rows.observed, rows.codes, rows.weights)
        return cls(counts, means, variances, Dense(matrix, shared=False))

    def clear_means(self, scale: float, target: str) -> Array:
        """The means, without the differences below scale·√(log d) standard errors."""
        counts, means = self.counts, self.means
        level = scale**2 * np.log(means.shape[1]) * self.variances
        if target == "means":
            return np.where(means**2 * counts > level, means, 0.0)
        clear = np.zeros(len(level), bool)
        for count, mean in zip(counts, means, strict=True):
            evidence = (means - mean) ** 2 * ratio(counts * count, counts + count)
            clear |= (evidence > level).any(axis=0)
        return np.where(clear, means, means.mean(axis=0))


def _discriminants(means: Array, classes: _Classes, rows: Rows) -> list[LinearRule]:
    priors = rows.sizes / rows.sizes.sum()
    if len(priors) == 2:
        reference, biases = means[0], np.log(priors / priors[0])
    else:  # From the first class, so that equal means give a weight of exactly 0.
        reference, biases = means[0] + priors @ (means - means[0]), np.log(priors)

    def rule(k: int) -> LinearRule:
        delta, centre = means[k] - reference, (means[k] + reference) / 2
        if not classes.imputed:
            return Discriminant(delta, centre, biases[k], classes.covariance)
        # The columns are centred, so a gap stands for the value 0.
        weights = classes.covariance.solve_complete(delta)
        return FixedWeights(weights, 0 * centre, biases[k] - weights @ centre)

    return list(map(rule, rows.scored_classes))


def _losses(rules: list[LinearRule], rows: Rows) -> Array:
    """(2, n): whether each row is misclassified, and its Brier score."""
    scores = [rule.predict(rows.x, rows.observed)[0] for rule in rules]
    shares = softmax(np.column_stack([np.zeros(len(rows.x))] * (len(rules) == 1) + scores), axis=1)
    wrong = shares.argmax(axis=1) != rows.codes
    shares[np.arange(len(shares)), rows.codes] -= 1
    return np.array([wrong, (shares**2).sum(axis=1)])


def _held_out_losses(rows: Rows, tried: list[_Candidate], target: str) -> dict[_Candidate, Array]:
    folds, losses = rows.folds(_FOLDS), {each: np.zeros((2, len(rows.x))) for each in tried}
    for held in (folds == k for k in range(_FOLDS) if len(tried) > 1):
        training = rows.take(~held)
        if not held.any() or len(np.unique(training.codes)) < len(rows.sizes):
            continue
        fits = {estimate: _Classes.of(training, estimate) for estimate in {x[1] for x in tried}}
        for scale, estimate in tried:
            classes = fits[estimate]
            rules = _discriminants(classes.clear_means(scale, target), classes, training)
            losses[scale, estimate][:, held] = _losses(rules, rows.take(held))
    return losses


def _chosen(
    rows: Rows, scales: Sequence[float], estimates: Sequence[str], target: str, may_impute: bool
) -> _Candidate:
    """The pair with the best cross-validated Brier score, of those that err no more than the last.

    The Brier score is the less noisy of the two, but alone it would drop weak columns that help.
    Imputing takes that pair's place only if it errs less by a margin.
    """
    tried, imputing = list(product(scales, estimates)), (scales[-1], "imputed")
    may_impute &= rows.x.shape[1] <= _MOST_TRIED and not rows.observed.all()
    losses = _held_out_losses(rows, tried + [imputing] * may_impute, target)
    # Rounded, so that a tie goes to the sparser rule.
    means = {each: np.average(losses[each], 1, rows.weights).round(9) for each in losses}
    best = min(tried, key=lambda each: (means[each][0] > means[tried[-1]][0], means[each][1]))
    gain = means[best][0] - means[imputing][0] if may_impute else 0.0
    return imputing if round(gain, 6) > _MARGIN else best


class _DiscriminantClassifier(ProbabilisticClassifier):
    def _rules_for(self, means: Array, classes: _Classes, rows: Rows) -> list[LinearRule]:
        self.priors_ = rows.sizes / rows.sizes.sum()
        self.means_, self._covariance = self._scaling.original(means), classes.covariance
        return _discriminants(means, classes, rows)

    @property
    def covariance_(self) -> Array:
        """Within the classes, in the units of X. It is built when it is asked for."""
        check_is_fitted(self)
        useful, spreads = self._scaling.useful, self._scaling.spreads
        matrix = np.zeros((len(useful), len(useful)))
        matrix[np.ix_(useful, useful)] = self._covariance.times(np.diag(spreads)) * spreads
        return matrix


class PatternLDA(_DiscriminantClassifier):
    """Linear discriminant analysis on the observed part of each row. Start with this one.

    Every pattern of gaps, also one never seen in training, borrows from all rows. On complete data
    of full rank it is scikit-learn's `LinearDiscriminantAnalysis`.

    Parameters
    ----------
    covariance_estimate : {"auto", "estimated", "em", "diagonal", "imputed"}, default "auto"
        "estimated" takes each covariance from the rows that show both columns, and shrinks those
        that are too noisy. "em" finds the means and the covariance by maximum likelihood, which
        is slower and also right where gaps depend on observed values. "diagonal" takes the columns
        to be uncorrelated within a class, and is the only one for more than 5,000 columns.
        "imputed" is plain LDA with each column's mean in its gaps. "auto" is "estimated", unless
        "imputed" makes fewer errors in cross-validation, which it tries up to 500 columns.
    class_weight : dict, "balanced" or None, default None
        A factor on the weights of each class's rows. "balanced" makes the classes count equally.

    Attributes
    ----------
    classes_ : the labels, sorted.
    coef_, intercept_ : the rule for a row without gaps, in the units of X.
    priors_, means_, covariance_ : the classes' shares, their means and their common covariance.
    covariance_estimate_ : the estimate that was used.
    encoded_names_ : the name of each column of `coef_`, such as "age" or "town=Lyon".

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [21, 25, None, 58, 63, 70], "job": list("aabab") + [None]})
    >>> model = PatternLDA().fit(X, ["no", "no", "no", "yes", "yes", "yes"])
    >>> model.predict(pd.DataFrame({"age": [66], "job": [None]})).tolist()
    ['yes']
    >>> model.encoded_names_.tolist()
    ['age', 'job=b']
    """

    def __init__(
        self, covariance_estimate: str = "auto", *, class_weight: ClassWeight = None
    ) -> None:
        self.covariance_estimate, self.class_weight = covariance_estimate, class_weight

    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        self.covariance_estimate_ = self.covariance_estimate
        if self.covariance_estimate == "auto":
            self.covariance_estimate_ = _chosen(rows, [0.0], ["estimated"], "means", True)[1]
        classes = _Classes.of(rows, self.covariance_estimate_)
        return self._rules_for(classes.means, classes, rows)


class SparsePatternLDA(_DiscriminantClassifier):
    """`PatternLDA` for wide tables: it keeps only the clear differences between the class means.

    By default, cross-validation within the training rows chooses how clear a difference must be,
    and whether to use the correlations.

    Parameters
    ----------
    scale : float or "auto", default "auto"
        A difference is kept if it exceeds scale·√(log d) of its standard errors, for d columns.
        "auto" chooses among 2, 1 and 0.
    target : {"difference", "means"}, default "difference"
        "difference" keeps a column in which some two classes differ clearly. "means" keeps each
        class mean that differs clearly from the overall one.
    covariance_estimate : {"auto", "diagonal", "estimated", "em", "imputed"}, default "auto"
        As in `PatternLDA`. "auto" also tries "diagonal", and takes that for more than 500 columns.
    class_weight : dict, "balanced" or None, default None
        As in `PatternLDA`.

    Attributes
    ----------
    support_ : True for each column of `encoded_names_` whose difference was kept.
    scale_, covariance_estimate_ : the values that were used.
    classes_, coef_, intercept_, priors_, means_, covariance_, encoded_names_ : as in `PatternLDA`.

    Examples
    --------
    >>> import numpy as np
    >>> X, y = np.random.default_rng(0).normal(size=(60, 500)), np.arange(60) % 2
    >>> X[:, 7] += 3 * y
    >>> model = SparsePatternLDA().fit(X, y)
    >>> model.encoded_names_[model.support_].tolist()
    ['x7']
    """

    def __init__(
        self,
        scale: float | str = "auto",
        target: str = "difference",
        covariance_estimate: str = "auto",
        *,
        class_weight: ClassWeight = None,
    ) -> None:
        self.scale, self.target, self.covariance_estimate = scale, target, covariance_estimate
        self.class_weight = class_weight

    def _fit_rules(self, rows: Rows) -> Sequence[LinearRule]:
        scales, estimates = _SCALES, [self.covariance_estimate]
        if self.scale != "auto":
            scales = (configured(SparseLDA, scale=self.scale).scale,)
        if automatic := self.covariance_estimate == "auto":
            estimates = (
                ["diagonal", "estimated"] if rows.x.shape[1] <= _MOST_TRIED else ["diagonal"]
            )
        target = configured(SparseLDA, target=self.target).target
        self.scale_, self.covariance_estimate_ = _chosen(rows, scales, estimates, target, automatic)
        classes = _Classes.of(rows, self.covariance_estimate_)
        means = classes.clear_means(self.scale_, target)
        self.support_ = self._scaling.useful.copy()
        self.support_[self._scaling.useful] = np.ptp(means, axis=0) > 0
        return self._rules_for(means, classes, rows)
