"""Each contender takes a problem and a tolerance, and returns the function that is timed.

Imports happen inside them, so that a process loads one library only. Within each table the peers
that tend to be fastest come first, because the rest are cut off once they fall far behind.
"""

from benchmarks.contenders import arrays, tables
from benchmarks.problems import Arrays, Command, Table

_BY_KIND = {Arrays: arrays.suited_to, Table: tables.in_memory, Command: tables.as_commands}


def contenders(problem):
    return _BY_KIND[type(problem)](problem)
