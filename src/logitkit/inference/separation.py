"""Decide exactly whether the classes are separated, and by which terms.

They are if some direction lowers no row's margin and raises at least one. A short Newton step
proves that there is none: the residuals that it leads to are all positive and balance exactly
(Stiemke's lemma). Otherwise such a direction must leave unchanged every margin that has converged
to a finite value, which leaves few directions and few rows for a linear programme.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit._utils.arrays import Floats, Mask
from logitkit.core import Block, Cholesky, Matrix, Objective, Point, Sums
from logitkit.inference.aliasing import ALIASED

# A Newton step raises a diverging margin by about 1; any change under 1 keeps a residual positive.
_SHORT_STEP = 0.25
_MAX_CONVERGED_MARGIN = 12.0
_ROUNDING = 1e-9
_MAX_CELLS = 2**24
_POSITIVE = 1e-6
_ROWS_PER_ROUND = 400
_MAX_TRIALS = 60
_MAX_PRUNED = 300
# Stop reducing the set of terms after this many cells of linear programmes: about five seconds.
_MAX_WORK = 10**7


class Candidates(NamedTuple):
    """The directions that might separate, and their effect on each margin that may diverge."""

    directions: Floats  # (d, parameters), each of size 1 in the columns' scale.
    effects: Floats  # (margins, d), from the smallest margin to the largest.
    is_complete: bool  # Whether the fit itself has every margin positive.


def separating_candidates(objective: Objective, point: Point) -> Candidates | None:
    """Return None if the optimum is provably finite. `point` is the solver's last, with Hessian."""
    assert point.hessian is not None
    factor = objective.factor(point.parameters, point.hessian)
    margins = _Margins(objective, point.parameters, -factor.solve(point.gradient))
    if factor.is_complete and not margins.count_moving():
        return None
    gram, n_not_positive = margins.converged_gram()
    free = objective.identified()
    if not n_not_positive:
        gram[:] = 0.0
    factor = Cholesky.checked(gram, free, margins.converged_product, ALIASED)
    if not len(singular := np.flatnonzero(factor.dropped & (True if free is None else free))):
        return None
    directions = 1.0 * (singular[:, None] == np.arange(objective.size))
    directions -= factor.solve(gram[singular])
    sizes = np.abs(directions) * objective.column_sizes
    largest = np.maximum(sizes.max(axis=1, keepdims=True), 1e-300)
    directions = np.where(sizes > _ROUNDING * largest, directions / largest, 0.0)
    return Candidates(
        directions, margins.effects(directions, not n_not_positive), not n_not_positive
    )


class _Margins:
    """The rows' margins: how far each is on its own class's side of each decision boundary."""

    def __init__(self, objective: Objective, parameters: Floats, step: Floats) -> None:
        self._objective, self._parameters, self._step = objective, parameters, step

    def _along(self, block: Block, matrix: Matrix, direction: Floats) -> Floats:
        intercepts, coef = self._objective.split(direction)
        margins = self._objective.family.margins(matrix.matmul(coef), intercepts, block.y)
        return margins if block.weights is None else margins * (block.weights > 0)

    def count_moving(self) -> int:
        def sums(block: Block) -> Sums:
            moves = self._along(block, block.matrix, self._step)
            return [moves.size - np.count_nonzero(np.abs(moves) < _SHORT_STEP)]

        return int(self._objective.source.reduce(sums)[0])

    def _state(self, block: Block) -> tuple[Matrix, Floats, Mask, Mask]:
        """Return the matrix, the margins at the fit, which exist, and which have converged."""
        matrix, jacobians = block.matrix.loaded(), self._jacobians()
        margins = self._along(block, matrix, self._parameters)
        exists = (np.abs(jacobians).max(axis=2) > 0).T[:, block.y] & (
            True if block.weights is None else block.weights > 0
        )
        is_stable = self._along(block, matrix, self._step) < _SHORT_STEP
        return matrix, margins, exists, exists & is_stable & (margins < _MAX_CONVERGED_MARGIN)

    def _jacobians(self) -> Floats:
        """Return each margin's derivatives (classes, margins, m + k) by the intercepts and eta."""
        family = self._objective.family
        m = family.n_intercepts
        classes = np.arange(family.n_classes)
        units = np.eye(m + family.n_etas)
        by_unit = [family.margins(np.outer(u[m:], classes * 0 + 1), u[:m], classes) for u in units]
        return np.transpose(by_unit)

    def converged_gram(self) -> tuple[Floats, int]:
        """Return the Gram matrix of the converged margins, and the number of margins <= 0."""
        objective, jacobians = self._objective, self._jacobians()
        m = objective.family.n_intercepts

        def sums(block: Block) -> Sums:
            matrix, margins, exists, converged = self._state(block)
            by_class = [np.flatnonzero(block.y == y) for y in range(len(jacobians))]

            def cross_products(index: int) -> Floats:
                products = np.zeros((jacobians.shape[2], len(block.y)))
                for jacobian, rows in zip(jacobians, by_class, strict=True):
                    products[:, rows] = (jacobian * jacobian[:, [index]]).T @ converged[:, rows]
                return products

            corner = np.array([cross_products(index)[:m].sum(axis=1) for index in range(m)])
            by_eta = map(cross_products, range(m, jacobians.shape[2]))
            gram = objective.assemble_hessian(
                matrix, corner, ((each[:m], each[m:]) for each in by_eta)
            )
            return gram, np.count_nonzero(exists & ~(margins > 0))

        gram, n_not_positive = objective.hessian_source.reduce(sums)
        return gram, n_not_positive

    def converged_product(self, direction: Floats) -> Floats:
        objective, jacobians = self._objective, self._jacobians()
        m = objective.family.n_intercepts

        def sums(block: Block) -> Sums:
            matrix, _, _, converged = self._state(block)
            changes = self._along(block, matrix, direction) * converged
            gradients = np.zeros((jacobians.shape[2], len(block.y)))
            for y, jacobian in enumerate(jacobians):
                gradients += jacobian.T @ (changes * (block.y == y))
            return [objective.join(gradients[:m].sum(axis=1), matrix.rmatmul(gradients[m:]))]

        return objective.source.reduce(sums)[0]

    def effects(self, directions: Floats, is_complete: bool) -> Floats:
        """Complete separation is already proved, so its smallest margins suffice to name terms."""
        objective = self._objective
        fraction = _MAX_CELLS / (objective.n_rows * objective.family.n_classes * len(directions))

        def sums(block: Block) -> Sums:
            _, margins, exists, converged = self._state(block)
            wanted = exists if is_complete else exists & ~converged
            if is_complete and fraction < 1:
                wanted &= margins <= np.quantile(
                    np.where(exists, margins, np.inf), fraction, method="lower"
                )
            rows = np.flatnonzero(wanted.any(axis=0))
            if not len(rows):
                return [], []
            taken, wanted = block.take(rows), wanted[:, rows]
            matrix = taken.matrix.loaded()
            effects = np.transpose(
                [self._along(taken, matrix, each)[wanted] for each in directions]
            )
            return [effects], [margins[:, rows][wanted]]

        effects, margins = objective.source.reduce(sums)
        if not effects:
            return np.zeros((0, len(directions)))
        effects = np.vstack(effects)[np.concatenate(margins).argsort()]
        effects[np.abs(effects) < _ROUNDING] = 0.0
        return effects[effects.any(axis=1)]


def separating_terms(candidates: Candidates, by_term: Floats, importance: Floats) -> Mask | None:
    """Return a set of terms that separates every row that can be, or None if no row can be.

    `by_term` is (directions, equations, terms). The least important terms are left out first.
    """
    effects = candidates.effects / np.abs(candidates.effects).max(axis=1, keepdims=True)
    by_term = np.where(np.abs(by_term) > 1e-9, by_term, 0.0)
    is_large = len(by_term) > _MAX_PRUNED
    if candidates.is_complete and is_large:
        return _support(by_term)
    # A direction whose effects all have one sign, as a rare level's may, separates by itself.
    has_one_sign = (effects > 0).any(axis=0) != (effects < 0).any(axis=0)
    are_disjoint = (np.count_nonzero(effects, axis=1) == 1).all()
    if not candidates.is_complete and (are_disjoint or (is_large and has_one_sign.any())):
        return _support(by_term[has_one_sign]) if has_one_sign.any() else None
    programme = _Programme(effects)
    if is_large:
        found = programme.raising(np.ones(len(effects), dtype=bool))
        return None if found is None else _terms_of(found, by_term)
    separable = np.ones(len(effects), bool) if candidates.is_complete else programme.separable()
    return _prune(programme, separable, by_term, importance) if separable.any() else None


def _prune(programme: "_Programme", separable: Mask, by_term: Floats, importance: Floats) -> Mask:
    def support(dropped: list[int]) -> Mask | None:
        zeros = by_term[:, :, dropped].reshape(len(by_term), -1).T
        found = programme.solve(np.zeros(len(by_term)), 1.0 * separable, (None, None), zeros)
        return None if found is None else _terms_of(found, by_term)

    if (terms := support([])) is None:
        return _support(by_term)
    dropped: list[int] = []
    groups = [[t for t in np.argsort(importance).tolist() if by_term[:, :, t].any()]]
    for _ in range(_MAX_TRIALS):
        if not groups or programme.work > _MAX_WORK:
            break
        group = groups.pop()
        if (fewer := support(dropped + group) if terms[group].any() else terms) is not None:
            terms, dropped = fewer, dropped + group
        elif len(group) > 1:
            groups += group[len(group) // 2 :], group[: len(group) // 2]
    return terms


def _terms_of(direction: Floats, by_term: Floats) -> Mask:
    sizes = np.abs(np.tensordot(direction, by_term, 1)).max(axis=0)
    return sizes > 1e-9 * sizes.max()


def _support(by_term: Floats) -> Mask:
    return np.abs(by_term).max(axis=(0, 1)) > 0


class _Programme:
    """Linear programmes on the directions' effects, solved by constraint generation."""

    def __init__(self, effects: Floats) -> None:
        self._effects, self.work = effects, 0
        self._active = np.arange(min(len(effects), max(_ROWS_PER_ROUND, 4 * effects.shape[1])))

    def raising(self, rows: Mask) -> Floats | None:
        """Return a direction that raises some of these margins and lowers none, if there is one."""
        effects = self._effects
        found = self.solve(-effects[rows].sum(axis=0), np.zeros(len(effects)), (-1, 1), effects[:0])
        return found if found is not None and (effects[rows] @ found > _POSITIVE).any() else None

    def separable(self) -> Mask:
        """Return the margins that can be raised. The rounds' directions, summed, raise them all."""
        separable = np.zeros(len(self._effects), dtype=bool)
        while self.work <= _MAX_WORK and (found := self.raising(~separable)) is not None:
            separable |= self._effects @ found > _POSITIVE
        return separable

    def solve(self, cost: Floats, lower: Floats, bounds: Any, zeros: Floats) -> Floats | None:
        """Minimise cost @ z subject to effects @ z >= lower and zeros @ z = 0."""
        from scipy.optimize import linprog

        while True:
            rows = self._effects[self._active]
            self.work += rows.size
            result = linprog(cost, -rows, -lower[self._active], zeros, np.zeros(len(zeros)), bounds)
            if not result.success:
                return None
            violations = lower - self._effects @ result.x
            violations[self._active] = 0.0
            if not len(violated := np.flatnonzero(violations > 1e-9)):
                return result.x
            worst = violated[np.argsort(-violations[violated])[:_ROWS_PER_ROUND]]
            self._active = np.append(self._active, worst)
