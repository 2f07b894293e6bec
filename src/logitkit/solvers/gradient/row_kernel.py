"""Per-row descent, compiled. The tests hold its derivatives to those of the families."""

from math import exp, expm1, sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit._utils.compiling import kernel, prefetch

BINOMIAL, MULTINOMIAL, ORDINAL = range(3)
# The family, the batch size, whether the penalty is uniform, and `least_norm`.
USUAL_MODE = BINOMIAL, 1, True, 0.0
# Shuffled rows lie anywhere in memory, so each is asked for this long before its turn.
_ROWS_AHEAD = 3
_LEAST_GAP = 1e-6  # Between ordinal thresholds.


@kernel
def _sigmoid(z: float) -> float:
    return 1.0 / (1.0 + exp(-z))


@kernel
def _differentiate(
    family: int,
    label: int,
    weight: float,
    eta: Floats,
    intercepts: Floats,
    by_intercept: Floats,
    least_gap: float,
) -> None:
    """Replace one row's scores by the loss's derivatives, and add those by the intercepts."""
    if family == MULTINOMIAL:
        top, total = -np.inf, 0.0
        for a in range(len(eta)):
            eta[a] += intercepts[a]
            top = max(top, eta[a])
        for a in range(len(eta)):
            eta[a] = exp(eta[a] - top)
            total += eta[a]
        for a in range(len(eta)):
            eta[a] = weight * (eta[a] / total - (a == label))
            by_intercept[a] += eta[a]
        return
    has_lower, has_upper = label > 0, label < len(intercepts)
    over = _sigmoid(intercepts[label - 1] - eta[0]) if has_lower else 0.0
    under = _sigmoid(eta[0] - intercepts[label]) if has_upper else 0.0
    gap = 0.0
    if has_lower and has_upper:  # Near zero, a gap's steep slope would fling its thresholds apart.
        gap = 1 / expm1(max(intercepts[label] - intercepts[label - 1], least_gap))
    eta[0] = weight * (under - over)
    if has_lower:
        by_intercept[label - 1] += weight * (over + gap)
    if has_upper:
        by_intercept[label] -= weight * (under + gap)


@kernel
def _penalise(coef: Floats, j: int, penalty: Floats, times: int) -> None:
    """Decay, soft-threshold and clip a column's coefficients, `times` times over."""
    decay, cut, lower, upper = penalty[j, 0], penalty[j, 1], penalty[j, 2], penalty[j, 3]
    for a in range(len(coef) if times else 0):
        value = coef[a, j]
        value = min(max(np.sign(value) * max(decay * abs(value) - cut, 0.0), lower), upper)
        if times > 1 and value != 0:
            power = 1.0 if decay == 1 else decay ** float(times - 1)
            cuts = cut * (times - 1 if decay == 1 else (1 - power) / (1 - decay))
            value = min(max(np.sign(value) * max(power * abs(value) - cuts, 0.0), lower), upper)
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
    """Step through rows, from `starts` to `stops`, dense if there are no `columns`.

    Each row of `penalty` holds one step's decay, cut and bounds. A uniform decay is kept apart as
    one scale; any other penalty reaches a sparse column when it is next used. So a step costs only
    its rows' entries. Return the steps taken, and whether one's gradient was under `least_norm`.

    No `mode` stands for `USUAL_MODE`. It is then compiled as constants, for a third more speed.
    """
    family, batch_size, is_uniform, least_norm = USUAL_MODE if mode is None else mode
    k, p = 1 if mode is None else len(coef), coef.shape[1]
    residuals = np.empty((batch_size, k))
    by_intercept = np.zeros(len(intercepts))
    penalised_until = np.zeros(p, np.int64)
    before = np.empty((k, p))
    is_lazy = columns is not None and not is_uniform and least_norm == 0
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
                _differentiate(
                    family,
                    y[i],
                    weight,
                    residuals[row],
                    intercepts,
                    by_intercept,
                    rate * weight,
                )

        for a in range(k if least_norm else 0):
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
        moved = 0.0
        for b in range(1 if mode is None else len(intercepts)):
            intercepts[b] -= intercept_rate * by_intercept[b]
            moved, by_intercept[b] = moved + (intercept_rate * by_intercept[b]) ** 2, 0.0
            if family == ORDINAL and b > 0:
                intercepts[b] = max(intercepts[b], intercepts[b - 1] + _LEAST_GAP)
        steps += 1

        is_last = steps * batch_size >= len(y)
        if is_last or least_norm or scale < 1e-9 or not (is_uniform or is_lazy):
            for j in range(p):
                if mode is not None and not is_uniform:
                    _penalise(coef, j, penalty, steps - penalised_until[j])
                    penalised_until[j] = steps
                for a in range(k):
                    coef[a, j] *= scale
                    moved += (coef[a, j] - before[a, j]) ** 2 if least_norm else 0.0
            scale, stopped = 1.0, sqrt(moved) < rate * least_norm
    return steps, stopped
