"""Many logistic regressions at once, by Newton's method with a line search.

Each minimises Σ_i log(1 + exp(−m_i)) + ridge·‖w‖²/2, with the margins m_i = y_i·(wᵀx_i + b).

The rows are *separated* if some direction raises a margin and lowers none. The likelihood then has
no maximum (Albert and Anderson, 1984), and only the ridge keeps the weights finite. A step without
the ridge tells the two cases apart: it raises some margin by about 1 however far the fit has gone,
whereas at a maximum it moves nothing.
"""

import numpy as np

from mcengine.engine.arrays import Array, ratio, row_dot, slices

# A ridge of up to this size stands for none, so a fit that rests on it has not converged.
NO_RIDGE = 1e-6
# On separated rows, a step without the ridge moves some margin by more than this.
SEPARATED_STEP = 0.3
_MOST_STEPS = 100
# On the Newton decrement over the loss. The step that meets it is still taken, which squares it.
_TOLERANCE = 1e-9
# Far from the minimum, conjugate gradients stop at this share of the first squared residual.
_ROUGHEST = 0.05
# From this width on, conjugate gradients beat forming the Hessian of a long segment.
_NARROWEST_ITERATIVE = 10
# From this width on, it pays to form a Hessian as a matrix times its own transpose.
_NARROWEST_SYMMETRIC = 128
# NumPy loops slowly over short rows, so a long and narrow segment is stored column by column.
_WIDEST_BY_COLUMN = 32


def fit_logistic(signed: Array, sizes: Array, ridge: float) -> tuple[Array, Array]:
    """Coefficients (P, d + 1) and convergence (P,), from the rows y·(x, 1) of P segments."""
    width = signed.shape[1]
    coefficients, converged = np.zeros((len(sizes), width)), np.zeros(len(sizes), bool)
    starts = np.cumsum(sizes) - sizes
    # Segments of similar length are padded to one length, and so become one stack of matrices.
    bucket = np.ceil(2 * np.log2(sizes))
    for value in np.unique(bucket):
        members = np.flatnonzero(bucket == value)
        length = sizes[members].max()
        for part in slices(len(members), width * (length + width), 1 << 17):
            chosen = members[part]
            real = np.arange(sizes[chosen].max()) < sizes[chosen, None]
            places = starts[chosen, None] + np.arange(real.shape[1]) * real
            rows, centre = _centred_stack(signed, places, real)
            fit, converged[chosen] = _newton(rows, real.astype(float), ridge)
            fit[:, -1] -= row_dot(fit[:, :-1], centre)
            coefficients[chosen] = fit
    return coefficients, converged


def _centred_stack(signed: Array, places: Array, real: Array) -> tuple[Array, Array]:
    """The rows (P, m, d + 1) at `places`, 0 where they are not `real`, and the centres (P, d).

    Centring moves only the intercept, and keeps the Hessian well conditioned.
    """
    (count, length), width = places.shape, signed.shape[1]
    rows = signed[None, places[0, 0] :][:, :length] if count == 1 else signed.take(places, axis=0)
    if count > 1:
        rows *= real[..., None]
    signs = rows[:, None, :, -1].copy()
    centre = (signs @ rows)[:, 0] / real.sum(axis=1, keepdims=True)
    centre[:, -1] = 0.0
    if width <= _WIDEST_BY_COLUMN < length:
        columns = np.subtract(rows.transpose(0, 2, 1), centre[..., None] * signs, order="C")
        return columns.transpose(0, 2, 1), centre[:, :-1]
    # A large segment that is as good as centred is not worth a copy.
    if _is_large(rows) and ratio(centre[0] ** 2, (rows[0, :64] ** 2).mean(axis=0)).sum() < 0.5:
        return rows, np.zeros((1, width - 1))
    shifted = signs.transpose(0, 2, 1) * -centre[:, None]
    shifted += rows
    return shifted, centre[:, :-1]


def _is_large(rows: Array) -> bool:
    """Whether its steps come from conjugate gradients. No stack holds two segments of this size."""
    return bool(rows.shape[2] >= _NARROWEST_ITERATIVE and rows[0].size > 1 << 16)


def _newton(rows: Array, real: Array, ridge: float) -> tuple[Array, Array]:
    """rows (P, m, d + 1) are y·(x, 1), and zero where `real` (P, m) is 0."""
    count, _, width = rows.shape
    penalty = np.append(np.full(width - 1, ridge), 0.0)
    result, converged = np.zeros((count, width)), np.zeros(count, bool)
    active, fit, margins = np.arange(count), result.copy(), np.zeros(real.shape)
    loss, creeping = _loss(margins, real, fit, penalty), np.zeros(count, bool)
    solver = _ConjugateGradients(rows[0], penalty) if _is_large(rows) else None
    for _ in range(_MOST_STEPS):
        pull, curvature = derivatives(margins, real)
        descent = (pull[:, None] @ rows)[:, 0] - penalty * fit
        if solver and (found := solver.step(curvature[0], descent[0], loss[0])) is not None:
            step = found[None]
        else:
            solver, step = None, _direct_steps(rows, curvature, penalty, descent)
        change = (rows @ step[..., None])[..., 0]
        decrement, growing = row_dot(descent, step), change.max(axis=1) > SEPARATED_STEP
        done = np.abs(decrement) <= _TOLERANCE * loss
        # Margins that still grow while the loss stands still are a sign of separation.
        creeping[active] |= growing & (decrement < 0.05)

        # On separated rows a full step gains only one unit of margin: try a longer one first.
        length = np.where(decrement > 0.5 * loss, 3.0, 1.0)
        if solver and decrement[0] > 0.01 * loss[0]:
            length[:] = best_length(margins[0], change[0], real[0])
        trying = np.flatnonzero(~done)
        for _ in range(40):
            size = length[trying, None]
            moved = fit[trying] + size * step[trying]
            new = _loss(margins[trying] + size * change[trying], real[trying], moved, penalty)
            better = new <= loss[trying] - 1e-4 * length[trying] * decrement[trying]
            loss[trying[better]] = new[better]
            trying = trying[~better]
            if not trying.size:
                break
            length[trying] /= 3
        length[trying] = 0.0
        fit += length[:, None] * step
        margins += length[:, None] * change
        result[active], converged[active] = fit, done
        going = ~done & (length > 0)
        if ridge <= NO_RIDGE and done.any():
            separated = done & (margins >= 0).all(axis=1) & (margins > 0).any(axis=1)
            if (unsure := np.flatnonzero(done & creeping[active] & ~separated)).size:
                separated[unsure] = _separated(rows[unsure], margins[unsure], real[unsure], penalty)
            converged[active[separated]] = False
        if not going.any():
            break
        if not going.all():
            active, rows, real = active[going], rows[going], real[going]
            fit, margins, loss = fit[going], margins[going], loss[going]
    return result, converged


def _loss(margins: Array, real: Array, fit: Array, penalty: Array) -> Array:
    each = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
    loss: Array = row_dot(each, real) + fit**2 @ penalty / 2
    return loss


def derivatives(margins: Array, real: Array | float) -> tuple[Array, Array]:
    """Minus the first derivative of each row's loss in its margin, and the second one."""
    miss = 1 / (1 + np.exp(np.minimum(margins, 200)))
    pull = miss * real
    return pull, pull * (1 - miss)


def best_length(margins: Array, change: Array, real: Array | float) -> float:
    """Nearly the best multiple of a step. Seeking it reads no features, and saves whole steps."""
    length = 1.0
    for _ in range(3):
        pull, curvature = derivatives(margins + length * change, real)
        gain = pull @ change / (curvature @ change**2 + 1e-100)
        length += float(np.clip(gain, -length / 2, length))
    return length


def _separated(rows: Array, margins: Array, real: Array, penalty: Array) -> Array:
    """For each fit (P,), whether a step that ignores the ridge's pull would still move it."""
    pull, curvature = derivatives(margins, real)
    step = _direct_steps(rows, curvature, penalty, (pull[:, None] @ rows)[:, 0])
    return np.asarray((rows @ step[..., None]).max(axis=(1, 2)) > SEPARATED_STEP)


def _direct_steps(rows: Array, curvature: Array, penalty: Array, descent: Array) -> Array:
    """H⁻¹·descent for a stack of Hessians H = rowsᵀ·diag(curvature)·rows + diag(penalty)."""
    if len(penalty) < _NARROWEST_SYMMETRIC:
        hessian = rows.transpose(0, 2, 1) @ (rows * curvature[..., None])
    else:
        scaled = rows * np.sqrt(curvature)[..., None]
        hessian = scaled.transpose(0, 2, 1) @ scaled
    diagonal = np.arange(len(penalty))
    # The relative nudge keeps it invertible where rounding swallows the ridge.
    hessian[:, diagonal, diagonal] *= 1 + 1e-13
    hessian[:, diagonal, diagonal] += penalty + 1e-100
    return np.linalg.solve(hessian, descent[..., None])[..., 0]


class _ConjugateGradients:
    """Such steps for one segment: rough far from the minimum, and fine near it.

    They read the rows in single precision, which may slow Newton's method but not move its limit.
    """

    def __init__(self, rows: Array, penalty: Array) -> None:
        self.penalty = penalty
        with np.errstate(over="ignore", invalid="ignore"):
            self.rows = rows.astype(np.float32)
            self.squares = np.einsum("ij,ij->j", self.rows, self.rows)

    @np.errstate(over="ignore", invalid="ignore")
    def step(self, curvature: Array, descent: Array, loss: float) -> Array | None:
        """None if forming the Hessian would have been cheaper."""
        rows, penalty, curvature = self.rows, self.penalty, curvature.astype(np.float32)
        diagonal = float(curvature.mean()) * self.squares + penalty + 1e-100
        # Rows far from the boundary bend the loss by next to nothing.
        if (bending := curvature > 1e-6 * curvature.max()).mean() < 0.8:
            rows, curvature = rows[bending], curvature[bending]
        step, residual = np.zeros(len(descent)), descent.copy()
        direction = residual / diagonal
        first = size = residual @ direction
        for _ in range(max(len(descent) // 4, 8)):
            gain = max(float(descent @ step) / loss, 1e-300)
            if step.any() and size <= first * min(max(gain, _TOLERANCE**2 / gain), _ROUGHEST):
                return step
            pushed = _hessian_times(rows, curvature, direction) + penalty * direction
            if not 0 < (bend := direction @ pushed) < np.inf:
                break
            step += size / bend * direction
            residual -= size / bend * pushed
            scaled = residual / diagonal
            size, earlier = residual @ scaled, size
            direction = scaled + size / earlier * direction
        return None


def _hessian_times(rows: Array, curvature: Array, vector: Array) -> Array:
    """rowsᵀ·diag(curvature)·rows·vector, in parts that are still in the cache when read again."""
    single, product = vector.astype(np.float32), np.zeros(len(vector))
    for part in slices(len(rows), len(vector), 1 << 17):
        product += (curvature[part] * (rows[part] @ single)) @ rows[part]
    return product
