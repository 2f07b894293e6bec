import csv
import io

import pytest

from logitkit.parts.files import _whole_records


def rows_of(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_stray_quote_does_not_hide_an_open_cell(end):
    content = b'1,5" disk\n2,"a\nb"\n3,c\n4,"d ""e""\nf"\n'.replace(b"\n", end) * 5
    for size in range(12, len(content)):
        runs = _whole_records(io.BytesIO(content).read, size, "table.csv")
        assert [row for run in runs for row in rows_of(run)] == rows_of(content)
