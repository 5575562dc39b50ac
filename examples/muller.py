"""Three of the four designs of Muller, Scornet and Josse (arXiv 2507.13024).

In all of them the label is logistic in the five features, with the same coefficients.
"""

import itertools

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, ndtri
from scipy.stats import qmc

from mcengine import plugin

BETA = np.array([1.62434536, -0.61175641, -0.52817175, -1.07296862, 0.86540763])
# The law of the first two features on each pattern of the MAR design: two means, a correlation and
# a variance. They are the authors' own (ChristopheMuller/logistic_with_NAs on GitHub, data/SimMAR).
MAR_LAWS = [
    (-0.73716647, -0.07389439, 0.20680052, 0.23572292),
    (-0.20416652, 0.23278469, -0.64448995, 0.50139663),
    (0.56997400, 0.41920896, -0.90927833, 0.39870423),
    (0.34185442, -1.22523612, 0.16524041, 0.26662631),
    (0.47493407, -0.80947404, -0.03319892, 0.11814654),
    (0.25931652, -0.13676212, 0.39622725, 0.25105194),
    (0.05547366, -0.42383966, 0.38000133, 0.33108427),
    (-0.64158847, -0.64764457, -0.49505902, 0.63345643),
]


def ar(d, correlation):
    return correlation ** np.abs(np.arange(d) - np.arange(d)[:, None])


def random_law(generator, d):
    """A mean from N(0, I/2), and a covariance v·AR(r) with uniform r and v."""
    mean = generator.normal(0, np.sqrt(0.5), d)
    return mean, ar(d, generator.uniform(-1, 1)) * generator.uniform(0, 1)


def mixture(patterns, laws, share):
    """A pattern is as likely as under independent gaps in the features that can have them."""
    missing = np.array(patterns)
    chances = (share / (1 - share)) ** missing.sum(axis=1)
    parts = [plugin.LogisticRows(BETA, covariance, mean) for mean, covariance in laws]
    return plugin.PatternMixture(missing, chances / chances.sum(), parts)


@plugin.model
def mnar_mixture(share=0.25, draw=1):
    """Each pattern of gaps has a normal law of its own for the features."""
    # The authors draw β and then these laws from this generator, so draw = 1 gives their laws.
    generator = np.random.RandomState(draw)
    generator.normal(size=5)
    # No row is all gaps.
    patterns = list(itertools.product([False, True], repeat=5))[:-1]
    return mixture(patterns, [random_law(generator, 5) for _ in patterns], share)


@plugin.model
def mar_mixture(share=0.25):
    """The first two features are always seen, and only their law depends on the pattern."""
    patterns = [(False, False, *rest) for rest in itertools.product([False, True], repeat=3)]
    laws = [
        ([first, second, 0, 0, 0], block_diag(variance * ar(2, correlation), ar(3, 0.65)))
        for first, second, correlation, variance in MAR_LAWS
    ]
    return mixture(patterns, laws, share)


def bend(z):
    """From the normal Z to the features X. The features are on the first axis."""
    last = np.where(z[4] >= 0, z[4] ** 2, -10 * np.exp(z[4]))
    return np.array([z[0], z[1], np.exp(z[2]) - 1.67, z[3] * z[3] * z[3], last + 2])


def unbend(x):
    size = np.abs(x[4] - 2)
    last = np.where(x[4] >= 2, np.sqrt(size), np.log(np.maximum(size, 1e-300) / 10))
    return np.array([x[0], x[1], np.log(x[2] + 1.67), np.cbrt(x[3]), last])


@plugin.model
def non_linear(correlation=0.95, points=256):
    """Strongly correlated normal variables, three of which are bent out of shape."""
    sigma = ar(5, correlation)
    # Evenly spread normal points, over which the posterior averages the hidden values.
    nodes = ndtri(qmc.Sobol(5, seed=0).random(points)).T

    def draw(rng, rows):
        x = bend(np.linalg.cholesky(sigma) @ rng.standard_normal((5, rows))).T
        return x, np.where(rng.random(rows) < expit(x @ BETA), 1, -1)

    def posterior(X):
        """The observed X give their Z, and the other Z are normal given those."""
        z, gaps, result = unbend(X.T), np.isnan(X), expit(X @ BETA)
        for hidden in np.unique(gaps[gaps.any(axis=1)], axis=0):
            rows, seen = (gaps == hidden).all(axis=1), ~hidden
            slopes = np.linalg.solve(sigma[seen][:, seen], sigma[seen][:, hidden]).T
            root = np.linalg.cholesky(sigma[hidden][:, hidden] - slopes @ sigma[seen][:, hidden])
            whole = np.repeat(z[:, rows, None], points, axis=2)
            noise = root @ nodes[: hidden.sum()]
            whole[hidden] = (slopes @ z[seen][:, rows])[:, :, None] + noise[:, None]
            result[rows] = expit(np.tensordot(BETA, bend(whole), 1)).mean(axis=1)
        return result

    return plugin.Sampler(draw, posterior)


@plugin.metric
def beta_mse(rule):
    """The mean squared error of the five coefficients.

    The built-in coefficient_mse gives the same, but a Sampler does not tell it the true ones.
    """
    return np.mean((rule.weights - BETA) ** 2)
