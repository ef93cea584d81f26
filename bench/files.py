"""The file readers: their speed beside Polars, their memory, and the size limit."""

import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import Problem, make_problem
from gpuoob.io.access import MAX_BYTES
from gpuoob.io.bundle import build_bundle
from gpuoob.io.readers import read_arrays

from .harness import Row, assert_close, limit_size, make_command, make_row, run_benchmark

ROLES = ("inbag", "predictions", "y")
MAX_TIME_RATIOS = {"csv": 1.2, "parquet": 1.5}  # reading and evaluating, relative to Polars' reading
MAX_MEMORY_RATIO = 2
# Prints the growth of the peak resident size during one evaluation, and the size of the matrices.
MEMORY_SCRIPT = """
import pathlib, re, sys, time, polars, gpuoob
from gpuoob.io.bundle import build_bundle
from gpuoob.io.readers import read_arrays

def get_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

gpuoob.evaluate([[0, 1], [1, 0]], [[0.5, 1], [2, 3]], [0.5, 1])
baseline = get_peak_bytes()
start_time = time.perf_counter()
bundle = build_bundle(read_arrays(dict(zip(("inbag", "predictions", "y"), sys.argv[1:]))))
gpuoob.evaluate(bundle.inbag, bundle.predictions, bundle.y, backend="numpy")
print(time.perf_counter() - start_time, get_peak_bytes() - baseline, bundle.inbag.nbytes + bundle.predictions.nbytes)
"""


def make_table(array: np.ndarray) -> pa.Table:
    columns = np.ascontiguousarray(array.reshape(len(array), -1).T)
    return pa.table({f"V{index + 1}": column for index, column in enumerate(columns)})


def _write_tables(directory: str, problem: Problem, extension: str) -> list[Path]:
    paths = [Path(directory, f"{role}.{extension}") for role in ROLES]
    for role, path in zip(ROLES, paths, strict=True):
        (csv.write_csv if extension == "csv" else parquet.write_table)(make_table(getattr(problem, role)), path)
    return paths


def _evaluate_tables(paths: list[Path], backend: Backend) -> float:
    bundle = build_bundle(read_arrays(dict(zip(ROLES, paths, strict=True))))
    return gpuoob.evaluate(bundle.inbag, bundle.predictions, bundle.y, backend=backend.name).metrics["mse"]


def _make_reader_row(backend: Backend, problem: Problem, extension: str) -> Row:
    read = getattr(import_module("polars"), f"read_{extension}")
    expected_mse = gpuoob.evaluate(problem.inbag, problem.predictions, problem.y).metrics["mse"]
    n_cases, n_trees = problem.inbag.shape
    with tempfile.TemporaryDirectory() as directory:
        paths = _write_tables(directory, problem, extension)
        return run_benchmark(
            CPU,
            f"read and evaluate {extension}, {n_cases:,} x {n_trees:,}",
            partial(_evaluate_tables, paths, backend),
            {"Polars, reading only": lambda: [read(path) for path in paths]},
            lambda mse, frames: assert_close([mse, *frames[1].shape], [expected_mse, n_cases, n_trees]),
            1 / MAX_TIME_RATIOS[extension],
        )


def benchmark_readers(backend: Backend) -> Iterator[Row]:
    for n_cases, n_trees in ((50_000, 200), (40, 50_000)):
        problem = make_problem(CPU, limit_size(n_cases), limit_size(n_trees), "regression", is_64_bit=True)
        for extension in MAX_TIME_RATIOS:
            yield _make_reader_row(backend, problem, extension)


def benchmark_reader_memory(backend: Backend) -> Iterator[Row]:
    """Peak memory in a new process, and the rejection of files past the size limit under caps on memory and time."""
    if sys.platform != "linux":
        return
    problem = make_problem(CPU, limit_size(250_000), 200, "regression", is_64_bit=True)
    with tempfile.TemporaryDirectory() as directory:
        for extension in MAX_TIME_RATIOS:
            output = make_command("-c", MEMORY_SCRIPT, *_write_tables(directory, problem, extension))()
            seconds, peak_bytes, matrix_bytes = map(float, output.split())
            status = "met" if peak_bytes < MAX_MEMORY_RATIO * matrix_bytes else "MISSED"
            note = f"peak memory {peak_bytes / matrix_bytes:.2f}x the matrices; target {MAX_MEMORY_RATIO}x {status}"
            yield make_row(
                f"read and evaluate {matrix_bytes / 1e6:.0f} MB of matrices from {extension}", seconds, note=note
            )

        with open(Path(directory, "large.csv"), "wb") as file:
            file.truncate(MAX_BYTES + 1)  # a sparse file
        Path(directory, "large.csv.gz").write_bytes(gzip.compress(b"0,0\n" * (1 << 22)) * ((MAX_BYTES >> 24) + 1))
        n_rows = 1 << 20
        parquet.write_table(
            pa.table({f"V{k}": pa.nulls(n_rows) for k in range(MAX_BYTES // 8 // n_rows + 1)}),
            Path(directory, "large.parquet"),
        )
        for name in ("large.csv", "large.csv.gz", "large.parquet"):
            arguments = [
                sys.executable,
                "-m",
                "gpuoob",
                "evaluate",
                "--predictions",
                Path(directory, name),
                "--y",
                Path(directory, "y.csv"),
            ]
            start_time = time.perf_counter()
            process = subprocess.run(
                ["prlimit", f"--data={2 << 30}", *arguments], capture_output=True, text=True, timeout=60
            )
            if process.returncode != 2 or "the limit for one file" not in process.stderr:
                raise AssertionError(f"{name} was not rejected for its size: {process.stderr}")
            yield make_row(
                f"reject {name}, past the size limit", time.perf_counter() - start_time, note="with 2 GiB of memory"
            )
