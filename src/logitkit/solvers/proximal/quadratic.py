"""The subproblem of a proximal step: minimise a quadratic plus the non-smooth penalty.

Coordinate descent finds the active set, and a linear solve then finds the minimum on it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from logitkit._utils.arrays import Floats, Integers
from logitkit.core.cholesky import linear_solver
from logitkit.core.penalty import NonSmooth

# An active set up to the first size is always solved for directly; past the second, never.
_SMALL_ACTIVE_SET = 128
_LARGE_ACTIVE_SET = 4096
_MAX_ROUNDS = 40
_FEW_ROUNDS = 2
_TOLERANCE = 1e-3


@dataclass
class Quadratic:
    """The matrix diag(`diagonal`) + kron(`eta_hessian`, `gram`) + `rows`' diag(`signs`) `rows`."""

    diagonal: Floats
    eta_hessian: Floats
    gram: Floats
    indices: Integers  # The last variables' indices in the Kronecker product, which omits the rest.
    rows: Floats
    signs: Floats
    fast_gram: Floats  # `gram`, as float32 if it was computed in that precision.

    def with_bfgs_updates(self, steps: Floats, changes: Floats, ridge: Floats) -> "Quadratic":
        """Rescale by the latest step, add the ridge, and make a BFGS update for each step."""
        products = self._times(steps, self._by_gram(steps, self.fast_gram))
        observed = steps[-1].dot(changes[-1])
        if len(self.gram):
            scale = observed / steps[-1].dot(products[-1])
        else:
            scale = changes[-1].dot(changes[-1] / self.diagonal) / observed
        scale = scale if 1e-3 < scale < 1e3 else 1.0
        products, changes = scale * products + ridge * steps, changes + ridge * steps

        rows = np.zeros((2 * len(steps), len(ridge)))
        signs = np.tile([1.0, -1.0], len(steps))
        for i, (step, change, expected) in enumerate(zip(steps, changes, products, strict=True)):
            expected += (rows[: 2 * i].dot(step) * signs[: 2 * i]).dot(rows[: 2 * i])
            observed, predicted = step.dot(change), step.dot(expected)
            if 0 < 1e-6 * predicted < observed < 1e6 * predicted:
                rows[2 * i], rows[2 * i + 1] = change / sqrt(observed), expected / sqrt(predicted)
        diagonal, eta_hessian = scale * self.diagonal + ridge, scale * self.eta_hessian
        return replace(self, diagonal=diagonal, eta_hessian=eta_hessian, rows=rows, signs=signs)

    def minimise(
        self, start: Floats, gradient: Floats, nonsmooth: NonSmooth | None, enough: float
    ) -> tuple[Floats, float]:
        """Return the best step from `start` and its decrease. Past `enough`, it may be inexact."""
        if nonsmooth is None:
            matrix = self._submatrix(np.arange(len(start))).astype(float, copy=False)
            step = -linear_solver(matrix)(gradient)
            return step, -float(gradient.dot(step)) / 2
        from logitkit.solvers.proximal.active_set import are_active, minimise_on_active_set

        values, decrease = start.copy(), 0.0
        for rounds in range(1, _MAX_ROUNDS + 1):
            converged, new_gradient = self._descend(values, start, gradient, nonsmooth, decrease)
            step, previous = values - start, decrease
            smooth_change = float((gradient + new_gradient).dot(step)) / 2
            decrease = -smooth_change - nonsmooth.change(start, step)
            active = np.flatnonzero(are_active(values, nonsmooth))
            max_active = _SMALL_ACTIVE_SET if converged else _LARGE_ACTIVE_SET
            if not (len(self.gram) and 0 < len(active) <= max_active):
                break
            if rounds > 1 and decrease - previous <= _TOLERANCE * decrease:
                break
            matrix = self._submatrix(active)
            values[active], extra = minimise_on_active_set(
                matrix, values[active], new_gradient[active], nonsmooth.take(active)
            )
            decrease += extra
            is_enough = decrease > enough and rounds >= _FEW_ROUNDS
            if is_enough or (converged and extra <= _TOLERANCE * decrease):
                break
        return values - start, decrease

    def _descend(
        self, values: Floats, start: Floats, gradient: Floats, nonsmooth: NonSmooth, decrease: float
    ) -> tuple[bool, Floats]:
        """Run coordinate descent in place. Return whether it converged, and the gradient there."""
        from logitkit.solvers.proximal.coordinate_kernel import descend

        step = values - start
        by_gram = self._by_gram(step[None], self.gram)
        may_solve = 0 < len(self.indices) <= _LARGE_ACTIVE_SET
        # After a solve, descent need only grow the active set. Before, it may cost as much as one.
        sweeps = 50 if not may_solve else 4 if decrease else 10 + len(self.indices) // 64
        converged = descend(
            values, start, gradient, np.array(nonsmooth), self._curvatures, self.diagonal,
            self.eta_hessian, self.gram, self._kron_indices, by_gram[0],
            np.ascontiguousarray(self.rows.T), self.signs, self.rows.dot(step) * self.signs,
            sweeps, may_solve, _TOLERANCE, decrease,
        )  # fmt: skip
        return converged, gradient + self._times((values - start)[None], by_gram)[0]

    def _by_gram(self, vectors: Floats, gram: Floats) -> Floats:
        k, p = len(self.eta_hessian), len(gram)
        full = np.zeros((len(vectors), k * p), gram.dtype)
        full[:, self.indices] = vectors[:, vectors.shape[1] - len(self.indices) :]
        products = full.reshape(len(vectors) * k, p).dot(gram) if full.any() else full
        return products.reshape(len(vectors), k, p)

    def _times(self, vectors: Floats, by_gram: Floats) -> Floats:
        result = vectors * self.diagonal + (vectors @ self.rows.T * self.signs) @ self.rows
        if len(self.indices):
            products = (self.eta_hessian @ by_gram).reshape(len(vectors), -1)
            result[:, -len(self.indices) :] += products[:, self.indices]
        return result

    @cached_property
    def _kron_indices(self) -> Integers:
        pairs = np.full((2, len(self.diagonal)), -1)
        pairs[:, len(self.diagonal) - len(self.indices) :] = np.divmod(self.indices, len(self.gram))
        return pairs

    @cached_property
    def _curvatures(self) -> Floats:
        curvatures = self.diagonal + self.signs.dot(np.square(self.rows))
        if len(self.indices):
            kron_diagonal = np.outer(self.eta_hessian.diagonal(), self.gram.diagonal()).ravel()
            curvatures[-len(self.indices) :] += kron_diagonal[self.indices]
        return np.maximum(curvatures, 1e-6 * self.diagonal)

    def _submatrix(self, active: Integers) -> Floats:
        gram = self.fast_gram
        rows = self.rows[:, active].astype(gram.dtype)
        equations, columns = self._kron_indices[:, active]
        block = (rows.T * self.signs.astype(gram.dtype)) @ rows
        first = np.count_nonzero(equations < 0)
        equations, columns = equations[first:], columns[first:]
        products = gram.take(columns, axis=0).take(columns, axis=1)
        by_eta = self.eta_hessian
        products *= float(by_eta[0, 0]) if len(by_eta) == 1 else by_eta[equations][:, equations]
        block[first:, first:] += products
        block.ravel()[:: len(active) + 1] += self.diagonal[active]
        return block
