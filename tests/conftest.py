"""The `backend` fixture runs one test body on the CPU, on the GPU emulator, and on a real GPU.

`-m gpu` selects the tests that need a real GPU, and `-m emulator` those that use the emulator.
"""

import importlib
import os
import pkgutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import gpuoob
from gpuoob import backends

from . import emulator

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck), database=None
)
settings.load_profile("quick")
GPU_UNAVAILABLE_REASON = backends.get_gpu_unavailable_reason()


@dataclass
class BackendFixture:
    backend: backends.Backend

    @property
    def name(self):
        return self.backend.name

    @property
    def xp(self):
        return self.backend.xp

    def to_backend(self, array):
        """Copy a numeric array to the device, in its memory order. Return anything else unchanged."""
        if self.xp is np or type(array) is not np.ndarray or array.dtype.kind not in "biuf" or not array.dtype.isnative:
            return array
        axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable").tolist()
        return self.xp.asarray(np.ascontiguousarray(array.transpose(axes))).transpose(np.argsort(axes).tolist())

    def to_host(self, array):
        return backends.CPU.asarray(array)

    def evaluate(self, inbag, predictions, y, **kwargs):
        return gpuoob.evaluate(*map(self.to_backend, (inbag, predictions, y)), backend=self.name, **kwargs)

    def evaluate_model(self, model, X, y, **kwargs):
        return gpuoob.evaluate_model(model, X, y, backend=self.name, **kwargs)


def import_cuda_modules():
    package = importlib.import_module("gpuoob.backends.cuda")
    return [
        importlib.import_module(module.name)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]


@contextmanager
def emulate_gpu():
    """Substitute the emulated `cupy` in every module of the CUDA backend, and yield a `BackendFixture`."""
    if not GPU_UNAVAILABLE_REASON:
        pytest.skip("a real GPU runs these tests")
    if reason := emulator.get_unavailable_reason():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the GPU emulator cannot run: {reason}")
    with ExitStack() as stack:
        for module in import_cuda_modules():
            if hasattr(module, "cupy"):
                stack.enter_context(patch.object(module, "cupy", emulator.cupy))
        stack.enter_context(emulator.redirect_launches())
        backends.get_gpu_unavailable_reason.cache_clear()
        stack.callback(backends.get_gpu_unavailable_reason.cache_clear)
        fixture = BackendFixture(backends.get_gpu_backend())
        emulator.log.reset()
        yield fixture


@pytest.fixture
def emulated_gpu():
    with emulate_gpu() as fixture:
        yield fixture


@pytest.fixture
def real_gpu():
    if GPU_UNAVAILABLE_REASON:
        pytest.skip(f"needs a GPU: {GPU_UNAVAILABLE_REASON}")
    return BackendFixture(backends.get_gpu_backend())


_CUDA_PARAMETERS = [pytest.param("emulator", marks=pytest.mark.emulator), pytest.param("gpu", marks=pytest.mark.gpu)]
_CUDA_FIXTURES = {"emulator": "emulated_gpu", "gpu": "real_gpu"}


@pytest.fixture(params=["numpy", *_CUDA_PARAMETERS])
def backend(request):
    if request.param == "numpy":
        return BackendFixture(backends.CPU)
    return request.getfixturevalue(_CUDA_FIXTURES[request.param])


@pytest.fixture(params=_CUDA_PARAMETERS)
def cuda_backend(request):
    """`backend` without the CPU."""
    return request.getfixturevalue(_CUDA_FIXTURES[request.param])


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    for item in items:
        for marker, fixture_name in _CUDA_FIXTURES.items():
            if fixture_name in getattr(item, "fixturenames", ()):
                item.add_marker(marker)


def pytest_terminal_summary(terminalreporter):
    if GPU_UNAVAILABLE_REASON:
        terminalreporter.write_line("cupy backend: no GPU; tests marked emulator ran generated CUDA on the CPU")
    else:
        terminalreporter.write_line(f"cupy backend: {backends.get_gpu_backend().describe()}")
