"""Read each column in the way that a formula needs it."""

from collections.abc import Collection, Iterable

from logitkit.data.cells import Cells
from logitkit.data.columns import Column, Labels, numbers_if_numeric, read_numbers
from logitkit.data.labels import read_labels
from logitkit.features.observations import Columns
from logitkit.learning.lowering import Use
from logitkit.threads import in_parallel


def read_columns(
    needs: Iterable[tuple[str, Use]],
    cells: dict[str, Cells],
    n_rows: int,
    case: str | None,
    categorical: Collection[str] = (),
    is_target: bool = False,
) -> tuple[Columns, set[str]]:
    """Also return the columns that are labels when named bare."""

    def read(need: tuple[str, Use]) -> Column:
        name, use = need
        if use == "number":
            return read_numbers(cells[name])
        if use == "either" and name not in categorical:
            return numbers_if_numeric(cells[name]) or read_labels(cells[name], case, is_target)
        return read_labels(cells[name], case, is_target)

    needs = list(dict.fromkeys(needs))
    columns = list(in_parallel(read, needs))
    categories = {
        name
        for (name, use), column in zip(needs, columns, strict=True)
        if use == "either" and isinstance(column, Labels)
    }
    first_row = cells[needs[0][0]].first_row if needs else 0
    return Columns.of(n_rows, columns, first_row=first_row), categories
