"""Where results reside, and the copies, launches and streams of whole public calls."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob

from .. import emulator
from ..datasets import ORDERS, make_dataset

N_MULTIPROCESSORS = 132
MIN_THREADS_PER_MULTIPROCESSOR = 768  # of the 1,024 that are resident at 64 registers; splits of the trees round down


def list_imported_modules(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    process = subprocess.run(command, cwd=Path(gpuoob.__file__).parent.parent, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stdout.split())


def test_import_loads_no_slow_library():
    assert not {"numpy", "numba", "cupy", "pandas", "sklearn"} & list_imported_modules("import gpuoob, gpuoob.cli")


def test_output_device_matches_input_device(backend):
    dataset = make_dataset("votes")
    for convert, backend_name, output_module in (
        (backend.to_backend, "auto", backend.xp),
        (backend.to_backend, "numpy", backend.xp),
        (np.asarray, backend.name, np),
    ):
        result = gpuoob.evaluate(
            convert(dataset.inbag), convert(dataset.predictions), dataset.y, backend=backend_name, **dataset.kwargs
        )
        assert result.backend == (backend.name if backend_name == "auto" else backend_name)
        for array in (result.predictions, result.counts, result.covered, result.running_predictions([0])):
            assert isinstance(array, output_module.ndarray)
        assert isinstance(result.labels, np.ma.MaskedArray)
        assert_array_equal(backend.to_host(result.counts), (dataset.inbag == 0).sum(axis=1))


def test_results_repeat_on_a_user_stream(backend):
    dataset = make_dataset("regression", 5000, 70)
    expected = backend.to_host(dataset.evaluate(backend).predictions)
    with backend.xp.cuda.Stream(non_blocking=True) if backend.name == "cupy" else backend.backend.device_context():
        inbag = backend.to_backend(dataset.inbag)
        predictions = backend.to_backend(dataset.predictions / 2) * 2  # queued on the stream
        assert_array_equal(backend.to_host(gpuoob.evaluate(inbag, predictions, dataset.y).predictions), expected)
        tiled = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend=backend.name, memory_limit="2MB")
    assert_allclose(tiled.predictions, expected)


@pytest.mark.parametrize("kwargs", [{}, {"task": "regression"}], ids=["inferred", "declared"])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", [(500, 100), (20_000, 40), (30, 5000)])
def test_mse_takes_one_synchronization_and_three_launches(emulated_gpu, shape, order, kwargs):
    dataset = make_dataset("regression", *shape, order)
    arrays = dataset.inbag.astype(np.uint8), dataset.predictions.astype(np.float32), dataset.y
    device_arrays = [emulated_gpu.to_backend(array) for array in arrays]
    emulator.log.reset()
    mse = gpuoob.evaluate(*device_arrays, **kwargs).metrics["mse"]
    assert len(emulator.log.syncs) == 1, emulator.log.syncs
    assert len(emulator.log.kernel_names) <= 3, emulator.log.kernel_names
    assert mse == pytest.approx(gpuoob.evaluate(*arrays).metrics["mse"], rel=1e-12)


@pytest.mark.parametrize("prediction_format", ["regression", "proba"])
def test_only_small_tables_leave_the_device(emulated_gpu, prediction_format, monkeypatch):
    # Partial sums grow with the grid up to the size of the device, which would hide a per-case array.
    monkeypatch.setitem(vars(emulated_gpu.backend), "n_multiprocessors", 1)
    dataset = make_dataset(prediction_format, 60_000, 12, "tree_major")
    inputs = [emulated_gpu.to_backend(array) for array in (dataset.inbag, dataset.predictions, dataset.y)]
    emulator.log.reset()
    with emulated_gpu.xp.cuda.Stream(non_blocking=True) as stream:
        result = gpuoob.evaluate(*inputs, **dataset.kwargs)
        assert len(emulator.log.launches) <= 3
        assert len(emulator.log.syncs) <= 12
        first_pass_bytes = emulator.log.bytes_to_host
        assert first_pass_bytes < len(dataset.y)  # less than a Boolean per case
        dict(result.metrics), result.curve(), result.interval(), result.confusion
    assert emulator.log.bytes_to_host - first_pass_bytes + emulator.log.bytes_to_device < 3000
    assert {launch.stream for launch in emulator.log.launches} == {stream}


def test_concurrent_calls_give_identical_results(cuda_backend):
    dataset = make_dataset("regression")
    barrier = Barrier(3)

    def compute_mse(_):
        barrier.wait(timeout=60)
        return dataset.evaluate(cuda_backend).metrics["mse"]

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(compute_mse, range(3)))) == 1


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(300_000, 30), (500, 20_000)])
def test_tall_and_wide_inputs_fill_the_device(emulated_gpu, shape, order):
    inbag = np.zeros(shape, np.uint8, order=order)
    result = emulated_gpu.evaluate(inbag, inbag.astype(np.float32), np.full(shape[0], 0.5))
    result.curve()
    accumulation = emulator.log.launches[0]
    staged_losses = next(launch for launch in emulator.log.launches if launch.name.startswith("sum_staged"))
    # A tree-major accumulation reads four cases per thread, and so needs a quarter of the threads.
    for launch, cases_per_thread in ((accumulation, 4 if order == "F" else 1), (staged_losses, 1)):
        n_lanes = launch.grid[0] * launch.block[0] * cases_per_thread
        assert launch.grid[0] >= N_MULTIPROCESSORS, launch.name
        assert n_lanes >= N_MULTIPROCESSORS * MIN_THREADS_PER_MULTIPROCESSOR, launch.name
