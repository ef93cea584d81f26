"""Availability, memory accounting, array import and tile transfer on one CUDA device."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob
from gpuoob import backends

from ... import emulator
from ...datasets import make_dataset

cupy = pytest.importorskip("cupy")

from gpuoob.backends.cuda import device  # noqa: E402

GIBIBYTE = 2**30
CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_ILLEGAL_ADDRESS = 700


def make_raiser(error):
    def raise_error(*args, **kwargs):
        raise error

    return raise_error


def test_old_gpu_is_unavailable_and_auto_selects_cpu(emulated_gpu, monkeypatch):
    assert device.get_unavailable_reason() is None
    monkeypatch.setattr(emulated_gpu.xp.cuda.Device, "compute_capability", "35")
    backends.get_gpu_unavailable_reason.cache_clear()
    assert backends.select_backend("auto", backends.CPU, prefer_gpu=True) is backends.CPU
    with pytest.raises(gpuoob.BackendError, match=r"compute capability 3\.5, but NVRTC \d+\.\d+ requires \d\.\d"):
        backends.select_backend("cupy", backends.CPU)


@pytest.mark.parametrize(
    ("module_name", "function_name", "replacement", "expected"),
    [
        ("runtime", "getDeviceCount", lambda: 0, "no CUDA device"),
        ("runtime", "getDeviceCount", make_raiser(RuntimeError("no driver")), "device (no driver)"),
        ("nvrtc", "getVersion", make_raiser(OSError("no library")), "NVRTC (no library)"),
    ],
)
def test_unavailable_reason_names_the_missing_part(
    emulated_gpu, monkeypatch, module_name, function_name, replacement, expected
):
    monkeypatch.setattr(getattr(emulated_gpu.xp.cuda, module_name), function_name, replacement)
    assert expected in device.get_unavailable_reason()


def test_out_of_memory_covers_every_allocator(cuda_backend):
    is_out_of_memory = cuda_backend.backend.is_out_of_memory
    assert is_out_of_memory(cupy.cuda.memory.OutOfMemoryError(1, 0))
    assert is_out_of_memory(MemoryError("std::bad_alloc"))  # RMM
    assert is_out_of_memory(cupy.cuda.runtime.CUDARuntimeError(CUDA_ERROR_OUT_OF_MEMORY))
    assert not is_out_of_memory(cupy.cuda.runtime.CUDARuntimeError(CUDA_ERROR_ILLEGAL_ADDRESS))
    assert not is_out_of_memory(ValueError())


@pytest.mark.parametrize(("limit", "expected"), [(0, 82), (10, 7), (2, 0), (1000, 82)])
def test_free_memory_includes_pool_and_respects_its_limit(emulated_gpu, monkeypatch, limit, expected):
    pool = emulated_gpu.xp.get_default_memory_pool()
    monkeypatch.setattr(pool, "free_bytes", lambda: 2 * GIBIBYTE)
    monkeypatch.setattr(pool, "used_bytes", lambda: 3 * GIBIBYTE)
    monkeypatch.setattr(pool, "get_limit", lambda: limit * GIBIBYTE)
    assert device.CudaDevice(0).get_free_memory() == expected * GIBIBYTE


def test_free_memory_is_positive_when_another_allocator_reserves_the_device(emulated_gpu, monkeypatch):
    monkeypatch.setattr(emulated_gpu.xp.cuda, "get_allocator", lambda: make_raiser(MemoryError()))
    monkeypatch.setattr(emulated_gpu.xp.cuda.Device, "mem_info", (0, 80 * GIBIBYTE))
    assert device.CudaDevice(0).get_free_memory() == 5 * GIBIBYTE


def test_free_memory_is_cached_until_expiry(emulated_gpu, monkeypatch):
    cuda_device = device.CudaDevice(0)
    initial_bytes = cuda_device.get_free_memory()
    now = time.monotonic()
    monkeypatch.setattr(emulated_gpu.xp.cuda.Device, "mem_info", (7, 80 * GIBIBYTE))
    monkeypatch.setattr(device, "time", SimpleNamespace(monotonic=lambda: now - 0.5))
    assert cuda_device.get_free_memory() == initial_bytes
    monkeypatch.setattr(device, "time", SimpleNamespace(monotonic=lambda: now + device.FREE_MEMORY_TTL_SECONDS))
    assert cuda_device.get_free_memory() == 7


def test_device_context_restores_floating_point_warnings(cuda_backend):
    with np.errstate(divide="raise"):
        with cuda_backend.backend.device_context():
            assert np.float64(1) / 0 == np.inf
        assert np.geterr()["divide"] == "raise"


@pytest.mark.parametrize("has_pinned_memory", [True, False])
def test_transfer_tiles_preserves_values_and_memory_order(cuda_backend, monkeypatch, has_pinned_memory):
    if not has_pinned_memory:
        error = cupy.cuda.runtime.CUDARuntimeError(CUDA_ERROR_OUT_OF_MEMORY)
        monkeypatch.setattr(cuda_backend.xp.cuda, "alloc_pinned_memory", make_raiser(error))
    rng = np.random.default_rng(0)
    tiles = [
        [rng.random((n_rows, 9))[:, ::2], rng.random((5, n_rows, 3)).astype(">f4").swapaxes(0, 1)]
        for n_rows in (4, 0, 7, 50_000, 2, 120_000)
    ]
    tags = []
    for index, arrays in cuda_backend.backend.transfer_tiles(enumerate(tiles)):
        tags.append(index)
        for actual, expected in zip(arrays, tiles[index], strict=True):
            assert_array_equal(actual.get(), expected)
        assert arrays[0].flags.c_contiguous
        assert arrays[1].swapaxes(0, 1).flags.c_contiguous
    assert tags == list(range(len(tiles)))


@pytest.mark.parametrize("error", [None, MemoryError("std::bad_alloc")], ids=["pool", "rmm"])
def test_host_input_streams_in_tiles_and_recovers_from_out_of_memory(emulated_gpu, monkeypatch, error):
    if error:
        monkeypatch.setattr(emulated_gpu.xp.cuda.memory, "OutOfMemoryError", lambda *args: error)
    dataset = make_dataset("regression", 3000, 100)
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y).predictions
    with emulator.limit_allocations(400_000):
        result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend="cupy")
    assert_allclose(result.predictions, expected)
    copy_streams = {copy.stream for copy in emulator.log.uploads if copy.nbytes > 50_000}
    assert len(copy_streams) >= 2
    assert not copy_streams & {launch.stream for launch in emulator.log.launches}


def test_evaluate_succeeds_under_a_pool_limit(real_gpu):
    dataset = make_dataset("regression", 20_000, 200)  # 64 MB
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend="numpy").predictions
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(8 * 2**20)
    with cupy.cuda.using_allocator(pool.malloc):
        assert device.CudaDevice(0).get_free_memory() == 8 * 2**20
        result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend="cupy")
    assert_allclose(result.predictions, expected)


def assert_matches_rounded_input(result, dataset, rounded_predictions, backend_name):
    expected = gpuoob.evaluate(dataset.inbag, rounded_predictions, dataset.y, backend="numpy")
    assert result.backend == backend_name
    assert result.metrics["mse"] == pytest.approx(expected.metrics["mse"], rel=1e-9)


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def backend_name(request):
    """Other libraries' device arrays cannot be emulated."""
    if request.param == "cupy":
        request.getfixturevalue("real_gpu")
    return request.param


@pytest.mark.parametrize("dtype_name", ["float32", "bfloat16"])
def test_torch_tensors_with_gradients_are_accepted(backend_name, dtype_name):
    torch = pytest.importorskip("torch")
    if backend_name == "cupy" and not torch.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    dataset = make_dataset("regression")
    device_name = "cuda" if backend_name == "cupy" else "cpu"
    predictions = torch.tensor(
        dataset.predictions, dtype=getattr(torch, dtype_name), device=device_name, requires_grad=True
    )
    y = torch.tensor(dataset.y, device=device_name, requires_grad=True)
    result = gpuoob.evaluate(torch.tensor(dataset.inbag, device=device_name), predictions, y)
    assert_matches_rounded_input(result, dataset, predictions.detach().float().cpu().numpy(), backend_name)


def test_jax_bfloat16_is_accepted(backend_name, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would reserve most of the device
    jax = pytest.importorskip("jax")
    if backend_name == "cupy" and jax.default_backend() != "gpu":
        pytest.skip("JAX was built without CUDA")
    dataset = make_dataset("regression")
    with jax.default_device(jax.devices("gpu" if backend_name == "cupy" else "cpu")[0]):
        predictions = jax.numpy.asarray(dataset.predictions, "bfloat16")
        result = gpuoob.evaluate(jax.numpy.asarray(dataset.inbag), predictions, dataset.y)
    assert_matches_rounded_input(result, dataset, np.asarray(predictions).astype(np.float32), backend_name)


def test_ml_dtypes_bfloat16_is_accepted(backend_name):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    dataset = make_dataset("regression")
    predictions = dataset.predictions.astype(ml_dtypes.bfloat16)
    xp = cupy if backend_name == "cupy" else np
    result = gpuoob.evaluate(xp.asarray(dataset.inbag), xp.asarray(predictions), dataset.y)
    assert_matches_rounded_input(result, dataset, predictions.astype(np.float32), backend_name)
