"""Names for array types.

Shapes are written with n rows, p columns, k scores per row and m intercepts. Arrays of scores are
(k, n), so that sums over classes run along whole rows of memory.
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
