"""Time one contender in a process of its own.

python -m benchmarks.timing PROBLEM_FILE CONTENDER SECONDS_ALLOWED
"""

import compileall
import faulthandler
import json
import os
import sys
import warnings
from importlib.util import find_spec
from time import perf_counter

import numpy as np

from benchmarks import exchange
from benchmarks.contenders import contenders

GAP = 1e-6
TOLERANCES = [1e4, 1e3, 1e2] + [10 ** (-half / 2) for half in range(-2, 25)]
_REPEATS = 3
# A quick fit is repeated for this long, since three runs of a millisecond say little.
_LEAST_SECONDS = 0.5
_SLOW_SECONDS = 10  # A fit this slow is timed once.


def compile_bytecode():
    """As pip has for the peers. An editable install may have none."""
    compileall.compile_dir(find_spec("logitkit").submodule_search_locations[0], quiet=1)


def timed(run, seconds_allowed):
    """A watchdog ends the process if the run is hopelessly slow, even inside compiled code."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        faulthandler.dump_traceback_later(seconds_allowed, exit=True, file=nowhere)
        start = perf_counter()
        answer = run()
        seconds = perf_counter() - start
        faulthandler.cancel_dump_traceback_later()
    return answer, seconds


def best_time(run, first):
    times = [first]
    while (len(times) < _REPEATS and first < _SLOW_SECONDS) or sum(times) < _LEAST_SECONDS:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return min(times)


def measure(problem, optimum, name, seconds_allowed):
    """logitkit runs with its defaults. A peer gets the loosest tolerance that reaches the gap."""
    prepare = contenders(problem)[name]
    loosest = getattr(problem, "loosest_tolerance", None) or TOLERANCES[0]
    tolerances = [None] if name == "logitkit" else [own for own in TOLERANCES if own <= loosest]
    prepare(problem.miniature(), tolerances[0])()
    print(json.dumps({"failure": "slower"}), flush=True)

    def attempt(tolerance):
        run = prepare(problem, tolerance)
        answer, seconds = timed(run, seconds_allowed)
        gaps = problem.objective(answer) / optimum - 1
        return run, seconds, float(np.max(np.abs(gaps)) * np.sign(np.mean(gaps)))

    # Every second tolerance is tried, then the one before the first that serves.
    for place in range(0, len(tolerances), 2):
        run, seconds, gap = attempt(tolerance := tolerances[place])
        if abs(gap) <= GAP:
            if place and abs((looser := attempt(tolerances[place - 1]))[2]) <= GAP:
                (run, seconds, gap), tolerance = looser, tolerances[place - 1]
            return {"seconds": best_time(run, seconds), "tolerance": tolerance, "gap": gap}
    return {"failure": f"stops at a gap of {gap:.0e}"}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, name, seconds_allowed = sys.argv[1:]
    try:
        result = measure(*exchange.read(path), name, float(seconds_allowed))
    except ImportError:
        result = {"failure": "not installed"}
    except Exception as error:
        result = {"failure": f"fails: {type(error).__name__}: {error}"[:100]}
    print(json.dumps(result))
