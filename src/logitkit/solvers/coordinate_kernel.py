"""Coordinate descent on a quadratic with kinks. It never sees a row of data."""

from logitkit.arrays import Floats, Integers
from logitkit.compiling import kernel


@kernel
def descend(
    values: Floats,
    start: Floats,
    gradient: Floats,
    kinks: Floats,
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
            old, score, column = values[i], cells[0, i], cells[1, i]
            slope = gradient[i] + diagonal[i] * (old - start[i])
            if score >= 0:
                for other in range(len(pattern)):
                    slope += pattern[score, other] * by_gram[other, column]
            for r in range(len(signs)):
                slope += rows[i, r] * by_rows[r]

            l1, lower, upper = kinks[0, i], kinks[1, i], kinks[2, i]
            pull = curvatures[i] * old - slope
            new = 0.0
            if pull > l1:
                new = (pull - l1) / curvatures[i]
            elif pull < -l1:
                new = (pull + l1) / curvatures[i]
            new = lower if new < lower else upper if new > upper else new
            change = new - old
            if change == 0:
                continue

            values[i] = new
            latest -= change * (slope + curvatures[i] * change / 2) + l1 * (abs(new) - abs(old))
            if score >= 0:
                for j in range(len(gram)):
                    by_gram[score, j] += change * gram[column, j]
            for r in range(len(signs)):
                by_rows[r] += change * signs[r] * rows[i, r]
        gain += latest
        if sweep * latest <= share * gain:
            return True
        foreseen = latest * min(latest / previous, 1.0) ** float(max_sweeps - sweep)
        if may_give_up and sweep >= 4 and max_sweeps * foreseen > share * gain:
            break
    return False
