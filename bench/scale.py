"""Files larger than the working memory, and Dask."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import ORDER_NAMES, evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup, measure_median_seconds
from gpuoob.utils.threads import parallel_map

from .harness import Row, assert_close, limit_size, make_row, run_benchmark

N_TREES = 500
READ_CHUNK_BYTES = 64 << 20
READ_BUFFER_BYTES = 1 << 20
READ_SPEEDUP_TARGET = 0.7


def _get_anonymous_bytes() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def _measure_anonymous_peak(call: Callable[[], Any]) -> int:
    """Return the peak bytes of anonymous memory that `call` adds."""
    samples = [_get_anonymous_bytes()]
    is_done = threading.Event()

    def sample_memory() -> None:
        while not is_done.wait(0.002):
            samples.append(_get_anonymous_bytes())

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        call()
    finally:
        is_done.set()
        sampler.join()
    return max(samples) - samples[0]


def _evict_from_page_cache(paths: list[Path]) -> list[Path]:
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return paths


def _read_files(paths: list[Path]) -> None:
    def read_chunk(chunk: tuple[Path, int]) -> None:
        path, offset = chunk
        buffer = bytearray(READ_BUFFER_BYTES)
        with open(path, "rb", buffering=0) as file:
            file.seek(offset)
            for _ in range(READ_CHUNK_BYTES // READ_BUFFER_BYTES):
                file.readinto(buffer)

    chunks = [(path, offset) for path in paths for offset in range(0, path.stat().st_size, READ_CHUNK_BYTES)]
    parallel_map(read_chunk, chunks)


def _write_npy_files(paths: list[Path], order: str) -> tuple[np.ndarray, float]:
    """Write 100 independent problems as one pair of matrices. Return y and the MSE."""
    n_blocks = 100
    block_size = limit_size(40_000)
    shape = (n_blocks * block_size, N_TREES)
    inbag, predictions = (
        np.lib.format.open_memmap(path, "w+", dtype, shape, fortran_order=order == "trees")
        for path, dtype in zip(paths, (np.uint8, np.float32), strict=True)
    )
    y = np.empty(shape[0])
    errors = []
    for block in range(n_blocks):
        problem = make_problem(CPU, block_size, N_TREES, "regression", order=order, seed=block)
        rows = slice(block * block_size, (block + 1) * block_size)
        inbag[rows] = problem.inbag
        predictions[rows] = problem.predictions
        y[rows] = problem.y
        errors.append(evaluate_problem(problem).metrics["mse"])
    inbag.flush()
    predictions.flush()
    return y, float(np.mean(errors))


def _make_mapped_file_rows(backend: Backend, paths: list[Path], order: str) -> Iterator[Row]:
    y, expected_mse = _write_npy_files(paths, order)

    def evaluate_files(paths: list[Path]) -> float:
        inbag, predictions = (np.load(path, mmap_mode="r") for path in paths)
        return gpuoob.evaluate(inbag, predictions, y, backend=backend.name, memory_limit="500MB").metrics["mse"]

    size = f"{sum(path.stat().st_size for path in paths) / 1e9:.2g} GB of .npy"
    yield run_benchmark(
        CPU,
        f"{size} in the page cache, {ORDER_NAMES[order]}",
        partial(evaluate_files, paths),
        {"read()": partial(_read_files, paths)},
        lambda mse, _: assert_close(mse, expected_mse),
        READ_SPEEDUP_TARGET,
        note=f"{_measure_anonymous_peak(partial(evaluate_files, paths)) / 1e6:.0f} MB of anonymous memory",
    )
    evict = partial(_evict_from_page_cache, paths)
    seconds = measure_median_seconds(
        CPU, {"gpuoob": CallWithSetup(evict, evaluate_files), "read()": CallWithSetup(evict, _read_files)}
    )
    feature = f"{size} from disk, {ORDER_NAMES[order]}"
    yield make_row(feature, seconds["gpuoob"], "read()", seconds["read()"], READ_SPEEDUP_TARGET)


def benchmark_mapped_files(backend: Backend) -> Iterator[Row]:
    for order in ORDER_NAMES:
        with tempfile.TemporaryDirectory() as directory:
            paths = [Path(directory, f"{name}.npy") for name in ("inbag", "predictions")]
            yield from _make_mapped_file_rows(backend, paths, order)


def _make_dask_row(backend: Backend, chunk_shape: tuple[int, int], grid_shape: tuple[int, int]) -> Row:
    dask = import_module("dask")
    da = import_module("dask.array")
    y = np.random.default_rng(0).random(chunk_shape[0] * grid_shape[0])
    # One task makes a chunk of both arrays, so they reside on one worker, as when a trainer writes them.
    problems = [
        [dask.delayed(make_problem)(CPU, *chunk_shape, "regression", seed=int(seed)) for seed in row_seeds]
        for row_seeds in np.arange(np.prod(grid_shape)).reshape(grid_shape)
    ]

    def assemble_array(name: str, dtype: type) -> Any:
        return da.block([[da.from_delayed(getattr(p, name), chunk_shape, dtype) for p in row] for row in problems])

    inbag, values = dask.persist(assemble_array("inbag", np.uint8), assemble_array("predictions", np.float32))
    import_module("distributed").wait([inbag, values])

    def compute_mse(sum_oob: Callable[[Any], Any]) -> float:
        oob_mask = inbag == 0
        return float(((sum_oob(oob_mask) / oob_mask.sum(axis=1) - y) ** 2).mean().compute())

    peers = {
        "dask.array where": partial(compute_mse, lambda mask: da.where(mask, values, 0).sum(axis=1, dtype=float)),
        "dask.array einsum": partial(compute_mse, lambda mask: da.einsum("ij,ij->i", mask, values, dtype=float)),
    }
    return run_benchmark(
        CPU,
        f"Dask, two workers, {len(y):,} x {N_TREES} in chunks of {chunk_shape[0]:,} x {chunk_shape[1]}",
        lambda: gpuoob.evaluate(inbag, values, y, backend=backend.name).metrics["mse"],
        peers,
        target=4,
    )


def benchmark_cluster(backend: Backend) -> Iterator[Row]:
    distributed = import_module("distributed")
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster):
        yield _make_dask_row(backend, (limit_size(100_000), N_TREES), (10, 1))
        yield _make_dask_row(backend, (limit_size(200_000), N_TREES // 4), (5, 4))
