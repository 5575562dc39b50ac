"""A plugin whose metric is a known function of n, times log-normal noise of mean 1."""

import numpy as np

from mcengine import plugin

SHAPES = {
    "falling": lambda n: 100 / n,
    "levelling": lambda n: 0.2 + 10 / n,
    "humped": lambda n: 2 / (n / 100 + 100 / n),
    "dipping": lambda n: 20 / n + n / 20_000,
    "failing": lambda n: 100 / n if n < 2000 else 1 / 0,
}


@plugin.method
def curve(rng, d, n, shape="falling", factor=1.0, noise=0.2):
    height = factor * SHAPES[shape](n) * np.exp(noise * rng.standard_normal() - noise**2 / 2)
    return plugin.LinearRule(np.ones(d), bias=height)


@plugin.metric(better="lower")
def height(rule, unit=1.0):
    return rule.bias / unit


@plugin.claim(method="curve", metric="height")
def tight(n):
    return 100 / n


@plugin.claim(method="curve", metric="height")
def holed(n, snr):
    """It fails in 15% of the box, and nothing outside that part hints at it."""
    inside = 0.3 < snr < 0.6 and 100 < n < 10_000
    return 100 / n * (0.8 if inside else 1.2)
