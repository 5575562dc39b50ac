"""The warnings that users' code raises while a block is computed."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

# How often each (label, warning) was raised.
WARNINGS: Counter[tuple[str, str]] = Counter()


@contextmanager
def muted() -> Iterator[None]:
    """Surrounds calls that the study did not ask for, whose warnings would say nothing about it."""
    before = WARNINGS.copy()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        WARNINGS.clear()
        WARNINGS.update(before)
