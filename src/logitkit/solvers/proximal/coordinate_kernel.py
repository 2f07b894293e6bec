"""Coordinate descent on a quadratic with kinks, given as a matrix or by sparse columns."""

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.compiling import kernel


@kernel
def _improved(
    old: float, slope: float, curvature: float, nonsmooth: Floats, i: int
) -> tuple[float, float]:
    """The best value of one coordinate, and the gain."""
    l1, lower, upper = nonsmooth[0, i], nonsmooth[1, i], nonsmooth[2, i]
    pull = curvature * old - slope
    new = 0.0
    if pull > l1:
        new = (pull - l1) / curvature
    elif pull < -l1:
        new = (pull + l1) / curvature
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
    pattern: Floats,
    gram: Floats,
    cells: Integers,
    by_gram: Floats,
    rows: Floats,
    signs: Floats,
    by_rows: Floats,
    max_sweeps: int,
    may_give_up: bool,
    share: float,
    gain: float,
) -> bool:
    """Improve `values` in place, and return whether the gain has settled to within `share`.

    The matrix is diag(`diagonal`) + kron(`pattern`, `gram`) + `rows` diag(`signs`) `rows`', with
    `curvatures` on its diagonal. `cells` holds each value's place in pattern and in gram, or -1.
    `by_gram` and `by_rows` hold the step so far times `gram` and times `rows` and `signs`.
    With `may_give_up`, it stops as soon as it seems too slow to settle in `max_sweeps`.
    """
    latest = 0.0
    for sweep in range(1, max_sweeps + 1):
        previous, latest = latest, 0.0
        for i in range(len(values)):
            old, equation, column = values[i], cells[0, i], cells[1, i]
            slope = gradient[i] + diagonal[i] * (old - start[i])
            if equation >= 0:
                for other in range(len(pattern)):
                    slope += pattern[equation, other] * by_gram[other, column]
            for r in range(len(signs)):
                slope += rows[i, r] * by_rows[r]

            values[i], more = _improved(old, slope, curvatures[i], nonsmooth, i)
            change = values[i] - old
            if change == 0:
                continue

            latest += more
            if equation >= 0:
                for j in range(len(gram)):
                    by_gram[equation, j] += change * gram[column, j]
            for r in range(len(signs)):
                by_rows[r] += change * signs[r] * rows[i, r]
        gain += latest
        if sweep * latest <= share * gain:
            return True
        foreseen = latest * min(latest / previous, 1.0) ** float(max_sweeps - sweep)
        if may_give_up and sweep >= 4 and max_sweeps * foreseen > share * gain:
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
    stiffness: Floats,
    tilts: Floats,
    nonsmooth: Floats,
    n_sweeps: int,
) -> tuple[float, float]:
    """Improve `values` in place, as if each column had its mean taken from it.

    `residuals` and `weights` are each row's slope and curvature, and `squares` each centred
    column's curvature. A value's own penalty has the slope `tilts + stiffness * value`.
    Return how far the centring has lowered every score, and the gain.
    """
    total, weight = 0.0, 0.0
    for i in range(len(residuals)):
        total += residuals[i]
        weight += weights[i]
    shift, gain = 0.0, 0.0
    for _ in range(n_sweeps):
        for j in movable:
            old, curvature = values[j], squares[j] + stiffness[j]
            if not curvature > 0:
                continue
            slope = tilts[j] + stiffness[j] * old - means[j] * (total + weight * shift)
            for e in range(starts[j], starts[j + 1]):
                slope += entries[e] * residuals[rows[e]]
            values[j], more = _improved(old, slope, curvature, nonsmooth, j)
            change = values[j] - old
            if change == 0:
                continue

            for e in range(starts[j], starts[j + 1]):
                residuals[rows[e]] += change * entries[e] * weights[rows[e]]
            shift += change * means[j]
            gain += more
    return shift, gain
