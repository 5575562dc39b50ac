"""Bayes risks, mean excess risks and bounds as plain functions. Arguments broadcast like NumPy's.

`snr` is λ. The risks hold for the gaussian model with identity covariance under mcar, with s
coordinates of signal; coordinates without signal do not change them.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mcengine.engine.arrays import Array
from mcengine.engine.populations.gaussian import log_bayes_error
from mcengine.engine.theory import predictions
from mcengine.engine.theory.bounds import (
    approximation_bound,
    approximation_rate,
    crossover_dimension,
    estimation_bound,
    separability_limit,
    sparse_estimation_bound,
)
from mcengine.engine.theory.expected import KEEP_ALL, Design, Features, Threshold

__all__ = [
    "approximation_bound",
    "approximation_error",
    "approximation_rate",
    "bayes_risk",
    "complete_risk",
    "crossover_dimension",
    "estimation_bound",
    "expected_excess",
    "lda_excess_prediction",
    "separability_limit",
    "sparse_estimation_bound",
]


def _whole(name: str, values: ArrayLike) -> Array:
    numbers = np.asarray(values, float)
    if not np.all((numbers >= 1) & (numbers == np.floor(numbers)) & (numbers <= 1e12)):
        raise ValueError(f"{name} must be a whole number from 1 up to 1e12")
    return numbers.astype(int)


def _share(name: str, values: ArrayLike, ends: bool = True) -> Array:
    shares = np.asarray(values, float)
    if not np.all((shares >= 0) & (shares <= 1) if ends else (shares > 0) & (shares < 1)):
        raise ValueError(f"{name} must lie between 0 and 1")
    return shares


def _size(name: str, values: ArrayLike, least: float = 0) -> Array:
    sizes = np.asarray(values, float)
    if not np.all((sizes >= least) & (sizes <= 1e6)):
        raise ValueError(f"{name} must lie between {least:,.0f} and 1,000,000")
    return sizes


def complete_risk(d: ArrayLike, snr: ArrayLike, *, prior: ArrayLike = 0.5) -> Array:
    """The least possible risk on rows without gaps.

    Parameters
    ----------
    d : the number of features, all of which carry signal.
    snr : λ, the difference of the class means in one feature over the noise's √λmax.
    prior : the probability of class 1.

    Examples
    --------
    >>> print(f"{complete_risk(d=5, snr=1.5):.4g}")
    0.04677
    """
    squared, shares = np.broadcast_arrays(
        np.square(snr, dtype=float) * _whole("d", d), _share("prior", prior, ends=False)
    )
    risk: Array = np.exp(log_bayes_error(squared, shares))
    return risk


def approximation_error(
    d: ArrayLike, eta: ArrayLike, snr: ArrayLike, *, prior: ArrayLike = 0.5
) -> Array:
    """What the gaps add to the least possible risk. It stays accurate at a tiny η.

    Parameters
    ----------
    d : the number of features, all of which carry signal.
    eta : the share of entries that is missing.
    snr : λ, the difference of the class means in one feature over the noise's √λmax.
    prior : the probability of class 1.

    Examples
    --------
    >>> print(f"{approximation_error(d=5, eta=0.5, snr=1.5):.4g}")
    0.0916
    """
    each = np.vectorize(predictions.approximation_error, otypes=[float])
    error: Array = each(_whole("d", d), _share("eta", eta), snr, _share("prior", prior, False))[()]
    return error


def bayes_risk(d: ArrayLike, eta: ArrayLike, snr: ArrayLike, *, prior: ArrayLike = 0.5) -> Array:
    """The least possible risk on rows with gaps.

    Parameters
    ----------
    d : the number of features, all of which carry signal.
    eta : the share of entries that is missing.
    snr : λ, the difference of the class means in one feature over the noise's √λmax.
    prior : the probability of class 1.

    Examples
    --------
    >>> print(f"{bayes_risk(d=5, eta=0.5, snr=1.5):.4g}")
    0.1384
    """
    risk: Array = complete_risk(d, snr, prior=prior) + approximation_error(d, eta, snr, prior=prior)
    return risk


def lda_excess_prediction(
    d: ArrayLike, n: ArrayLike, eta: ArrayLike, snr: ArrayLike, *, s: ArrayLike | None = None
) -> Array:
    """The mean excess risk of `lda` for large d and equal priors: a prediction, not a bound.

    Parameters
    ----------
    d : the number of features.
    n : the number of training rows.
    eta : the share of entries that is missing.
    snr : λ, the difference of the class means in one feature over the noise's √λmax.
    s : the number of features that carry signal; all of them by default.

    Examples
    --------
    >>> print(f"{lda_excess_prediction(d=100, n=1000, eta=0.3, snr=0.3):.4g}")
    0.0071
    """
    each = np.vectorize(predictions.lda_excess, otypes=[float])
    support = _whole("s", d if s is None else s)
    excess: Array = each(_whole("d", d), support, _whole("n", n), _share("eta", eta), snr)[()]
    return excess


def expected_excess(
    *,
    method: Literal["lda", "sparse_lda"],
    d: ArrayLike,
    s: ArrayLike | None = None,
    n: ArrayLike,
    eta: ArrayLike,
    separation: ArrayLike,
    prior: ArrayLike = 0.5,
    offset: ArrayLike = 0.0,
    scale: ArrayLike = 2.0,
    target: Literal["means", "difference"] = "means",
) -> Array:
    """The excess risk of a method, averaged over all training sets, without simulation.

    It is good to a relative error of 1e-4, and it is NaN where that accuracy is out of reach.

    Parameters
    ----------
    method : "lda" or "sparse_lda", which are given the true covariance and prior.
    d : the number of features.
    s : the number of features that carry signal; all of them by default.
    n : the number of training rows.
    eta : the share of entries that is missing.
    separation : the distance between the class means, in units of σ.
    prior : the probability of class 1.
    offset : the midpoint of the class means in every feature, in units of σ.
    scale, target : the options of `sparse_lda`.

    Examples
    --------
    >>> mean = expected_excess(method="sparse_lda", d=100, s=10, n=1000, eta=0.3, separation=3)
    >>> print(f"{mean:.4g}")
    0.0007721
    """
    if method not in ("lda", "sparse_lda"):
        raise ValueError(f'method must be "lda" or "sparse_lda", not {method!r}')
    if target not in ("means", "difference"):
        raise ValueError(f'target must be "means" or "difference", not {target!r}')
    width, support = _whole("d", d), _whole("s", d if s is None else s)
    if np.any(support > width):
        raise ValueError("s may not exceed d")

    def one(d: int, s: int, n: int, eta: float, prior: float, *sizes: float) -> float:
        separation, offset, scale = sizes
        kinds = Features(s, offset, separation / np.sqrt(s)), Features(d - s, offset, 0.0)
        threshold = Threshold(scale, target) if method == "sparse_lda" else KEEP_ALL
        return Design(kinds, n, eta, eta, prior, threshold).expected_excess()

    counts = width, support, _whole("n", n)
    shares = _share("eta", eta), _share("prior", prior, ends=False)
    sizes = _size("separation", separation), _size("offset", offset, -1e6), _size("scale", scale)
    excess: Array = np.vectorize(one, otypes=[float])(*counts, *shares, *sizes)[()]
    return excess
