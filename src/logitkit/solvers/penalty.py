"""The penalty on the coefficients. Intercepts are never penalised."""

from dataclasses import dataclass

from logitkit.arrays import Floats


@dataclass(frozen=True, slots=True)
class Penalty:
    """sum over columns j of l2[j] * |coef[:, j]|^2 / 2."""

    l2: Floats  # (p,)

    def rescaled(self, scale: Floats) -> "Penalty":
        """The same penalty for columns that have been divided by `scale`."""
        return Penalty(self.l2 / scale / scale)
