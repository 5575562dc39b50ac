import numpy as np

from mcengine import plugin


@plugin.model
def factors(d, load=0.5):
    means = [np.zeros(d), np.ones(d)]
    return plugin.GaussianClasses(means, plugin.FactorCovariance(np.full((d, 1), load), np.ones(d)))


@plugin.method
def centroids(means, shrink=1.0):
    return plugin.LinearRule(means[1] - means[0], centre=shrink * means.mean(axis=0))


@plugin.metric(better="lower", label="Length")
def length(rule):
    return np.linalg.norm(rule.weights)


@plugin.claim(method="centroids")
def modest(d, n):
    """The excess is at most 5d/n."""
    return 5 * d / n
