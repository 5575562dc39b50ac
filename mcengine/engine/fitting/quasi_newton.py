"""One large logistic regression on complete rows, by L-BFGS in single precision.

Its time is that of reading the rows, once for each step, so they are held in one copy of half the
size. It stops a few thousandths of a standard error from the maximum. Rows that are nearly
collinear or seem separated need more care, and are left to `newton`.
"""

import numpy as np

from mcengine.engine.arrays import Array, slices
from mcengine.engine.fitting.newton import SEPARATED_STEP, best_length, derivatives
from mcengine.engine.populations.base import Sample

_FEWEST_ENTRIES, _FEWEST_ROWS_PER_COLUMN, _NARROWEST = 1 << 18, 5, 10
_MOST_STEPS = 80
# A step of this many standard errors is the last.
_TOLERANCE = 0.005
# The curvatures have roughly settled once a step gains less than this for each row.
_SETTLED_GAIN = 0.02
# Of the correlations. A rough fit would miss a signal in a direction that varies less.
_SMALLEST_EIGENVALUE = 0.002


def is_large(sample: Sample) -> bool:
    n, width = len(sample.positive), int(sample.observed.shape[1]) + 1
    return n * width > _FEWEST_ENTRIES and _NARROWEST <= width <= n / _FEWEST_ROWS_PER_COLUMN


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def fit_large_logistic(sample: Sample, ridge: float) -> Array | None:
    """The weights and then the intercept, or None if it declines."""
    rows, centre = _signed_rows(sample)
    (n, width), penalty = rows.shape, np.append(np.full(len(centre), ridge), 0.0)
    hessian, fit, margins = _RoughHessian(rows, penalty), np.zeros(width), np.zeros(n)
    descent = (np.full(n, 0.5, np.float32) @ rows).astype(float)
    for _ in range(_MOST_STEPS):
        step = hessian.solve(descent)
        change, reached = _try_step(rows, margins, step)
        reached -= penalty * (fit + step)
        length = descent @ step / ((descent - reached) @ step)
        far = (gain := length * descent @ step) > _SETTLED_GAIN * n
        if far and length**2 * penalty @ step**2 < 0.01 * gain:  # That search ignores the ridge.
            length *= best_length(margins, length * change, 1.0)
        fit += length * step
        margins += length * change
        if far or not 0.5 < length < 2:
            reached = derivatives(margins, 1.0)[0].astype(np.float32) @ rows - penalty * fit
        else:
            # The gradient is nearly linear along a short step, and the next pass mends the error.
            reached = descent + length * (reached - descent)
        hessian.pairs.append((length * step, descent - reached))
        descent = reached
        if not far and hessian.root is None and not hessian.refine(derivatives(margins, 1.0)[1]):
            break
        # Margins that still grow while the loss stands still are a sign of separation.
        creeping = gain < 0.05 and length * change.max() > SEPARATED_STEP
        if creeping or not (gain > 0 and margins.min() < 0):
            break
        if gain < _TOLERANCE**2:
            return np.append(fit[:-1], fit[-1] - fit[:-1] @ centre)
    return None


def _signed_rows(sample: Sample) -> tuple[Array, Array]:
    """The rows y·(x − centre, 1), and a centre that is near enough to the mean."""
    n, d = sample.observed.shape
    centre = sample.take(slice(0, n, max(1, n // (d + 200)))).x.mean(axis=0)
    rows, signs = np.empty((n, d + 1), np.float32), 2 * sample.positive.astype(np.float32) - 1
    for part in slices(n, d):
        np.subtract(sample.take(part).x, centre, out=rows[part, :d])
        rows[part, d] = 1.0
        rows[part] *= signs[part, None]
    return rows, centre


def _try_step(rows: Array, margins: Array, step: Array) -> tuple[Array, Array]:
    """The change of the margins and the likelihood's gradient there, from one pass."""
    single, change, gradient = step.astype(np.float32), np.empty(len(rows)), np.zeros(len(step))
    for part in slices(len(rows), len(step), 1 << 17):
        change[part] = rows[part] @ single
        gradient += (1 / (1 + np.exp(margins[part] + change[part]))).astype(np.float32) @ rows[part]
    return change, gradient


class _RoughHessian:
    """A diagonal at first and a matrix later, corrected by what each step did to the gradient."""

    def __init__(self, rows: Array, penalty: Array) -> None:
        self.rows, self.penalty, self.squares = rows, penalty, np.einsum("ij,ij->j", rows, rows)
        self.root: Array | None = None
        self.pairs: list[tuple[Array, Array]] = []

    def refine(self, curvature: Array) -> bool:
        """The most curved rows now count in full. False if they are nearly collinear."""
        from scipy.linalg.blas import ssyrk
        from scipy.linalg.lapack import spotrf

        n, count = len(self.rows), 3 * len(self.penalty) // 2 + 100
        # The most curved of very many rows would all lie on the boundary, and so seem collinear.
        pool = np.arange(0, n, max(1, n // (5 * count)))
        chosen = pool[np.argsort(-curvature[pool])[:count]]
        gram = ssyrk(curvature[chosen].mean() * n / len(pool), self.rows[chosen].T, lower=True)
        own, share = gram.diagonal().copy(), curvature[chosen].sum() / curvature[pool].sum()
        np.fill_diagonal(gram, (1 - _SMALLEST_EIGENVALUE) * own + 1e-30)
        collinear = spotrf(gram, lower=True, clean=False)[1]  # It fails on an indefinite matrix.
        others = max(1 - share, 0.01) * curvature.mean() * self.squares
        np.fill_diagonal(gram, own + others + self.penalty)
        self.root = spotrf(gram, lower=True, clean=False, overwrite_a=True)[0]
        self.pairs.clear()
        return not collinear

    def _first_guess(self, descent: Array) -> Array:
        from scipy.linalg.blas import strsv

        if (root := self.root) is None:
            return np.asarray(descent / (self.squares / 4 + self.penalty))
        return np.asarray(strsv(root, strsv(root, descent, lower=1), lower=1, trans=1), float)

    def solve(self, descent: Array) -> Array:
        """Roughly H⁻¹·descent, by the two loops of Nocedal (1980)."""
        shares = []
        for earlier, rise in reversed(self.pairs):
            shares.append(earlier @ descent / (earlier @ rise))
            descent = descent - shares[-1] * rise
        step = self._first_guess(descent)
        for earlier, rise in self.pairs[-1:]:
            step *= earlier @ rise / (rise @ self._first_guess(rise))
        for earlier, rise in self.pairs:
            step += (shares.pop() - rise @ step / (earlier @ rise)) * earlier
        return step
