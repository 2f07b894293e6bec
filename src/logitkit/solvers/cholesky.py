"""Solve with a positive semi-definite matrix, setting aside columns that earlier ones explain."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats, Mask

# With a unit diagonal, curvature this small cannot be told from rounding error.
ROUNDING = 1e-14
_LEAF_SIZE = 48
# Below this, a matrix summed from rows holds too few digits of a column's own curvature.
_DOUBTFUL = 1e-9
_MAX_RECOVERED = 200
# Up to this variance inflation, errors of 1e-7 in a matrix leave two digits of every curvature.
_MILD_INFLATION = 1e4


class Cholesky:
    """The inverse Cholesky factor of the matrix scaled to a unit diagonal.

    Column j is `dropped` when some unit combination of it and the kept columns before it has
    curvature below `tolerance`. Dropped columns, and those outside `free`, solve to zero.
    `rough` works in single precision.
    """

    def __init__(
        self,
        matrix: Floats,
        free: Mask | None = None,
        tolerance: float = ROUNDING,
        rough: bool = False,
    ) -> None:
        diagonal = matrix.diagonal()
        usable = (diagonal > 0) & (diagonal < np.inf)
        self._n_free = len(matrix) if free is None else int(free.sum())
        self._units = np.where(usable if free is None else usable & free, diagonal, np.inf) ** -0.5
        scaled = matrix * self._units
        scaled *= self._units[:, None]
        if rough:
            scaled = scaled.astype(np.float32)
        unused = np.flatnonzero(self._units == 0)
        scaled[unused, unused] = 1.0  # Zeros would send the factorisation the slow way.
        while True:
            self._root = _inverse_cholesky(scaled, tolerance)
            self._root[unused] = 0.0
            # A pivot can pass by rounding error alone; the length of its row gives it away.
            self._lengths = np.einsum("ij,ij->i", self._root, self._root)
            if not self._lengths.max(initial=0.0) * tolerance > 1:
                break
            first = np.argmax(self._lengths * tolerance > 1)
            scaled[first] = scaled[:, first] = 0.0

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
            vector, product = np.eye(1, len(matrix), j)[0], matrix[j] * units[j] * units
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
        return (scaled @ self._root.T) @ self._root * self._units

    def log_determinant(self) -> float:
        """Of the kept columns."""
        return -2 * float(np.log((self._root.diagonal() * self._units)[~self.dropped]).sum())

    def inverse_root(self) -> Floats:
        """Return R such that R'R is the inverse."""
        return self._root * self._units

    def inverse(self) -> Floats:
        root = self.inverse_root()
        return root.T @ root


def plain_inverse(matrix: Floats) -> Floats | None:
    """Invert a small, plainly well-conditioned matrix, in a fifth of the time of a `Cholesky`."""
    if len(matrix) > _LEAF_SIZE:
        return None
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    inflations = (inverse.diagonal() * matrix.diagonal()).tolist()
    return inverse if sum(inflations) < _MILD_INFLATION and min(inflations) > 0.5 else None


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
            if not matrix.diagonal().max() > tolerance:
                return np.zeros_like(matrix)
    half = size // 2
    root = np.zeros_like(matrix)
    root[:half, :half] = first = _inverse_cholesky(matrix[:half, :half], tolerance)
    link = matrix[half:, :half] @ first.T
    root[half:, half:] = second = _inverse_cholesky(matrix[half:, half:] - link @ link.T, tolerance)
    root[half:, :half] = -(second @ (link @ first))
    return root
