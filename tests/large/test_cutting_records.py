import csv
import io

import pytest

from logitkit.io.streaming import whole_records

CONTENTS = {
    "regular": b'"x",1\n2,"a\nb"\n3,""\n4,"d ""e""\nf"\n',
    "stray quote": b'1,5" disk\n2,"a\nb"\n3,c\n4,"d ""e""\nf"\n',
    "stray quote after a space": b'1,6 "\n2, "a\nb"\n3,c\n',
    "quote after another delimiter": b'1,a;"\n2,"a\nb"\n3,c\n',
}


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("delimiter", [",", ":", "^", "\t"])
@pytest.mark.parametrize("case", CONTENTS)
def test_runs_hold_the_rows_of_the_whole(case, delimiter, end):
    def rows_of(content):
        text = io.StringIO(content.decode(), newline="")
        return list(csv.reader(text, delimiter=delimiter, skipinitialspace=True))

    content = CONTENTS[case].replace(b"\n", end).replace(b",", delimiter.encode()) * 5
    for size in range(12, len(content)):
        runs = list(whole_records(io.BytesIO(content).read, size, delimiter.encode(), "table.csv"))
        assert [row for run in runs for row in rows_of(run)] == rows_of(content)
        assert max(map(len, runs)) < 2 * size + 20
