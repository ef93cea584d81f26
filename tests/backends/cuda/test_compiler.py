"""How arguments reach a kernel, where real CuPy is stricter than the emulator."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuoob.backends.scalar.primitives import get_worker_range

from ... import emulator

cupy = pytest.importorskip("cupy")

from gpuoob.backends.cuda.compiler import _pack_struct  # noqa: E402


def copy_first_column(worker_id, n_workers, matrix, column):
    start, stop, step = get_worker_range(worker_id, n_workers, len(column))
    for row in range(start, stop, step):
        column[row] = matrix[row][0]


def launch_on_new_axis(fixture):
    """Return the column of a matrix that is contiguous although its last stride is 0."""
    matrix = fixture.xp.arange(5.0)[:, None]
    column = fixture.xp.empty(5)
    fixture.backend.launch_portable(copy_first_column, 1, matrix, column)
    return column.get()


def test_kernel_takes_rows_of_an_array_with_a_new_axis(cuda_backend):
    assert_array_equal(launch_on_new_axis(cuda_backend), np.arange(5.0))


def test_taking_a_row_compiles_without_a_stride_assertion(emulated_gpu):
    launch_on_new_axis(emulated_gpu)
    assert "__assertfail" not in emulator.log.launches[-1].build.ptx()


def test_cupy_accepts_a_packed_struct(emulated_gpu):
    """CuPy packs the arguments before it calls the driver, which rejects the launch of a null function."""
    function = cupy.cuda.Function.__new__(cupy.cuda.Function)
    packed = _pack_struct((1, -2, 1 << 40))
    assert np.frombuffer(packed, np.int64).tolist() == [1, -2, 1 << 40]
    with pytest.raises((cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)):
        function((1, 1, 1), (1, 1, 1), (packed,), 0, SimpleNamespace(ptr=0), False)
