"""The surroundings of every call into users' code: its modules, one thread, seeded globals."""

import math
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcengine.engine.component import Mistake
from mcengine.engine.threads import one_thread
from mcengine.engine.warned import WARNINGS
from mcengine.usercode.boosting import one_core
from mcengine.usercode.files import Code

_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


@dataclass
class _Clock:
    """Notes the deadline of each call, for a supervisor in another process to enforce."""

    limit: float = math.inf
    note: Callable[[str, float], None] = lambda label, deadline: None
    # In a block of one repetition, the calls of one function share the limit.
    shared: bool = False
    spent: dict[str, float] = field(default_factory=dict)
    # The calls that have not returned, outermost first: their labels and deadlines.
    open: list[tuple[str, float]] = field(default_factory=list)

    def start(self, label: str) -> None:
        left = self.limit - (self.spent.get(label, 0.0) if self.shared else 0.0)
        self.open[-1] = label, time.monotonic() + left
        self.note(*self.open[-1])

    @contextmanager
    def running(self, label: str) -> Iterator[None]:
        began = time.monotonic()
        self.open.append((label, math.inf))
        try:
            yield
        finally:
            self.open.pop()
            self.spent[label] = self.spent.get(label, 0.0) + time.monotonic() - began
            self.note(*(self.open[-1] if self.open else ("", math.inf)))


_CLOCK = _Clock()
_IMPORTING: list[Code] = []


@contextmanager
def time_limit(seconds: float, note: Callable[[str, float], None]) -> Iterator[None]:
    before = _CLOCK.limit, _CLOCK.note
    _CLOCK.limit, _CLOCK.note = seconds, note
    try:
        yield
    finally:
        _CLOCK.limit, _CLOCK.note = before


def begin_block(repetitions: int) -> None:
    WARNINGS.clear()
    _CLOCK.shared, _CLOCK.spent = repetitions == 1, {}


def begin_call(label: str, seed: int) -> None:
    """Inside `isolated`: seeds the global generators, and starts the clock anew."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    _CLOCK.start(label)


@contextmanager
def isolated(code: Code, label: str, seed: int) -> Iterator[Any]:
    """Gives the code's module. The global generators are put back afterwards."""
    legacy, builtin = np.random.get_state(), random.getstate()  # noqa: NPY002
    with ExitStack() as stack:
        stack.callback(np.random.set_state, legacy)
        stack.callback(random.setstate, builtin)
        _IMPORTING.append(code)
        try:
            found = stack.enter_context(code.imported())
        finally:
            _IMPORTING.pop()
        # Importing may load another threaded library, so the limits come after it.
        stack.enter_context(one_thread())
        stack.enter_context(one_core())
        if joblib := sys.modules.get("joblib"):
            stack.enter_context(joblib.parallel_config("sequential"))
        caught = stack.enter_context(warnings.catch_warnings(record=True, action="always"))
        stack.enter_context(_CLOCK.running(label))
        begin_call(label, seed)
        yield found
        for each in caught or ():
            if not issubclass(each.category, _FOR_DEVELOPERS):
                WARNINGS[label, warning_text(each)] += 1


def refuse_inside_users_code() -> None:
    """A script that names itself in its grid would otherwise start its run again without end."""
    if _IMPORTING:
        raise Mistake(
            "the file starts a run of mcengine when it is imported. Put that call under "
            'if __name__ == "__main__": or move your functions to a file of their own'
        )


def warning_text(warning: warnings.WarningMessage) -> str:
    first_line = str(warning.message).strip().partition("\n")[0]
    return f"{warning.category.__name__}: {first_line[:200]}"
