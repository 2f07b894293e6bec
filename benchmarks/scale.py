"""Stream Parquet files that are far larger than a memory limit, and weigh a cluster's traffic."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.workloads import correlated

_COLUMNS = 30
_GROUP_ROWS = 1_000_000
# The command, with every line of its progress printed.
_COMMAND = """
from logitkit.cli import main, terminal
terminal._SECONDS_BETWEEN_LINES = 0
main()
"""


def draw(rng, n):
    import polars as pl

    X = correlated(rng, n, _COLUMNS)
    effects = np.random.default_rng(0).standard_normal(_COLUMNS) / 3
    return pl.DataFrame(X).with_columns(y=1 * (X @ effects + rng.logistic(size=n) > 1))


def write(path, n_rows):
    from pyarrow.parquet import ParquetWriter

    rng = np.random.default_rng(1)
    with ParquetWriter(path, draw(rng, 1).to_arrow().schema, use_dictionary=False) as writer:
        for start in range(0, n_rows, _GROUP_ROWS):
            writer.write_table(draw(rng, min(_GROUP_ROWS, n_rows - start)).to_arrow())


def stream(path, limit):
    words = "fit", path, "--target", "y", "--memory-limit", limit
    start = perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", _COMMAND, *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    lines = [(line.strip(), perf_counter() - start) for line in process.stderr]
    _, status, usage = os.wait4(process.pid, 0)
    seconds = perf_counter() - start
    assert status == 0, lines[-1]
    fitting = next(place for place, (line, _) in enumerate(lines) if line == "Fitting")
    passes = {found for line, _ in lines[fitting:] for found in re.findall(r"pass (\d+)", line)}
    peak = usage.ru_maxrss * 1024 / 1e6
    return f"{seconds:.1f} s | {lines[fitting][1]:.1f} s | {len(passes)} | {peak:.0f} MB"


def traffic(n_parts, part_rows=250_000):
    """The bytes that cross the loopback in each pass of a fit: tasks, sums and Dask's own."""
    import dask.dataframe as dd
    import psutil

    import logitkit
    from benchmarks.contenders.clusters import dask_client
    from logitkit._utils.progress import announcing_to

    def note(line):
        if line == "Fitting" or (marks and "100%" in line):
            marks.append((perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    dask_client()
    marks, start = [], perf_counter()
    frame = dd.from_map(
        lambda seed: draw(np.random.default_rng(seed), part_rows).to_pandas(), range(n_parts)
    )
    with announcing_to(note):
        logitkit.fit(frame, target="y")
    print(f"\nA Dask frame of {n_parts} partitions. Preparation: {marks[0][0] - start:.1f} s")
    for seconds, sent in np.diff(marks, axis=0):
        print(f"  A pass: {seconds:.2f} s, {sent / 1e3:,.0f} KB")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[5_000_000, 50_000_000])
    parser.add_argument("--memory-limit", default="1GB")
    settings = parser.parse_args()
    print("| Rows | Time | Of which preparation | Passes after it | Peak memory |")
    for n_rows in settings.rows:
        with TemporaryDirectory() as folder:
            # In a process of its own, since a child inherits its parent's peak memory.
            path = str(Path(folder) / "rows.parquet")
            code = f"from benchmarks.scale import write; write({path!r}, {n_rows})"
            subprocess.run([sys.executable, "-c", code], check=True)
            os.sync()
            print(f"| {n_rows:,} | {stream(path, settings.memory_limit)} |", flush=True)
    traffic(40)


if __name__ == "__main__":
    main()
