"""One classical perceptron per pattern.

The weights change only at a mistake, so each step scores a window of the coming rows at once and
jumps to the first mistake in it. All patterns of all repetitions take their steps together, and the
updates are exactly those of the sequential algorithm. A long segment with frequent mistakes gains
nothing from that, so it is handed to scikit-learn's compiled loop, which makes the same updates.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.cell import Cell
from mcengine.engine.methods.base import Effort, IterativePerPattern

_WINDOWS = (4, 16, 64, 256)
# A step costs about as much as scoring this many entries, whatever it holds.
_STEP_ENTRIES = 20_000
# In the same unit: what the compiled loop costs for a segment, and for a row beside its entries.
_CALL_ENTRIES, _ROW_ENTRIES = 1_500_000, 15
# A segment gets this share of the compiled loop's cost, to show whether its mistakes die out.
# One with under three rows for each column is likely to be separable, and gets more.
_TRIAL, _WIDE_TRIAL = 0.02, 0.5
_SCIKIT_LEARN_BYTES = 80e6


@dataclass(frozen=True)
class Perceptron(IterativePerPattern):
    name = "perceptron"
    rule_name = "perceptron with intercept"
    description = f"one {rule_name} per pattern"
    gives_probability = False

    epochs: int = field(default=50, metadata={"range": (1, 10**6)})

    def effort(self, cell: Cell) -> Effort:
        effort = super().effort(cell)
        return replace(effort, working_bytes=effort.working_bytes + _SCIKIT_LEARN_BYTES)

    def solve(self, signed: Array, sizes: Array) -> tuple[Array, Array]:
        scan, width = _Scan(signed, sizes, self.epochs), signed.shape[1]
        active, steps, converged = np.arange(len(sizes)), 2, np.zeros(len(sizes), bool)
        gap = np.ones(len(sizes))  # rows per step in the last round, which picks the next window
        compiled = _CALL_ENTRIES + scan.limit * (_ROW_ENTRIES + width)
        trial = compiled * np.where(sizes < 3 * width, _WIDE_TRIAL, _TRIAL)
        while active.size:
            before = scan.visited[active]
            windows = scan.advance_all(active, gap[active], steps)
            gap[active] = (scan.visited[active] - before) / steps
            # The last mistake came before the last epoch.
            converged[active] = scan.clean_until[active] <= scan.limit[active]
            going = scan.visited[active] < scan.goal[active]
            step_cost = _STEP_ENTRIES / len(active) + windows * width
            trial[active] -= steps * step_cost
            ahead = (scan.limit - scan.visited)[active] / gap[active] * step_cost
            slow = (ahead > compiled[active]) & (trial[active] < 0)
            for index in active[going & slow]:
                scan.weights[index], converged[index] = _compiled(scan.segment(index), self.epochs)
            active, steps = active[going & ~slow], min(steps + 1, 32)
        return scan.weights, converged


def _compiled(rows: Array, epochs: int) -> tuple[Array, bool]:
    """The weights of one segment, which it spoils, and whether its last epoch had no mistake."""
    from sklearn import config_context, linear_model

    # scikit-learn wants both labels, and the row −z with the label −1 is the same as z with +1.
    labels, weights, done = np.ones(len(rows)), np.zeros(rows.shape[1]), 0
    labels[0], rows[0] = -1, -rows[0]

    def run(start: Array, turns: int) -> Array:
        loop = linear_model.Perceptron(
            fit_intercept=False, max_iter=turns, tol=None, shuffle=False, random_state=0
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return np.asarray(loop.fit(rows, labels, coef_init=start.copy()).coef_[0])

    def separates(weights: Array) -> bool:
        return bool((rows @ weights * labels > 0).all())

    # Where further calls would be felt, one call settles the usual case of overlapping classes.
    if epochs * rows.size < 20 * _CALL_ENTRIES and not separates(last := run(weights, epochs)):
        return last, False
    for stop in sorted({epochs // 8, epochs - 1, epochs} - {0}):
        if separates(weights):
            return weights, True
        weights, done = run(weights, stop - done), stop
    return weights, False


class _Scan:
    """Segments read round and round, until a whole turn has no mistake or the epochs are spent."""

    def __init__(self, signed: Array, sizes: Array, epochs: int) -> None:
        self.rows = signed
        self.sizes, self.starts, self.limit = sizes, np.cumsum(sizes) - sizes, epochs * sizes
        self.weights = np.zeros((len(sizes), signed.shape[1]))
        self.visited = np.zeros(len(sizes), np.intp)
        self.clean_until = sizes.copy()
        self.goal = sizes.copy()

    def segment(self, index: int) -> Array:
        return self.rows[self.starts[index] :][: self.sizes[index]]

    def advance_all(self, active: Array, gaps: Array, steps: int) -> Array:
        """Each segment takes its steps with a window that suits its gap. Returns the windows."""
        choice = np.minimum(np.searchsorted(_WINDOWS, 1.5 * gaps), len(_WINDOWS) - 1)
        for level, window in enumerate(_WINDOWS):
            group, entries = active[choice == level], self.rows.shape[1] * window
            if level + 1 < len(_WINDOWS) and 4 * len(group) * entries < _STEP_ENTRIES:
                choice[choice == level] += 1
                continue
            for part in slices(len(group), entries, 1 << 17):
                self.advance(group[part], window, steps)
        return np.take(_WINDOWS, choice)

    def advance(self, group: Array, window: int, steps: int) -> None:
        ahead = np.arange(window)
        sizes, starts, limit = self.sizes[group], self.starts[group], self.limit[group]
        weights, visited = self.weights[group], self.visited[group]
        clean_until = self.clean_until[group]
        # The extra column stops the search where the window holds no mistake.
        wrong = np.ones((len(group), window + 1), bool)
        for _ in range(steps):
            position = visited % sizes
            room = np.minimum(sizes - position, window) * (visited < limit)
            position += starts
            coming = self.rows.take(position[:, None] + ahead, axis=0, mode="clip")
            np.less_equal((coming @ weights[:, :, None])[..., 0], 0, out=wrong[:, :-1])
            first = wrong.argmax(axis=1)
            mistake = first < room
            visited += np.minimum(first + 1, room)
            position += first
            weights += self.rows.take(position, axis=0, mode="clip") * mistake[:, None]
            clean_until = np.where(mistake, visited + sizes, clean_until)
        self.weights[group], self.visited[group] = weights, visited
        self.clean_until[group], self.goal[group] = clean_until, np.minimum(clean_until, limit)
