"""Commands as whole processes, each against a script that does the minimum for the same job."""

import json
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np
from pyarrow import csv

from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import make_problem
from gpuoob.core.types import Array

from .files import ROLES, make_table
from .harness import Row, assert_close, limit_size, make_command, make_row, run_benchmark, time_call
from .models import DEEP_FOREST, fit_forest

EXAMPLE = Path(__file__).parent.parent / "examples" / "diabetes.npz"
FORMULA = "oob = inbag == 0; print(np.mean((np.einsum('ij,ij->i', oob, values, dtype=float) / oob.sum(1) - y) ** 2))"
MODEL_SCRIPT = """
import sys, {library}, numpy as np, pandas as pd
with open(sys.argv[1], "rb") as file:
    model = {library}.load(file)
data = pd.read_csv(sys.argv[2], engine="pyarrow").to_numpy()
y = data[:, :1]
print(np.mean((model._compute_oob_predictions(data[:, 1:].astype("f4"), y)[:, 0] - y) ** 2))
"""


def _make_cli_call(backend: Backend, *arguments: object, **options: Any) -> Callable[[], str]:
    return make_command("-m", "gpuoob", *arguments, "--backend", backend.name, **options)


def _assert_same_mse(document: str, peer_output: str) -> None:
    assert_close(json.loads(document)["metrics"]["mse"], float(peer_output))


def _make_npy_row(backend: Backend, directory: str) -> Row:
    problem = make_problem(CPU, limit_size(2_000_000), 500, "regression")
    paths = [str(Path(directory, f"{role}.npy")) for role in ROLES]
    for role, path in zip(ROLES, paths, strict=True):
        np.save(path, getattr(problem, role))
    del problem
    options = [f"--{role}={path}" for role, path in zip(ROLES, paths, strict=True)]
    call = _make_cli_call(backend, "evaluate", "--json", "--no-interval", *options)
    script = f"import numpy as np; inbag, values, y = (np.load(path, mmap_mode='r') for path in {paths}); {FORMULA}"
    return run_benchmark(
        CPU, "evaluate 5 GB of .npy", call, {"a NumPy script": make_command("-c", script)}, _assert_same_mse
    )


def _write_model_files(directory: str, library: ModuleType, model: Any, X: Array, y: Array) -> tuple[Path, Path]:
    """`library` is pickle or joblib. The table's first column, V1, is y."""
    model_path = Path(directory, "model.pkl")
    data_path = Path(directory, "data.csv")
    with open(model_path, "wb") as file:
        library.dump(model, file)
    csv.write_csv(make_table(np.c_[y, X]), data_path)
    return model_path, data_path


def _make_model_call(backend: Backend, model_path: Path, data_path: Path, *arguments: str) -> Callable[[], str]:
    options = ["--model", model_path, "--trust-pickle", "--data", data_path, "--target", "V1"]
    return _make_cli_call(backend, *arguments, *options)


def make_model_row(backend: Backend, name: str, library: ModuleType, model: Any, X: Array, y: Array) -> Row:
    """Time a regression forest that `library` saved, which the script loads with that library."""
    with tempfile.TemporaryDirectory() as directory:
        paths = _write_model_files(directory, library, model, X, y)
        call = _make_model_call(backend, *paths, "evaluate", "--json", "--no-interval")
        script = make_command("-c", MODEL_SCRIPT.format(library=library.__name__), *paths)
        feature = f"evaluate --model, {name}, {paths[0].stat().st_size / 1e6:.0f} MB from {library.__name__}"
        return run_benchmark(CPU, feature, call, {"a scikit-learn script": script}, _assert_same_mse)


def _make_model_rows(backend: Backend, directory: str) -> Iterator[Row]:
    forest = fit_forest(DEEP_FOREST)
    for library in (pickle, joblib):
        yield make_model_row(backend, "100,000 x 20, 60 trees", library, *forest)
    call = _make_model_call(backend, *_write_model_files(directory, joblib, *forest), "importance")
    yield make_row("importance of the same model", time_call(CPU, call))


def benchmark_command_line(backend: Backend) -> Iterator[Row]:
    """Whole processes, including start-up."""
    make_call = partial(_make_cli_call, backend)
    yield make_row("--help", time_call(CPU, make_command("-m", "gpuoob", "--help")), seconds_target=0.2)
    yield make_row("info", time_call(CPU, make_command("-m", "gpuoob", "info")))
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        make_call("evaluate", EXAMPLE, env=os.environ | {"NUMBA_CACHE_DIR": directory, "CUPY_CACHE_DIR": directory})()
        seconds = time.perf_counter() - start_time
        yield make_row("evaluate the example, first run", seconds, note="compiles its kernels", seconds_target=2)
        yield make_row("evaluate the example", time_call(CPU, make_call("evaluate", EXAMPLE)), seconds_target=0.6)
        html_call = make_call("evaluate", EXAMPLE, "--html", Path(directory, "page.html"))
        yield make_row("evaluate the example, with --html", time_call(CPU, html_call))
        yield _make_npy_row(backend, directory)
        problem = make_problem(CPU, limit_size(20_000), 100, "regression")
        bundles = [Path(directory, f"{shift}.npz") for shift in range(10)]
        for shift, path in enumerate(bundles):
            np.savez(path, inbag=np.roll(problem.inbag, shift, axis=0), predictions=problem.predictions, y=problem.y)
        yield make_row("compare 10 bundles of 20,000 x 100", time_call(CPU, make_call("compare", *bundles)))
        yield from _make_model_rows(backend, directory)
