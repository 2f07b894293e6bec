"""Minimise a quadratic plus kinks: coordinate descent finds the face, and a solve its minimum."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.cholesky import solver_of
from logitkit.core.penalty import NonSmooth

# Up to the first size a solve is cheap enough always to be made; past the second it never is.
_SMALL_ACTIVE_SET = 128
_LARGE_ACTIVE_SET = 4096
_MAX_ROUNDS = 40
_FEW_ROUNDS = 2
_SETTLED = 1e-3


@dataclass
class Quadratic:
    """The matrix diag(`diagonal`) + kron(`pattern`, `gram`) + `rows`' diag(`signs`) `rows`."""

    diagonal: Floats
    pattern: Floats
    gram: Floats
    indices: Integers  # Of the last entries within the Kronecker product. The others have no part.
    rows: Floats
    signs: Floats
    quick_gram: Floats  # The same, in single precision if it has no more digits than that.

    def learnt(self, steps: Floats, changes: Floats, ridge: Floats) -> "Quadratic":
        """Rescale by the latest step, add the ridge, and make a BFGS update for each step."""
        products = self._times(steps, self._by_gram(steps, self.quick_gram))
        found = steps[-1].dot(changes[-1])
        if len(self.gram):
            scale = found / steps[-1].dot(products[-1])
        else:
            scale = changes[-1].dot(changes[-1] / self.diagonal) / found
        scale = scale if 1e-3 < scale < 1e3 else 1.0
        products, changes = scale * products + ridge * steps, changes + ridge * steps

        rows = np.zeros((2 * len(steps), len(ridge)))
        signs = np.tile([1.0, -1.0], len(steps))
        for i, (step, change, expected) in enumerate(zip(steps, changes, products, strict=True)):
            expected += (rows[: 2 * i].dot(step) * signs[: 2 * i]).dot(rows[: 2 * i])
            found, foreseen = step.dot(change), step.dot(expected)
            if 0 < 1e-6 * foreseen < found < 1e6 * foreseen:
                rows[2 * i], rows[2 * i + 1] = change / sqrt(found), expected / sqrt(foreseen)
        diagonal, pattern = scale * self.diagonal + ridge, scale * self.pattern
        return replace(self, diagonal=diagonal, pattern=pattern, rows=rows, signs=signs)

    def minimise(
        self, start: Floats, gradient: Floats, nonsmooth: NonSmooth | None, plenty: float
    ) -> tuple[Floats, float]:
        """Return the best step from `start`, and its gain. A gain of `plenty` is not perfected."""
        if nonsmooth is None:
            matrix = self._block(np.arange(len(start))).astype(float, copy=False)
            step = -solver_of(matrix)(gradient)
            return step, -float(gradient.dot(step)) / 2
        from logitkit.solvers.proximal.active_set import are_active, minimise_on_active_set

        values, gain = start.copy(), 0.0
        for rounds in range(1, _MAX_ROUNDS + 1):
            settled, slopes = self._descend(values, start, gradient, nonsmooth, gain)
            step, gain_before = values - start, gain
            gain = -float((gradient + slopes).dot(step)) / 2 - nonsmooth.change(start, step)
            active = np.flatnonzero(are_active(values, nonsmooth))
            if not (
                len(self.gram)
                and 0 < len(active) <= (_SMALL_ACTIVE_SET if settled else _LARGE_ACTIVE_SET)
            ):
                break
            if rounds > 1 and gain - gain_before <= _SETTLED * gain:
                break
            matrix = self._block(active)
            values[active], more = minimise_on_active_set(
                matrix, values[active], slopes[active], nonsmooth.take(active)
            )
            gain += more
            if (settled and more <= _SETTLED * gain) or (gain > plenty and rounds >= _FEW_ROUNDS):
                break
        return values - start, gain

    def _descend(
        self, values: Floats, start: Floats, gradient: Floats, nonsmooth: NonSmooth, gain: float
    ) -> tuple[bool, Floats]:
        """Improve `values` in place. Return whether they have settled, and the slopes there."""
        from logitkit.solvers.proximal.coordinate_kernel import descend

        step = values - start
        by_gram = self._by_gram(step[None], self.gram)
        may_solve = 0 < len(self.indices) <= _LARGE_ACTIVE_SET
        # After a solve, descent only has to free values. Before it, it may do for a solve's cost.
        sweeps = 50 if not may_solve else 4 if gain else 10 + len(self.indices) // 64
        settled = descend(
            values, start, gradient, np.array(nonsmooth), self._curvatures, self.diagonal,
            self.pattern, self.gram, self._cells, by_gram[0],
            np.ascontiguousarray(self.rows.T), self.signs, self.rows.dot(step) * self.signs,
            sweeps, may_solve, _SETTLED, gain,
        )  # fmt: skip
        return settled, gradient + self._times((values - start)[None], by_gram)[0]

    def _by_gram(self, vectors: Floats, gram: Floats) -> Floats:
        k, p = len(self.pattern), len(gram)
        spread = np.zeros((len(vectors), k * p), gram.dtype)
        spread[:, self.indices] = vectors[:, vectors.shape[1] - len(self.indices) :]
        products = spread.reshape(len(vectors) * k, p).dot(gram) if spread.any() else spread
        return products.reshape(len(vectors), k, p)

    def _times(self, vectors: Floats, by_gram: Floats) -> Floats:
        result = vectors * self.diagonal + (vectors @ self.rows.T * self.signs) @ self.rows
        if len(self.indices):
            products = (self.pattern @ by_gram).reshape(len(vectors), -1)
            result[:, -len(self.indices) :] += products[:, self.indices]
        return result

    @cached_property
    def _cells(self) -> Integers:
        cells = np.full((2, len(self.diagonal)), -1)
        cells[:, len(self.diagonal) - len(self.indices) :] = np.divmod(self.indices, len(self.gram))
        return cells

    @cached_property
    def _curvatures(self) -> Floats:
        curvatures = self.diagonal + self.signs.dot(np.square(self.rows))
        if len(self.indices):
            own = np.outer(self.pattern.diagonal(), self.gram.diagonal()).ravel()
            curvatures[-len(self.indices) :] += own[self.indices]
        return np.maximum(curvatures, 1e-6 * self.diagonal)

    def _block(self, active: Integers) -> Floats:
        gram = self.quick_gram
        rows = self.rows[:, active].astype(gram.dtype)
        eta, columns = self._cells[:, active]
        block = (rows.T * self.signs.astype(gram.dtype)) @ rows
        first = np.count_nonzero(eta < 0)
        eta, columns = eta[first:], columns[first:]
        products = gram.take(columns, axis=0).take(columns, axis=1)
        products *= (
            float(self.pattern[0, 0]) if len(self.pattern) == 1 else self.pattern[eta][:, eta]
        )
        block[first:, first:] += products
        block.ravel()[:: len(active) + 1] += self.diagonal[active]
        return block
