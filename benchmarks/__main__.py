"""Run workloads beside their peers, and print how many times faster logitkit is."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import exchange
from benchmarks.contenders import contenders
from benchmarks.results import HEADER, Result, draw, duration
from benchmarks.timing import compile_bytecode
from benchmarks.workloads import WORKLOADS

_TIGHT = 1e-12
# A peer is cut off when one fit takes this many times as long as the fastest peer's.
_HOPELESS = 1.4
_FIRST_ALLOWANCE = 60.0


def run_contender(python, path, name, seconds_allowed):
    # These would hold OpenBLAS to kernels for another processor.
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    command = [python, "-m", "benchmarks.timing", path, name, str(seconds_allowed)]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    reports = [line for line in finished.stdout.splitlines() if line.startswith('{"')]
    return json.loads(reports[-1]) if reports else {"failure": "crashes"}


def race(workload, settings, path):
    problem = WORKLOADS[workload](np.random.default_rng(settings.seed))
    entrants = contenders(problem)
    optimum = problem.objective(entrants["logitkit"](problem, _TIGHT)())
    exchange.write(path, problem, optimum)
    del problem

    print(workload, flush=True)
    times, allowed = {}, _FIRST_ALLOWANCE
    for name in entrants:
        is_wanted = any(part in name for part in settings.peers) and name not in settings.without
        if name != "logitkit" and not is_wanted:
            continue
        python = settings.adelie_python if name == "adelie" else sys.executable
        result = run_contender(python, path, name, allowed)
        print(f"  {name:38}{describe(result)}", flush=True)
        if "seconds" in result:
            times[name] = result["seconds"]
            if name != "logitkit":
                allowed = min(allowed, _HOPELESS * result["seconds"] + 0.1)
    return times


def describe(result):
    if "failure" in result:
        return result["failure"]
    tolerance = "defaults" if result["tolerance"] is None else f"tol {result['tolerance']:.0e}"
    # The optimum is logitkit's own at a tight tolerance, so a peer that beats it shows a fault.
    alarm = "  BELOW THE SUPPOSED OPTIMUM" if result["gap"] < -1e-7 else ""
    return f"{duration(result['seconds']):>9}  gap {result['gap']:.0e}  {tolerance}{alarm}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", default=[""], help="only peers with these in a name")
    parser.add_argument("--without", nargs="*", default=[], help="not the peers of these names")
    parser.add_argument("--adelie-python", default=sys.executable, help="one with adelie installed")
    parser.add_argument("--chart", help="draw the ratios in this picture file")
    settings = parser.parse_args()
    if unknown := set(settings.workloads) - set(WORKLOADS):
        parser.error(f"no workload {', '.join(unknown)}")
    compile_bytecode()
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "problem")
        names = settings.workloads or WORKLOADS
        results = [Result.of(name, race(name, settings, path)) for name in names]
    print("", HEADER, *(result.row() for result in results), sep="\n")
    if settings.chart:
        draw(results, settings.chart)


if __name__ == "__main__":
    main()
