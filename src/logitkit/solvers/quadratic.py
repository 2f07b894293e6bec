"""Minimise a quadratic plus kinks: coordinate descent finds the face, and a solve its minimum."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.solvers.cholesky import Cholesky
from logitkit.solvers.penalty import Kinks

# Up to the first size a solve is cheap enough always to be made; past the second it never is.
_SMALL_FACE = 128
_LARGE_FACE = 4096
_MAX_ROUNDS = 40
_FEW_ROUNDS = 2
_SETTLED = 1e-3


@dataclass
class Quadratic:
    """The matrix diag(`diagonal`) + kron(`pattern`, `gram`) + `rows`' diag(`signs`) `rows`."""

    diagonal: Floats
    pattern: Floats
    gram: Floats
    places: Integers  # Of the last entries within the Kronecker product. The others have no part.
    rows: Floats
    signs: Floats

    def times(self, vectors: Floats) -> Floats:
        """Multiply each of (r, size)."""
        result = vectors * self.diagonal + (vectors @ self.rows.T * self.signs) @ self.rows
        if len(self.places):
            products = (self.pattern @ self._by_gram(vectors)).reshape(len(vectors), -1)
            result[:, -len(self.places) :] += products[:, self.places]
        return result

    def corrected(self, steps: Floats, changes: Floats) -> "Quadratic":
        """Apply the BFGS update for each step and its change in gradient, oldest first."""
        rows, signs = np.zeros((2 * len(steps), steps.shape[1])), np.tile([1.0, -1.0], len(steps))
        for i, expected in enumerate(self.times(steps)):
            expected += (rows[: 2 * i].dot(steps[i]) * signs[: 2 * i]).dot(rows[: 2 * i])
            found, foreseen = steps[i].dot(changes[i]), steps[i].dot(expected)
            if 0 < 1e-6 * foreseen < found < 1e6 * foreseen:
                rows[2 * i], rows[2 * i + 1] = changes[i] / sqrt(found), expected / sqrt(foreseen)
        return Quadratic(self.diagonal, self.pattern, self.gram, self.places, rows, signs)

    def minimise(
        self, start: Floats, gradient: Floats, kinks: Kinks | None, plenty: float
    ) -> tuple[Floats, float]:
        """Return the best step from `start`, and its gain. A gain of `plenty` is not perfected."""
        if kinks is None:
            step = -Cholesky(self._block(np.arange(len(start)))).solve(gradient)
            return step, -float(gradient.dot(step)) / 2
        from logitkit.solvers import faces  # With SciPy, which a smooth fit does without.

        values, gain, gain_on_face = start.copy(), 0.0, 0.0
        for rounds in range(1, _MAX_ROUNDS + 1):
            settled = self._descend(values, start, gradient, kinks, gain)
            slopes, gain = self._progress(values, start, gradient, kinks)
            if settled and rounds > 1 and gain - gain_on_face <= _SETTLED * gain:
                break
            face = np.flatnonzero(faces.are_loose(values, kinks))
            if not (len(self.gram) and 0 < len(face) <= (_SMALL_FACE if settled else _LARGE_FACE)):
                break
            matrix = self._block(face)
            values[face], more = faces.descend(matrix, values[face], slopes[face], kinks.take(face))
            gain = gain_on_face = gain + more
            if (settled and more <= _SETTLED * gain) or (gain > plenty and rounds >= _FEW_ROUNDS):
                break
        return values - start, gain

    def _progress(
        self, values: Floats, start: Floats, gradient: Floats, kinks: Kinks
    ) -> tuple[Floats, float]:
        step = values - start
        slopes = gradient + self.times(step[None])[0]
        return slopes, -float((gradient + slopes).dot(step)) / 2 - kinks.change(start, step)

    def _descend(
        self, values: Floats, start: Floats, gradient: Floats, kinks: Kinks, gain: float
    ) -> bool:
        from logitkit.solvers.coordinate_kernel import descend

        step = values - start
        return descend(
            values, start, gradient, np.array(kinks), self._curvatures, self.diagonal,
            self.pattern, self.gram, self._cells, self._by_gram(step[None])[0],
            np.ascontiguousarray(self.rows.T), self.signs, self.rows.dot(step) * self.signs,
            20 + min(len(self.places) // 8, 200), 0 < len(self.places) <= _LARGE_FACE, _SETTLED, gain,
        )  # fmt: skip

    def _by_gram(self, vectors: Floats) -> Floats:
        k, p = len(self.pattern), len(self.gram)
        spread = np.zeros((len(vectors), k * p))
        spread[:, self.places] = vectors[:, vectors.shape[1] - len(self.places) :]
        products = spread.reshape(len(vectors) * k, p).dot(self.gram) if spread.any() else spread
        return products.reshape(len(vectors), k, p)

    @cached_property
    def _cells(self) -> Integers:
        cells = np.full((2, len(self.diagonal)), -1)
        cells[:, len(self.diagonal) - len(self.places) :] = np.divmod(self.places, len(self.gram))
        return cells

    @cached_property
    def _curvatures(self) -> Floats:
        curvatures = self.diagonal + self.signs.dot(np.square(self.rows))
        if len(self.places):
            own = np.outer(self.pattern.diagonal(), self.gram.diagonal()).ravel()
            curvatures[-len(self.places) :] += own[self.places]
        return np.maximum(curvatures, 1e-6 * self.diagonal)

    def _block(self, face: Integers) -> Floats:
        rows, (scores, columns) = self.rows[:, face], self._cells[:, face]
        block, first = (rows.T * self.signs) @ rows, np.count_nonzero(scores < 0)
        scores, columns = scores[first:], columns[first:]
        products = self.gram.take(columns, axis=0).take(columns, axis=1)
        products *= self.pattern if len(self.pattern) == 1 else self.pattern[scores][:, scores]
        block[first:, first:] += products
        block.ravel()[:: len(face) + 1] += self.diagonal[face]
        return block
