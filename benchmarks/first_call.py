"""Time the first fit of a process: with nothing compiled yet, and with Numba's cache on disk."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.results import duration
from benchmarks.timing import compile_bytecode

_SCRIPT = """
from time import perf_counter
import numpy as np
from scipy import sparse
from logitkit import LogisticRegression

rng = np.random.default_rng(0)
dense, y = rng.normal(size=(2000, 10)), rng.integers(2, size=2000)
text = sparse.random_array((2000, 5000), density=0.002, format="csr", rng=rng)
start = perf_counter()
LogisticRegression({}).fit({}, y)
print(perf_counter() - start)
"""
FITS = {
    "Dense, L2": ("", "dense"),
    "Dense, L1": ("l1_ratio=1", "dense"),
    "Sparse, L2": ("", "text"),
    "Sparse, weak L1": ("l1_ratio=1, C=100", "text"),
    "Per-row descent": ("solver='sgd', max_iter=5", "dense"),
}


def first_fit(script, cache):
    command = [sys.executable, "-W", "ignore", "-c", script]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def main():
    compile_bytecode()
    print("| Fit | First ever | First of a later process |\n|---|--:|--:|")
    for name, arguments in FITS.items():
        with TemporaryDirectory() as cache:
            times = [duration(first_fit(_SCRIPT.format(*arguments), cache)) for _ in range(2)]
        print(f"| {name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
