"""Type aliases for arrays, and a test for Dask collections.

Shapes are written with n rows, p columns, k linear predictors and m intercepts. Arrays of linear
predictors are (k, n), so that sums over classes run along contiguous memory.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = slice | Integers


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")
