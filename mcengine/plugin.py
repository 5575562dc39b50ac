"""Your own models, mechanisms, methods, metrics and claims, as plain functions.

Mark a function with one of the five decorators, and name its file in the grid, as in
`plugins = ["mine.py"]`. The function's name is then known to the grid, and its docstring goes into
the report. A dict grid also takes the function itself in place of its name. The decorators leave
the function as it is, so you can still call it yourself.

Parameters are filled by name. One without a default is a key of the grid, such as `d` or `eta`, or
one of the inputs that its decorator lists. One with a default is an option, which the grid may set.
Labels are −1 and 1, and on an axis of classes index 0 is class −1.
"""

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from mcengine.engine.component import Mistake
from mcengine.usercode.live import MARK, MARKED
from mcengine.usercode.matrices import FactorCovariance
from mcengine.usercode.plugins.rules import Discriminant, LinearRule
from mcengine.usercode.plugins.values import (
    Gaps,
    GaussianClasses,
    LogisticRows,
    PatternMixture,
    Sampler,
)

__all__ = [
    "Discriminant",
    "FactorCovariance",
    "Gaps",
    "GaussianClasses",
    "LinearRule",
    "LogisticRows",
    "PatternMixture",
    "Sampler",
    "claim",
    "mechanism",
    "method",
    "metric",
    "model",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def __dir__() -> list[str]:
    return __all__


def _mark(function: _Function, kind: str, **about: Any) -> _Function:
    if not inspect.isfunction(function):
        raise Mistake(f"@plugin.{kind} goes right above a plain function, not above {function!r}")
    if hasattr(function, MARK):
        raise Mistake(f"{function.__name__} has two decorators of mcengine; write two functions")
    setattr(function, MARK, (kind, about))
    function.__globals__.setdefault(MARKED, []).append(function)
    return function


def model(function: _Function) -> _Function:
    """Marks a model, which says how the rows and their labels are drawn.

    Parameters
    ----------
    function : returns a `GaussianClasses`, `LogisticRows`, `PatternMixture` or `Sampler`. If it
        asks for `rng`, it is called anew for each repetition.

    Examples
    --------
    >>> @model
    ... def shifted(d, shift=1.0):
    ...     return GaussianClasses([[0] * d, [shift] * d])
    """
    return _mark(function, "model")


def mechanism(function: _Function) -> _Function:
    """Marks a mechanism, which says which entries are missing.

    Parameters
    ----------
    function : returns booleans (rows, d), True where an entry is missing. It may ask for `rng`,
        the `population`, the number of `rows`, and the complete `X` and `y`. If it asks for neither
        of the last two, the Bayes risk stays known and linear rules need no test set. If it asks
        for none of the last three, it returns `Gaps`, which may bring its own posterior.

    Examples
    --------
    >>> @mechanism
    ... def whole_rows(rng, rows, d, eta):
    ...     return (rng.random((rows, 1)) < eta).repeat(d, axis=1)
    """
    return _mark(function, "mechanism")


def method(function: _Function) -> _Function:
    """Marks a method, which fits a rule to a training set.

    Parameters
    ----------
    function : returns a `LinearRule`, a `Discriminant`, or a fitted classifier in the style of
        scikit-learn. It may ask for `rng`; for `X` (n, d) with NaN at the gaps and `y` (n,); for
        the class `sizes` (2,), and the `counts` and `means` (2, d) of the observed values; and for
        the true `covariance` or the `estimated_covariance` (d, d). Without `X` and `y` it runs at
        about the speed of `lda`.

    Examples
    --------
    >>> @method
    ... def centroids(means):
    ...     return LinearRule(means[1] - means[0], centre=means.mean(axis=0))
    """
    return _mark(function, "method")


@overload
def metric(function: _Function, /) -> _Function: ...


@overload
def metric(
    *, better: Literal["lower", "higher"] | None = None, label: str | None = None
) -> Callable[[_Function], _Function]: ...


def metric(
    function: Any = None,
    /,
    *,
    better: Literal["lower", "higher"] | None = None,
    label: str | None = None,
) -> Any:
    """Marks a metric, a number that is measured on each fitted rule.

    Parameters
    ----------
    function : returns a number, or None where it does not apply. It may ask for the fitted `rule`
        and the `population`; and of a test set for `X`, `y`, the rule's `scores` and
        `probabilities`, and the true `posterior`. Where one of those is unknown, the value is null.
    better : "lower" or "higher", if methods are to be ranked by it.
    label : its name in figures and tables.

    Examples
    --------
    >>> @metric(better="higher", label="Sensitivity")
    ... def sensitivity(y, scores):
    ...     return (scores[y == 1] > 0).mean()
    """
    if better not in ("lower", "higher", None):
        raise Mistake(f'better must be "lower" or "higher", not {better!r}')
    if label is not None and not (isinstance(label, str) and label.isprintable()):
        raise Mistake(f"the label of a metric must be one line of text, not {label!r}")

    def mark(function: _Function) -> _Function:
        return _mark(function, "metric", better=better, label=label)

    return mark if function is None else mark(function)


@overload
def claim(function: _Function, /) -> _Function: ...


@overload
def claim(
    *,
    method: str | Callable[..., Any] | None = None,
    metric: str | Callable[..., Any] = "excess_risk",
    side: Literal["below", "above"] = "below",
) -> Callable[[_Function], _Function]: ...


def claim(
    function: Any = None,
    /,
    *,
    method: str | Callable[..., Any] | None = None,
    metric: str | Callable[..., Any] = "excess_risk",
    side: Literal["below", "above"] = "below",
) -> Any:
    """Marks a claim: a bound on the mean of a metric, which the report judges in every cell.

    The function returns the bound, or None where the claim does not apply. It may ask for keys of
    the grid, and for options by their column names, such as `method_scale` or `model_df`.

    Parameters
    ----------
    method : the method that the claim is about, or its name. Without it, it is about every method.
    metric : a column such as "risk", or a metric that the grid asks for.
    side : "below" if the mean is claimed to lie below the bound, or "above".

    Examples
    --------
    >>> @claim(method="lda")
    ... def fast_rate(d, n, eta):
    ...     return d / (n * (1 - eta))
    """
    if side not in ("below", "above"):
        raise Mistake(f'the side of a claim must be "below" or "above", not {side!r}')
    method, metric = getattr(method, "__name__", method), getattr(metric, "__name__", metric)
    if (
        not isinstance(metric, str)
        or not isinstance(method, str | None)
        or isinstance(function, str)
    ):
        raise Mistake('a claim takes names in quotes, as in @plugin.claim(method="lda")')

    def mark(function: _Function) -> _Function:
        return _mark(function, "claim", method=method, metric=metric, side=side)

    return mark if function is None else mark(function)
