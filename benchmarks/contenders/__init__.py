"""Each contender takes a problem and a tolerance, and returns the function that is timed.

Imports happen inside them, so that a process loads one library only. Within each table the peers
that tend to be fastest come first, because the rest are cut off once they fall far behind.
"""

from benchmarks import problems
from benchmarks.contenders import arrays, clusters, judging, searches, statistics, tables

_BY_KIND = {
    problems.Arrays: arrays.suited_to,
    problems.Epochs: arrays.descents,
    problems.Spread: clusters.spread,
    problems.Path: searches.paths,
    problems.CrossValidation: searches.cross_validations,
    problems.Table: tables.in_memory,
    problems.Firth: statistics.firth,
    problems.FirthProfile: statistics.firth,
    problems.Selection: statistics.selection,
    problems.Evaluation: judging.evaluation,
    problems.Bootstrap: judging.bootstrap,
    problems.Reading: tables.reading,
    problems.Scoring: tables.scoring,
    problems.Command: tables.as_commands,
}


def contenders(problem):
    return _BY_KIND[type(problem)](problem)
