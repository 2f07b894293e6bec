"""Cholesky factorisation of a positive semi-definite matrix, dropping dependent columns."""

from collections.abc import Callable
from itertools import count

import numpy as np

from logitkit._utils.arrays import Floats, Mask

# With a unit diagonal, an eigenvalue this small cannot be told from rounding error.
_ROUNDING = 1e-14
_LEAF_SIZE = 48
_MAX_DIRECT_SIZE = 120
_MIN_SCHUR_SIZE = 300
# Below this pivot, forming X'WX has lost too many digits of a column's residual variance.
_SMALL_PIVOT = 1e-9
_MAX_REFINED = 200
# Up to this variance inflation factor, float32 errors of 1e-7 leave two correct digits.
_MILD_INFLATION = 1e4


class Cholesky:
    """The inverse Cholesky factor of a matrix that is first scaled to a unit diagonal.

    Column j is `dropped` if some unit vector v, over j and the kept columns before it, has v'Av
    below `tolerance`. Dropped columns, and those outside `free`, are zero in every solution.
    """

    def __init__(
        self,
        matrix: Floats,
        free: Mask | None = None,
        tolerance: float = _ROUNDING,
        float32: bool = False,
    ) -> None:
        diagonal = matrix.diagonal()
        usable = (diagonal > 0) & (diagonal < np.inf)
        self._n_free = len(matrix) if free is None else int(free.sum())
        self._scales = np.where(usable if free is None else usable & free, diagonal, np.inf) ** -0.5
        # The inverse of the scaled matrix is diag(_in_block) + _root' _root.
        self._in_block = np.zeros(0)
        self._norms = np.zeros(0)  # The squared norms of the factor's rows.
        if len(matrix) < _MIN_SCHUR_SIZE or float32 or not self._eliminate_block(matrix, tolerance):
            self._factorise(matrix, tolerance, float32)

    def _factorise(self, matrix: Floats, tolerance: float, float32: bool) -> None:
        scaled = matrix * self._scales
        scaled *= self._scales[:, None]
        if float32:
            scaled = scaled.astype(np.float32)
        unused = np.flatnonzero(self._scales == 0)
        scaled[unused, unused] = 1.0  # A zero pivot would force the slow recursion.
        for rounds in count():
            self._root = _inverse_cholesky(scaled, tolerance)
            self._root[unused] = 0.0
            # A pivot can pass by rounding error alone, but its row then has a huge norm.
            self._norms = np.einsum("ij,ij->i", self._root, self._root)
            if not self._norms.max(initial=0.0) * tolerance > 1:
                break
            # That row corrupts later ones. If all of them keep failing, the rank has been reached.
            first = np.argmax(self._norms * tolerance > 1)
            later = self._norms[first:]
            if rounds > 1 and not ((later > 0) & (later * tolerance <= 1)).any():
                self._root[first:] = self._norms[first:] = 0.0
                break
            scaled[first] = scaled[:, first] = 0.0

    def _eliminate_block(self, matrix: Floats, tolerance: float) -> bool:
        """Eliminate a large diagonal block first, by its Schur complement. Return whether it did.

        The dummy columns of a categorical form such a block. The pivot order changes, so this is
        done only if no column is then dropped or ill-conditioned.
        """
        ends = np.flatnonzero(np.concatenate([[1], matrix.diagonal(1), [1]]))
        longest = np.diff(ends).argmax()
        block = slice(ends[longest], ends[longest + 1])
        square, scales = matrix[block, block], self._scales
        is_diagonal = np.count_nonzero(square) == np.count_nonzero(square.diagonal())
        if 2 * len(square) < len(matrix) or not is_diagonal:
            return False
        rest = np.setdiff1d(np.flatnonzero(scales), np.arange(block.start, block.stop))
        rows = matrix[rest] * scales * scales[rest, None]
        schur = rows[:, rest] - rows[:, block] @ rows[:, block].T
        inner = _inverse_cholesky(schur, max(tolerance, _SMALL_PIVOT))
        root = np.zeros_like(rows)
        root[:, rest], root[:, block] = inner, -inner @ rows[:, block]
        norms = np.einsum("ij,ij->i", root, root)
        if not ((norms > 0) & (norms * max(tolerance, _SMALL_PIVOT) < 1)).all():
            return False
        self._in_block = np.zeros(len(matrix))
        self._in_block[block] = scales[block] > 0
        self._root, self._rest, self._norms = root, rest, self._in_block.copy()
        self._norms[rest] = norms
        return True

    @classmethod
    def checked(
        cls, matrix: Floats, free: Mask | None, times: Callable[[Floats], Floats], tolerance: float
    ) -> "Cholesky":
        """Factorise, refining ill-conditioned columns with the matrix-vector product `times`.

        Forming X'WX squares the condition number of X, whereas multiplying by X twice does not.
        """
        factor = cls(matrix, free, _SMALL_PIVOT)
        scales, root = factor._scales, factor._root
        suspect = np.flatnonzero(factor.dropped & (scales > 0))
        if len(suspect) > _MAX_REFINED:
            return cls(matrix, free, max(tolerance, 10 * _ROUNDING))
        for j in suspect.tolist():
            vector = np.eye(1, len(matrix), j)[0]
            product = matrix[j] * scales[j] * scales
            for _ in range(3):
                vector -= root.dot(product).dot(root)
                product = times(vector * scales) * scales
                if not (curvature := vector.dot(product)) > tolerance * vector.dot(vector):
                    break
            else:
                root[j] = vector / np.sqrt(curvature)
                factor._norms[j] = root[j].dot(root[j])
        return factor

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether the matrix is so ill-conditioned that `checked` might give another answer."""
        lost = self.dropped & (self._scales > 0)
        return bool(lost.any() or self._norms.max(initial=0.0) * _SMALL_PIVOT > 1)

    @property
    def dropped(self) -> Mask:
        return np.equal(self._norms, 0)

    @property
    def is_complete(self) -> bool:
        """Whether every free column was kept."""
        return np.count_nonzero(self._norms > 0) == self._n_free

    @property
    def tolerates_float32(self) -> bool:
        return self.is_complete and bool(self._norms.max(initial=0.0) < _MILD_INFLATION)

    def solve(self, vectors: Floats) -> Floats:
        """Solve for a vector, or for each row of a matrix."""
        scaled = (vectors * self._scales).astype(self._root.dtype, copy=False)
        solved = (scaled @ self._root.T) @ self._root
        return (solved + scaled * self._in_block if len(self._in_block) else solved) * self._scales

    def log_determinant(self) -> float:
        """Return the log-determinant of the submatrix of kept columns."""
        pivots = (self._root[:, self._rest] if len(self._in_block) else self._root).diagonal()
        log_scales = np.log(self._scales[~self.dropped]).sum()
        return -2 * float(np.log(pivots[pivots != 0]).sum() + log_scales)

    def inverse_root(self) -> Floats:
        """Return a square R such that R'R is the inverse."""
        if not len(self._in_block):
            return self._root * self._scales
        root = np.diag(self._in_block * self._scales)
        root[self._rest] = self._root * self._scales
        return root

    def inverse(self) -> Floats:
        root = self._root * self._scales
        if not len(self._in_block):
            return root.T @ root
        inverse = np.dot(root.T, root.copy())  # A symmetric product would be slow to mirror.
        inverse.ravel()[:: len(inverse) + 1] += self._in_block * self._scales**2
        return inverse


def direct_inverse(matrix: Floats) -> Floats | None:
    """Invert a small, well-conditioned matrix, faster than `Cholesky`. Otherwise return None."""
    if len(matrix) > _MAX_DIRECT_SIZE:
        return None
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    inflations = (inverse.diagonal() * matrix.diagonal()).tolist()
    return inverse if sum(inflations) < _MILD_INFLATION and min(inflations) > 0.5 else None


def linear_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    inverse = direct_inverse(matrix)
    return Cholesky(matrix).solve if inverse is None else inverse.dot


def _inverse_cholesky(matrix: Floats, tolerance: float) -> Floats:
    """Return lower-triangular R with R'R the inverse. Block recursion lets BLAS do the work."""
    size = len(matrix)
    if size <= 1:
        return np.where(matrix > tolerance, matrix, np.inf) ** -0.5
    if size <= _LEAF_SIZE:
        try:
            lower = np.linalg.cholesky(matrix)
            if lower.diagonal().min() ** 2 > tolerance:
                return np.linalg.inv(lower.T).T
        except np.linalg.LinAlgError:
            pass
    if not matrix.diagonal().max() > tolerance:
        return np.zeros_like(matrix)
    half = size // 2
    root = np.zeros_like(matrix)
    root[:half, :half] = first = _inverse_cholesky(matrix[:half, :half], tolerance)
    lower_left = matrix[half:, :half] @ first.T
    schur = matrix[half:, half:] - lower_left @ lower_left.T
    root[half:, half:] = second = _inverse_cholesky(schur, tolerance)
    root[half:, :half] = -(second @ (lower_left @ first))
    return root
