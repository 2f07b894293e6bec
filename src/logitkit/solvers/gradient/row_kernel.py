"""The compiled loop of stochastic gradient descent. Tests compare it with the families."""

from math import exp, expm1, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.compiling import kernel, prefetch

BINOMIAL, MULTINOMIAL, ORDINAL = range(3)
# The family, the batch size, whether the penalty is uniform, and `min_norm`.
USUAL_MODE = BINOMIAL, 1, True, 0.0
# Shuffled rows lie anywhere in memory, so each is prefetched this many rows ahead.
_ROWS_AHEAD = 3
_MIN_WIDTH = 1e-6  # Between ordinal thresholds.


@kernel
def _sigmoid(z: float) -> float:
    return 1.0 / (1.0 + exp(-z))


@kernel
def _differentiate(
    family: int,
    y: int,
    weight: float,
    eta: Floats,
    intercepts: Floats,
    by_intercept: Floats,
    min_width: float,
) -> None:
    """Overwrite one row's `eta` with the loss's derivatives, and add to `by_intercept`."""
    if family == MULTINOMIAL:
        largest, total = -np.inf, 0.0
        for a in range(len(eta)):
            eta[a] += intercepts[a]
            largest = max(largest, eta[a])
        for a in range(len(eta)):
            eta[a] = exp(eta[a] - largest)
            total += eta[a]
        for a in range(len(eta)):
            eta[a] = weight * (eta[a] / total - (a == y))
            by_intercept[a] += eta[a]
        return
    has_lower, has_upper = y > 0, y < len(intercepts)
    over = _sigmoid(intercepts[y - 1] - eta[0]) if has_lower else 0.0
    under = _sigmoid(eta[0] - intercepts[y]) if has_upper else 0.0
    by_width = 0.0
    if has_lower and has_upper:  # The derivative is capped, as it is unbounded at zero width.
        by_width = 1 / expm1(max(intercepts[y] - intercepts[y - 1], min_width))
    eta[0] = weight * (under - over)
    if has_lower:
        by_intercept[y - 1] += weight * (over + by_width)
    if has_upper:
        by_intercept[y] -= weight * (under + by_width)


@kernel
def _penalise(coef: Floats, j: int, penalty: Floats, times: int) -> None:
    """Decay, soft-threshold and clip a column's coefficients, `times` times over."""
    decay, l1, lower, upper = penalty[j, 0], penalty[j, 1], penalty[j, 2], penalty[j, 3]
    for a in range(len(coef) if times else 0):
        value = coef[a, j]
        value = min(max(np.sign(value) * max(decay * abs(value) - l1, 0.0), lower), upper)
        if times > 1 and value != 0:
            power = 1.0 if decay == 1 else decay ** float(times - 1)
            l1_total = l1 * (times - 1 if decay == 1 else (1 - power) / (1 - decay))
            value = min(max(np.sign(value) * max(power * abs(value) - l1_total, 0.0), lower), upper)
        coef[a, j] = value


@kernel
def descend_rows(
    entries: Floats,
    columns: Integers | None,
    starts: Integers,
    stops: Integers,
    y: Integers,
    weights: Floats,
    offsets: Floats,
    intercepts: Floats,
    coef: Floats,
    penalty: Floats,
    rate: float,
    intercept_rate: float,
    mode: tuple[int, int, bool, float] | None,
) -> tuple[int, bool]:
    """Take gradient steps through rows `starts` to `stops`, which are dense if `columns` is None.

    Each row of `penalty` holds one step's weight decay, soft threshold and bounds. A uniform decay
    is kept as one scale factor, and any other penalty is applied lazily, when a sparse column is
    next used. So a step costs only its rows' entries. Return the number of steps taken, and whether
    a step's gradient norm was below `min_norm`.

    A `mode` of None means `USUAL_MODE`, which is then compiled as constants and is a third faster.
    """
    family, batch_size, is_uniform, min_norm = USUAL_MODE if mode is None else mode
    k, p = 1 if mode is None else len(coef), coef.shape[1]
    residuals = np.empty((batch_size, k))
    by_intercept = np.zeros(len(intercepts))
    penalised_until = np.zeros(p, np.int64)
    before = np.empty((k, p))
    is_lazy = columns is not None and not is_uniform and min_norm == 0
    scale, steps, stopped = 1.0, 0, False
    while steps * batch_size < len(y) and not stopped:
        first = steps * batch_size
        size = min(batch_size, len(y) - first)
        for i in range(first, first + size):
            start, stop, row = starts[i], stops[i], i - first
            ahead = min(i + _ROWS_AHEAD, len(y) - 1)
            for e in range(np.int64(starts[ahead]), np.int64(stops[ahead]), 8):
                prefetch(entries, e)
                if columns is not None:
                    prefetch(columns, e)
            if columns is not None and mode is not None and is_lazy:
                for e in range(start, stop):
                    _penalise(coef, columns[e], penalty, steps - penalised_until[columns[e]])
                    penalised_until[columns[e]] = steps
            for a in range(k):
                total = 0.0
                for e in range(start, stop):
                    total += entries[e] * coef[a, e - start if columns is None else columns[e]]
                residuals[row, a] = scale * total + offsets[i]
            weight = weights[i] / size
            if family == BINOMIAL:
                residuals[row, 0] = weight * (_sigmoid(residuals[row, 0] + intercepts[0]) - y[i])
                by_intercept[0] += residuals[row, 0]
            elif mode is not None:
                eta = residuals[row]
                _differentiate(family, y[i], weight, eta, intercepts, by_intercept, rate * weight)

        for a in range(k if min_norm else 0):
            for j in range(p):
                before[a, j] = coef[a, j]
        scale *= penalty[0, 0] if is_uniform else 1.0
        for i in range(first, first + size):
            start, stop = starts[i], stops[i]
            for a in range(k):
                factor = rate * residuals[i - first, a] / scale
                if is_uniform:
                    for e in range(start, stop):
                        coef[a, e - start if columns is None else columns[e]] -= factor * entries[e]
                    continue
                for e in range(start, stop):  # The decay that follows must not shrink this change.
                    at = e - start if columns is None else columns[e]
                    coef[a, at] -= factor * entries[e] / penalty[at, 0]
        squared_step = 0.0
        for b in range(1 if mode is None else len(intercepts)):
            intercepts[b] -= intercept_rate * by_intercept[b]
            squared_step += (intercept_rate * by_intercept[b]) ** 2
            by_intercept[b] = 0.0
            if family == ORDINAL and b > 0:
                intercepts[b] = max(intercepts[b], intercepts[b - 1] + _MIN_WIDTH)
        steps += 1

        is_last = steps * batch_size >= len(y)
        if is_last or min_norm or scale < 1e-9 or not (is_uniform or is_lazy):
            for j in range(p):
                if mode is not None and not is_uniform:
                    _penalise(coef, j, penalty, steps - penalised_until[j])
                    penalised_until[j] = steps
                for a in range(k):
                    coef[a, j] *= scale
                    squared_step += (coef[a, j] - before[a, j]) ** 2 if min_norm else 0.0
            scale, stopped = 1.0, sqrt(squared_step) < rate * min_norm
    return steps, stopped
