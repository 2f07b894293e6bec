"""Solve with a positive semi-definite matrix, setting aside columns that earlier ones explain."""

from collections.abc import Callable
from itertools import count

import numpy as np

from logitkit._utils.arrays import Floats, Mask

# With a unit diagonal, curvature this small cannot be told from rounding error.
ROUNDING = 1e-14
_LEAF_SIZE = 48
_SMALL = 120
_MANY = 300
# Below this, a matrix summed from rows holds too few digits of a column's own curvature.
_DOUBTFUL = 1e-9
_MAX_RECOVERED = 200
# Up to this variance inflation, errors of 1e-7 in a matrix leave two digits of every curvature.
_MILD_INFLATION = 1e4


class Cholesky:
    """The inverse Cholesky factor of the matrix scaled to a unit diagonal.

    Column j is `dropped` when some unit combination of it and the kept columns before it has
    curvature below `tolerance`. Dropped columns, and those outside `free`, solve to zero.
    `float32` works in single precision.
    """

    def __init__(
        self,
        matrix: Floats,
        free: Mask | None = None,
        tolerance: float = ROUNDING,
        float32: bool = False,
    ) -> None:
        diagonal = matrix.diagonal()
        usable = (diagonal > 0) & (diagonal < np.inf)
        self._n_free = len(matrix) if free is None else int(free.sum())
        self._units = np.where(usable if free is None else usable & free, diagonal, np.inf) ** -0.5
        # The inverse is diag(_apart ** 2) + _root' _root, in the scale of a unit diagonal.
        self._apart, self._lengths = np.zeros(0), np.zeros(0)
        if len(matrix) < _MANY or float32 or not self._around_diagonal_block(matrix, tolerance):
            self._in_order(matrix, tolerance, float32)

    def _in_order(self, matrix: Floats, tolerance: float, float32: bool) -> None:
        scaled = matrix * self._units
        scaled *= self._units[:, None]
        if float32:
            scaled = scaled.astype(np.float32)
        unused = np.flatnonzero(self._units == 0)
        scaled[unused, unused] = 1.0  # Zeros would send the factorisation the slow way.
        for rounds in count():
            self._root = _inverse_cholesky(scaled, tolerance)
            self._root[unused] = 0.0
            # A pivot can pass by rounding error alone; the length of its row gives it away.
            self._lengths = np.einsum("ij,ij->i", self._root, self._root)
            if not self._lengths.max(initial=0.0) * tolerance > 1:
                break
            # That row spoils those after it. If they all are, and again, the rank has been reached.
            first = np.argmax(self._lengths * tolerance > 1)
            later = self._lengths[first:]
            if rounds > 1 and not ((later > 0) & (later * tolerance <= 1)).any():
                self._root[first:] = self._lengths[first:] = 0.0
                break
            scaled[first] = scaled[:, first] = 0.0

    def _around_diagonal_block(self, matrix: Floats, tolerance: float) -> bool:
        """A category's levels never meet, so a wide one can be eliminated first at little cost.

        That changes the order, so it is done only if no column is then dropped or doubtful.
        """
        ends = np.flatnonzero(np.concatenate([[1], matrix.diagonal(1), [1]]))
        longest = np.diff(ends).argmax()
        block = slice(ends[longest], ends[longest + 1])
        own, units = matrix[block, block], self._units
        if 2 * len(own) < len(matrix) or np.count_nonzero(own) > np.count_nonzero(own.diagonal()):
            return False
        rest = np.setdiff1d(np.flatnonzero(units), np.arange(block.start, block.stop))
        rows = matrix[rest] * units * units[rest, None]
        remainder = rows[:, rest] - rows[:, block] @ rows[:, block].T
        inner = _inverse_cholesky(remainder, max(tolerance, _DOUBTFUL))
        root = np.zeros_like(rows)
        root[:, rest], root[:, block] = inner, -inner @ rows[:, block]
        lengths = np.einsum("ij,ij->i", root, root)
        if not ((lengths > 0) & (lengths * max(tolerance, _DOUBTFUL) < 1)).all():
            return False
        self._apart = np.zeros(len(matrix))
        self._apart[block] = units[block] > 0
        self._root, self._rest, self._lengths = root, rest, self._apart.copy()
        self._lengths[rest] = lengths
        return True

    @classmethod
    def checked(
        cls, matrix: Floats, free: Mask | None, times: Callable[[Floats], Floats], tolerance: float
    ) -> "Cholesky":
        """Measure doubtful columns again with `times`, which multiplies by way of the rows.

        Summing a matrix squares its condition number, and that product does not.
        """
        factor = cls(matrix, free, _DOUBTFUL)
        units, root = factor._units, factor._root
        doubtful = np.flatnonzero(factor.dropped & (units > 0))
        if len(doubtful) > _MAX_RECOVERED:
            return cls(matrix, free, max(tolerance, 10 * ROUNDING))
        for j in doubtful.tolist():
            vector = np.eye(1, len(matrix), j)[0]
            product = matrix[j] * units[j] * units
            for _ in range(3):
                vector -= root.dot(product).dot(root)
                product = times(vector * units) * units
                if not (curvature := vector.dot(product)) > tolerance * vector.dot(vector):
                    break
            else:
                root[j] = vector / np.sqrt(curvature)
                factor._lengths[j] = root[j].dot(root[j])
        return factor

    @property
    def is_doubtful(self) -> bool:
        """Whether `checked` might give another answer."""
        lost = self.dropped & (self._units > 0)
        return bool(lost.any() or self._lengths.max(initial=0.0) * _DOUBTFUL > 1)

    @property
    def dropped(self) -> Mask:
        return np.equal(self._lengths, 0)

    @property
    def is_complete(self) -> bool:
        """Whether every free column was kept."""
        return np.count_nonzero(self._lengths > 0) == self._n_free

    @property
    def tolerates_single_precision(self) -> bool:
        return self.is_complete and bool(self._lengths.max(initial=0.0) < _MILD_INFLATION)

    def solve(self, vectors: Floats) -> Floats:
        """Solve for a vector, or for each row of a matrix."""
        scaled = (vectors * self._units).astype(self._root.dtype, copy=False)
        solved = (scaled @ self._root.T) @ self._root
        return (solved + scaled * self._apart if len(self._apart) else solved) * self._units

    def log_determinant(self) -> float:
        """Of the kept columns."""
        pivots = self._root[:, self._rest].diagonal() if len(self._apart) else self._root.diagonal()
        return -2 * float(
            np.log(pivots[pivots != 0]).sum() + np.log(self._units[~self.dropped]).sum()
        )

    def inverse_root(self) -> Floats:
        """Return a square R such that R'R is the inverse."""
        if not len(self._apart):
            return self._root * self._units
        root = np.diag(self._apart * self._units)
        root[self._rest] = self._root * self._units
        return root

    def inverse(self) -> Floats:
        root = self._root * self._units
        if not len(self._apart):
            return root.T @ root
        inverse = np.dot(root.T, root.copy())  # A symmetric product would be slow to mirror.
        inverse.ravel()[:: len(inverse) + 1] += self._apart * self._units**2
        return inverse


def plain_inverse(matrix: Floats) -> Floats | None:
    """Invert a small, plainly well-conditioned matrix, which is quicker than a `Cholesky`."""
    if len(matrix) > _SMALL:
        return None
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    inflations = (inverse.diagonal() * matrix.diagonal()).tolist()
    return inverse if sum(inflations) < _MILD_INFLATION and min(inflations) > 0.5 else None


def solver_of(matrix: Floats) -> Callable[[Floats], Floats]:
    inverse = plain_inverse(matrix)
    return Cholesky(matrix).solve if inverse is None else inverse.dot


def _inverse_cholesky(matrix: Floats, tolerance: float) -> Floats:
    """Return lower-triangular R with R'R the inverse, by halves, so that BLAS does the work."""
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
    link = matrix[half:, :half] @ first.T
    root[half:, half:] = second = _inverse_cholesky(matrix[half:, half:] - link @ link.T, tolerance)
    root[half:, :half] = -(second @ (link @ first))
    return root
