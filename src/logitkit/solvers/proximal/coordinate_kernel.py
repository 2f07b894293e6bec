"""Compiled coordinate descent on a penalised quadratic, given as a matrix or by sparse columns."""

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.compiling import kernel


@kernel
def _coordinate_minimum(
    old: float, slope: float, curvature: float, nonsmooth: Floats, i: int
) -> tuple[float, float]:
    """Minimise over one coordinate by soft thresholding. Return its value and the decrease."""
    l1, lower, upper = nonsmooth[0, i], nonsmooth[1, i], nonsmooth[2, i]
    target = curvature * old - slope
    new = 0.0
    if target > l1:
        new = (target - l1) / curvature
    elif target < -l1:
        new = (target + l1) / curvature
    new = lower if new < lower else upper if new > upper else new
    change = new - old
    return new, -change * (slope + curvature * change / 2) - l1 * (abs(new) - abs(old))


@kernel
def descend(
    values: Floats,
    start: Floats,
    gradient: Floats,
    nonsmooth: Floats,
    curvatures: Floats,
    diagonal: Floats,
    eta_hessian: Floats,
    gram: Floats,
    kron_indices: Integers,
    by_gram: Floats,
    rows: Floats,
    signs: Floats,
    by_rows: Floats,
    max_sweeps: int,
    may_give_up: bool,
    tolerance: float,
    decrease: float,
) -> bool:
    """Improve `values` in place. Return whether the decrease has converged to within `tolerance`.

    The matrix is diag(`diagonal`) + kron(`eta_hessian`, `gram`) + `rows` diag(`signs`) `rows`',
    with `curvatures` on its diagonal. `kron_indices` holds each value's index in the two Kronecker
    factors, or -1. `by_gram` and `by_rows` hold the step so far times `gram`, and times `rows` and
    `signs`. With `may_give_up`, descent stops once it seems too slow to converge in `max_sweeps`.
    """
    latest = 0.0
    for sweep in range(1, max_sweeps + 1):
        previous, latest = latest, 0.0
        for i in range(len(values)):
            old, equation, column = values[i], kron_indices[0, i], kron_indices[1, i]
            slope = gradient[i] + diagonal[i] * (old - start[i])
            if equation >= 0:
                for other in range(len(eta_hessian)):
                    slope += eta_hessian[equation, other] * by_gram[other, column]
            for r in range(len(signs)):
                slope += rows[i, r] * by_rows[r]

            values[i], extra = _coordinate_minimum(old, slope, curvatures[i], nonsmooth, i)
            change = values[i] - old
            if change == 0:
                continue

            latest += extra
            if equation >= 0:
                for j in range(len(gram)):
                    by_gram[equation, j] += change * gram[column, j]
            for r in range(len(signs)):
                by_rows[r] += change * signs[r] * rows[i, r]
        decrease += latest
        if sweep * latest <= tolerance * decrease:
            return True
        predicted = latest * min(latest / previous, 1.0) ** float(max_sweeps - sweep)
        if may_give_up and sweep >= 4 and max_sweeps * predicted > tolerance * decrease:
            break
    return False


@kernel
def sweep_columns(
    starts: Integers,
    rows: Integers,
    entries: Floats,
    movable: Integers,
    values: Floats,
    residuals: Floats,
    weights: Floats,
    means: Floats,
    squares: Floats,
    ridge: Floats,
    linear: Floats,
    nonsmooth: Floats,
    n_sweeps: int,
) -> tuple[float, float]:
    """Improve `values` in place, centring each sparse column implicitly.

    `residuals` and `weights` are each row's first and second derivatives, and `squares` is each
    centred column's curvature. A value's smooth penalty has derivative `linear + ridge * value`.
    Return how far the centring has lowered every linear predictor, and the objective's decrease.
    """
    total, weight = 0.0, 0.0
    for i in range(len(residuals)):
        total += residuals[i]
        weight += weights[i]
    shift, decrease = 0.0, 0.0
    for _ in range(n_sweeps):
        for j in movable:
            old, curvature = values[j], squares[j] + ridge[j]
            if not curvature > 0:
                continue
            slope = linear[j] + ridge[j] * old - means[j] * (total + weight * shift)
            for e in range(starts[j], starts[j + 1]):
                slope += entries[e] * residuals[rows[e]]
            values[j], extra = _coordinate_minimum(old, slope, curvature, nonsmooth, j)
            change = values[j] - old
            if change == 0:
                continue

            for e in range(starts[j], starts[j + 1]):
                residuals[rows[e]] += change * entries[e] * weights[rows[e]]
            shift += change * means[j]
            decrease += extra
    return shift, decrease
