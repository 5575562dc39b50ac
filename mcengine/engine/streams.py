"""Random streams: one per seed, data keys, repetition and purpose, and no other state."""

from enum import IntEnum
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np

from mcengine.engine.cell import Cell, digest


class Purpose(IntEnum):
    """The numbers enter every stream, so they may not change."""

    MODEL = 0
    TRAINING = 1
    SPREADS = 2
    ROWS = 3
    MASKS = 4
    TEST = 5
    METHOD = 6
    PROBES = 7
    GAPS = 20
    ONE_CALL = 21


class Streams:
    def __init__(self, seed: int, cell: Cell) -> None:
        # Words of fixed width: SeedSequence concatenates integers of any length ambiguously.
        key = np.frombuffer(digest(cell.stream_text, 16), "<u4")
        self._words = [seed & 0xFFFFFFFF, seed >> 32, *key.tolist()]

    def generator(self, repetition: int, purpose: Purpose) -> np.random.Generator:
        words = np.array([*self._words, repetition, purpose], np.uint32)
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(words)))


@cache
def sampler_fingerprint() -> str:
    """A hash of many draws from NumPy's samplers, which NumPy may change between its versions.

    A change may touch only one draw in 100,000. The draws here may not change either.
    """
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(1)))
    cases = ((20, 0.3), (150, 0.5), (500, 0.9), (5000, 0.5), (50_000, 0.1), (10**8, 0.5))
    draws: list[Any] = [rng.binomial(n, p, 100_000) for n, p in cases]
    draws += [rng.standard_gamma(shape, 20_000) for shape in (0.5, 1.0, 40.0)]
    draws += [rng.standard_normal(100_000), rng.random(1000), rng.integers(0, 1000, 1000)]
    draws += [rng.permutation(1000), rng.permuted(np.tile(np.arange(30), (30, 1)), axis=1)]
    draws += [rng.choice(3, 1000, p=[0.2, 0.3, 0.5]), rng.choice(1000, 100, replace=False)]
    draws += [rng.poisson(30, 20_000), rng.standard_t(3, 10_000), rng.beta(0.5, 2, 10_000)]
    draws += [rng.laplace(size=1000), rng.logistic(size=1000), rng.exponential(size=10_000)]
    # Processors differ in the last bits of a logarithm, and those do not count.
    content = b"".join(np.asarray(each, "<f4").tobytes() for each in draws)
    return blake2b(content, digest_size=8).hexdigest()
