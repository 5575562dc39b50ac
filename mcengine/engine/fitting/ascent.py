"""Running an EM-like iteration to its limit, with Anderson's acceleration (J. ACM, 1965).

Plain EM gains a fixed share of the remaining distance per step, and that share is small when much
is missing. Anderson's method jumps to where the last few steps say that the step would vanish. A
jump is kept only if the objective does not fall, so the ascent stays monotone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcengine.engine.arrays import Array

# From a point to its objective and the next point, which lies uphill. It raises LinAlgError at a
# point outside the parameter space.
Update = Callable[[Array], tuple[float, Array]]

MOST_UPDATES = 300
_MEMORY = 8
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Result:
    point: Array
    converged: bool


def maximise(update: Update, start: Array, tolerance: float, most: int = MOST_UPDATES) -> Result:
    """It stops when no entry would move by more than tolerance·max(1, its size)."""
    point, (objective, target) = start, update(start)
    targets, steps, length = [target], [target - point], 1.0
    for _ in range(1, most):
        if (np.abs(steps[-1]) <= tolerance * np.maximum(np.abs(point), 1)).all():
            return Result(point, True)
        trial = _jump(targets, steps) if len(steps) > 1 else point + length * steps[-1]
        try:
            reached, target = update(trial)
        except np.linalg.LinAlgError:
            reached = -np.inf
        if reached >= objective - _ROUNDING * (1 + abs(objective)):
            point, objective, length = trial, reached, min(2 * length, 1.0)
            targets, steps = [*targets[-_MEMORY:], target], [*steps[-_MEMORY:], target - point]
        elif len(steps) > 1:
            targets, steps = targets[-1:], steps[-1:]
        else:
            length /= 4
    return Result(point, False)


def _jump(targets: list[Array], steps: list[Array]) -> Array:
    """The affine combination of the targets for which that of the steps is shortest."""
    changes = np.array(steps[:-1]) - steps[-1]
    gram = changes @ changes.T
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-10) + 1e-300
    shares = np.linalg.solve(gram, changes @ steps[-1])
    point: Array = targets[-1] - shares @ (np.array(targets[:-1]) - targets[-1])
    return point
