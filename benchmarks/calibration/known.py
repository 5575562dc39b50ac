"""Plugins whose true means are known."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from mcengine import plugin

# Each turns a standard normal number into a value with the mean 1.
LAWS = {
    "normal": lambda z: 1 + z / 2,
    "steady": lambda z: 1 + z / 20,
    "skewed": lambda z: z**2,
    "rare": lambda z: (z > 2.7) / ndtr(-2.7),
}


@plugin.method
def draw(
    rng: Any, law: str = "normal", copy: int = 0, shift: float = 0.0, limit: float = 1000.0
) -> Any:
    """Its one weight has the mean 1 + shift. Copies are independent. Above the limit it fails."""
    weight = LAWS[law](rng.standard_normal(copy + 1)[-1]) + shift
    if weight > limit:
        raise ValueError("a bad fit")
    return plugin.LinearRule([weight])


@plugin.method
def fussy(rng: Any, shift: float = 0.0, picky: bool = False) -> Any:
    """As `draw`, but mostly set by how hard the data set is. If picky, it fails on a fifth."""
    hardness, *noise = rng.standard_normal(3)
    if picky and hardness > 0.84:
        raise ValueError("too hard")
    return plugin.LinearRule([1 + hardness + noise[picky] / 10 + shift])


@plugin.metric(better="lower")
def value(rule: Any) -> float:
    return float(rule.weights[0])


@plugin.claim(metric="value", side="below")
def at_most_one() -> float:
    return 1.0


@plugin.claim(metric="value", side="above")
def at_least_one() -> float:
    return 1.0


@plugin.mechanism
def dropout(rng: Any, rows: int, d: int, eta: float) -> Any:
    """A share eta of the rows ends at a random coordinate."""
    return (rng.random((rows, 1)) < eta) & (np.arange(d) >= rng.integers(0, d, (rows, 1)))


@plugin.method
def centroid(means: Any, first: int = 0, count: int = 2) -> Any:
    """The nearest class mean, on `count` features from the first."""
    weights = np.zeros(means.shape[1])
    used = slice(first, first + count)
    weights[used] = (means[1] - means[0])[used]
    return plugin.LinearRule(weights, centre=means.mean(axis=0))


@plugin.method
def borderline(means: Any, first: int = 0) -> Any:
    """Uses one feature if its class means are 1.2 apart, which is their true distance."""
    weights = np.zeros(means.shape[1])
    weights[first] = means[1, first] - means[0, first] > 1.2
    return plugin.LinearRule(weights, centre=means.mean(axis=0))


@plugin.method
def shrunk(means: Any, first: int = 0) -> Any:
    """As the lasso does, it shrinks two weights by 1, and drops one that would pass 0."""
    weights = np.zeros(means.shape[1])
    used = slice(first, first + 2)
    weights[used] = np.maximum((means[1] - means[0])[used] - 1, 0)
    return plugin.LinearRule(weights, centre=means.mean(axis=0))


class _Neighbour:
    def __init__(self, x: Any, y: Any, used: slice) -> None:
        self.x, self.y, self.used = x[:, used], y, used

    def predict(self, X: Any) -> Any:
        return self.y[((self.x**2).sum(axis=1) - 2 * X[:, self.used] @ self.x.T).argmin(axis=1)]


@plugin.method
def neighbour(X: Any, y: Any, first: int = 0, count: int = 2) -> Any:
    """The class of the nearest training row. No common method depends more on single rows."""
    return _Neighbour(X, y, slice(first, first + count))
