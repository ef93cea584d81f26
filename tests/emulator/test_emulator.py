"""The emulator computes what a GPU would, and rejects what a GPU would reject."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from .. import emulator

if reason := emulator.get_unavailable_reason():
    pytest.skip(reason, allow_module_level=True)

from cupy.cuda.compiler import CompileException
from cupyx import jit
from cupyx.jit import _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from gpuoob.backends.cuda import compiler
from gpuoob.backends.cuda.intrinsics import load_vector, make_local_array

pytestmark = pytest.mark.filterwarnings("ignore:cupyx.jit.rawkernel is experimental", "error::RuntimeWarning")
xp = emulator.cupy
FULL_MASK = 0xFFFFFFFF


@pytest.fixture(autouse=True)
def _redirect_launches():
    emulator.log.reset()
    with emulator.redirect_launches():
        yield


def launch_kernel(function, *args, n_blocks=1, n_threads=32):
    jit.rawkernel(mode="numpy")(function)((n_blocks,), (n_threads,), args)


def read_element(table, row, column, out):
    out[0] = table[row, column]


def shuffle_values(values, out, total):
    i = jit.grid(1)
    value = values[i]
    out[0, i] = jit.shfl_xor_sync(FULL_MASK, value, 1)
    out[1, i] = jit.shfl_up_sync(FULL_MASK, value, 2)
    jit.syncwarp()
    out[2][i] = jit.shfl_sync(FULL_MASK, value, 5)
    jit.atomic_add(total, 0, value)


def test_shuffles_are_correct_from_several_host_threads():
    def check_shuffles(seed):
        values = np.random.default_rng(seed).random((6, 32))
        out = xp.empty((3, 192))
        total = xp.zeros(1)
        launch_kernel(shuffle_values, xp.asarray(values.ravel()), out, total, n_blocks=3, n_threads=64)
        lanes = np.arange(32)
        for actual, source in zip(out.get(), [lanes ^ 1, np.where(lanes < 2, lanes, lanes - 2), [5] * 32], strict=True):
            np.testing.assert_array_equal(actual, values[:, source].ravel())
        assert float(total[0]) == pytest.approx(values.sum())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_shuffles, range(8)))
    assert emulator.log.launches[0][:3] == ("shuffle_values", (3,), (64,))


def test_arithmetic_matches_numpy_and_both_header_sets_compile():
    @jit.rawkernel(mode="numpy", device=True)
    def divide(n):
        return n // 3, n % 3, min(n, 2)

    def compute_arithmetic(x, out):
        i = np.int64(jit.grid(1))
        a, b, c = divide(i - x.shape[0] // 2)
        out[i] += xp.log(x[i]) + xp.floor(x[i]) + max(x[i], 9.0) + a + 10 * b + 100 * c

    x = np.arange(32) + 0.5
    n = np.arange(32) - 16
    out = xp.zeros(32, np.float32)
    launch_kernel(compute_arithmetic, xp.asarray(x[::-1])[::-1], out)
    expected = np.log(x) + np.floor(x) + np.maximum(x, 9) + n // 3 + 10 * (n % 3) + 100 * np.minimum(n, 2)
    np.testing.assert_allclose(out.get(), expected, rtol=1e-6)
    build = next(build for build in emulator.builds if build.name == "compute_arithmetic")
    assert build.registers > 0
    assert build.spill_bytes == build.stack_bytes == 0
    assert ".entry compute_arithmetic" in build.ptx()


@pytest.mark.parametrize(("row", "column"), [(0, 3), (2, 0), (1, -1)])
def test_index_outside_an_axis_fails(row, column):
    with pytest.raises(emulator.KernelError, match=r"read_element: .* outside axis .*\n.*table"):
        launch_kernel(read_element, xp.zeros((2, 3)), row, column, xp.zeros(1))


def test_divergent_shuffle_fails():
    def shuffle_divergently(out, n_lanes):
        if jit.threadIdx.x < n_lanes:
            out[0] = jit.shfl_xor_sync(FULL_MASK, out[0], 1)

    with pytest.raises(emulator.KernelError, match=r"shuffle_divergently: .* lane 31 does not reach"):
        launch_kernel(shuffle_divergently, xp.zeros(1), 31)
    with pytest.raises(emulator.KernelError, match="lane 8 does not reach"):
        launch_kernel(shuffle_divergently, xp.zeros(1), 64, n_threads=40)
    launch_kernel(shuffle_divergently, xp.zeros(1), 32)


def test_launch_rejects_host_array_and_empty_grid():
    with pytest.raises(TypeError, match="not supported"):
        launch_kernel(read_element, np.zeros((2, 3)), 0, 0, xp.zeros(1))
    with pytest.raises(emulator.KernelError, match="rejects grid"):
        launch_kernel(read_element, xp.zeros((2, 3)), 0, 0, xp.zeros(1), n_blocks=0)


def test_indices_widen_past_two_gibibytes():
    table = xp.zeros((3, 2**30), np.uint8)
    out = xp.zeros(1)
    table[2, -1] = 7
    launch_kernel(read_element, table, 2, 2**30 - 1, out)
    assert float(out[0]) == 7
    launch_kernel(read_element, table[2:, :5], 0, 0, out)
    assert {"false"} == {w for b in emulator.builds for w in re.findall(r"char, 2, true, (\w+)> table", b.source)}


@pytest.mark.parametrize(("dtype", "is_preserved"), [(np.float32, False), (np.float64, True)])
def test_only_float32_subnormals_are_flushed(dtype, is_preserved):
    out = xp.empty(1)
    launch_kernel(read_element, xp.full((1, 1), np.finfo(dtype).smallest_subnormal), 0, 0, out)
    assert bool(out[0] > 0) == is_preserved


@pytest.mark.parametrize(
    "operation",
    [
        lambda a: np.asarray(a),
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) * a,
        lambda a: a + [1, 2, 3],  # noqa: RUF005
        lambda a: a.__setitem__(slice(None), np.ones(3)),
        lambda a: np.ones(3).__setitem__(slice(None), a),
        lambda a: xp.concatenate([a, np.ones(3)]),
        lambda a: xp.sum([1, 2]),
        lambda a: a.sum(where=True),
        lambda a: xp.add(a, a, where=True),
        lambda a: xp.bincount(a.astype(int), weights=a),
        lambda a: a.set(np.ones(3, np.float32)),
        lambda a: range(a.astype(int)[0]),
    ],
)
def test_array_rejects_host_operands_and_unknown_keywords(operation):
    with pytest.raises(TypeError):
        operation(xp.ones(3))


def test_namespace_has_only_cupy_members():
    assert not any([hasattr(xp, "errstate"), hasattr(xp, "ma"), hasattr(xp.ones(1).flags, "writeable")])
    with pytest.raises(ValueError, match="Unsupported dtype"):
        xp.asarray(["a"])


def test_empty_arrays_are_poisoned():
    assert (xp.empty((2, 3), order="F").get() > 1e30).all()
    assert (xp.empty_like(xp.zeros(3, np.int32)).get() > 1e9).all()


def test_results_stay_on_the_device_until_read():
    a = xp.asarray(np.arange(4.0))
    for result in (a.sum(), np.sum(a), a[1], np.float64(1) < a, xp.count_nonzero(a), a / 0, np.log(a)):
        assert isinstance(result, xp.ndarray)
    assert emulator.log.syncs == []
    assert a[a > 2].item() == 3
    assert emulator.log.syncs == ["boolean mask", "item"]
    assert (emulator.log.bytes_to_device, emulator.log.bytes_to_host) == (32, 8)


def test_copies_are_logged_with_their_stream():
    staging = np.frombuffer(xp.cuda.alloc_pinned_memory(24), np.float64, 3)
    with xp.cuda.Stream(non_blocking=True) as stream:
        xp.empty(3).set(staging)
    assert emulator.log.uploads == [(24, stream)]
    assert xp.cuda.get_current_stream() is not stream


def test_imported_arrays_share_memory_and_copies_do_not():
    a = xp.zeros((2, 3))[:, 1]
    copies = [copy.deepcopy(a), pickle.loads(pickle.dumps(a))]
    xp.asarray(SimpleNamespace(__cuda_array_interface__=a.__cuda_array_interface__))[0] = 1
    xp.from_dlpack(a)[1] = 2
    assert [x.tolist() for x in (a, *copies)] == [[1, 2], [0, 0], [0, 0]]


def test_allocation_limit_ignores_views():
    a = xp.zeros(100)
    with emulator.limit_allocations(799):
        xp.lib.stride_tricks.as_strided(a.reshape(10, 10).T, (100,), (8,))
        with pytest.raises(xp.cuda.memory.OutOfMemoryError):
            a + 1


def test_dask_keeps_chunks_on_the_device():
    da = pytest.importorskip("dask.array")
    host = np.arange(24.0).reshape(4, 6)
    chunked = da.from_array(xp.asarray(host), chunks=(2, 3), asarray=False)
    result = (chunked.rechunk((4, 2)) + 1).sum(axis=0).compute()
    np.testing.assert_array_equal(result.get(), (host + 1).sum(axis=0))


def reverse_block(values, has_barrier, out):
    shared = jit.shared_memory(np.float32, 96)
    rank = np.int64(jit.threadIdx.x)
    shared[rank] = values[jit.grid(1)]
    shared[rank] += np.float32(1)
    if has_barrier:
        jit.syncthreads()
    out[jit.grid(1)] = jit.shfl_xor_sync(FULL_MASK, shared[np.int64(jit.blockDim.x) - 1 - rank], 1)


def test_syncthreads_orders_shared_memory_across_warps():
    values = np.arange(192, dtype=np.float32)
    out = xp.empty(192)
    launch_kernel(reverse_block, xp.asarray(values), True, out, n_blocks=2, n_threads=96)
    np.testing.assert_array_equal(out.get().reshape(2, 96), values.reshape(2, 96)[:, ::-1][:, np.arange(96) ^ 1] + 1)


@pytest.mark.parametrize(
    ("has_barrier", "n_threads", "match"),
    [(False, 96, "shared-memory race"), (False, 32, "shared-memory race"), (True, 128, "index 96 is outside")],
)
def test_shared_memory_detects_races_and_overruns(has_barrier, n_threads, match):
    with pytest.raises(emulator.KernelError, match=match):
        launch_kernel(reverse_block, xp.zeros(128, np.float32), has_barrier, xp.empty(128), n_threads=n_threads)


def test_shared_memory_is_poisoned_in_each_block_and_supports_atomics():
    @jit.rawkernel(mode="numpy", device=True)
    def increment(counters):
        return jit.atomic_add(counters + 1, 0, 1)

    def count_threads(out):
        counters = jit.shared_memory(np.int32, None)
        if jit.threadIdx.x == 0:
            out[jit.blockIdx.x, 0] = counters[1]
            counters[1] = 0
        jit.syncwarp()
        increment(counters)
        jit.syncwarp()
        if jit.laneid() == 31:
            out[jit.blockIdx.x, 1] = counters[1]

    out = xp.empty((2, 2), np.int32)
    kernel = jit.rawkernel(mode="numpy")(count_threads)
    kernel((2,), (32,), (out,), shared_mem=8)
    assert out.tolist() == [[0x7B7B7B7B, 32]] * 2
    with pytest.raises(emulator.KernelError, match="index 1 is outside"):
        kernel((2,), (32,), (out,), shared_mem=4)


def test_divergent_syncthreads_fails():
    def sync_divergently():
        if jit.threadIdx.x < 32:
            jit.syncthreads()
        else:
            jit.syncthreads()

    with pytest.raises(emulator.KernelError, match="thread 32 waits at a different syncthreads"):
        launch_kernel(sync_divergently, n_threads=64)


class Intrinsic(BuiltinFunc):
    def __init__(self, template):
        self._template = template

    def call(self, env, value):
        return Data(self._template.format(Data.init(value, env).code), _cuda_types.uint32)


def test_warp_votes_and_bit_intrinsics_match_python():
    ballot = Intrinsic("(__threadfence(), __ballot_sync(0xffffffff, {}))")
    match_any = Intrinsic("__match_any_sync(0xffffffff, {})")
    reduce_add = Intrinsic("__reduce_add_sync(0xffffffff, {})")
    count_bits = Intrinsic("__popc({})")
    count_leading_zeros = Intrinsic("__clz({})")

    def apply_intrinsics(values, out):
        lane = jit.threadIdx.x
        out[lane, 0] = ballot(values[lane] > 2)
        out[lane, 1] = count_bits(match_any(values[lane]))
        out[lane, 2] = reduce_add(values[lane])
        out[lane, 3] = count_leading_zeros(values[lane])

    values = np.random.default_rng(0).integers(6, size=32).tolist()
    out = xp.empty((32, 4), np.uint32)
    launch_kernel(apply_intrinsics, xp.asarray(values, np.uint32), out)
    votes = sum(1 << lane for lane, value in enumerate(values) if value > 2)
    assert out.tolist() == [[votes, values.count(value), sum(values), 32 - value.bit_length()] for value in values]


@pytest.mark.parametrize(
    ("offset", "stride", "efficiency"), [(0, 1, 1), (0, 2, 1 / 2), (0, 8, 1 / 8), (1, 1, 4 / 5), (0, 0, 1 / 8)]
)
def test_coalescing_counts_sectors_per_request(offset, stride, efficiency):
    def sum_rows(table, offset, stride, out):
        total = np.float32(0)
        for row in range(table.shape[0]):
            total += table[row, offset + stride * np.int64(jit.grid(1))]
        out[jit.grid(1)] = total

    arguments = xp.zeros((3, 1024), np.float32), offset, stride, xp.empty(128)
    with emulator.measure_coalescing():
        launch_kernel(sum_rows, *arguments, n_blocks=2, n_threads=64)
    launch_kernel(sum_rows, *arguments)
    measured, unmeasured = (launch.accesses for launch in emulator.log.launches)
    assert (measured["table"].n_requests, measured["table"].efficiency) == (12, efficiency)
    assert measured["out"] == (4, 32, 1024)
    assert unmeasured == {}


def test_compiled_function_checks_argument_types():
    kernel = jit.rawkernel(mode="numpy")(read_element)
    table = xp.asarray(np.arange(6.0).reshape(2, 3))
    out = xp.zeros(1)
    kernel((1,), (1,), (table, 0, 0, out))
    ((function, _),) = kernel._cache.values()
    function((1,), (1,), (table, 1, np.int64(2), out))
    assert out.item() == 5
    for arguments in [(table.T, 0, 0, out), (table.astype("f4"), 0, 0, out), (table, np.int32(0), 0, out)]:
        with pytest.raises(emulator.KernelError, match="was compiled as"):
            function((1,), (1,), arguments)


def test_nvrtc_rejects_code_that_only_the_host_compiler_accepts():
    def clamp_index(values, index):
        values[min(index, values.shape[0])] = 0

    with pytest.raises(CompileException, match="min"):
        launch_kernel(clamp_index, xp.zeros(2), 0)


def test_nonblocking_get_arrives_at_synchronization():
    pinned = np.frombuffer(xp.cuda.alloc_pinned_memory(24), np.float64, 3)
    xp.ones(3).get(out=pinned, blocking=False)
    assert (pinned > 1e30).all()
    xp.cuda.get_current_stream().synchronize()
    assert pinned.tolist() == [1, 1, 1]
    xp.ones(3).get(out=np.empty(3), blocking=False)  # pageable memory
    assert emulator.log.syncs == ["Stream.synchronize", "get"]


@pytest.mark.parametrize(
    ("operation", "n_launches"),
    [
        (lambda a: (a.T, a[1], a[:, ::2], a.reshape(-1), a.view(np.int64), a.ravel(), a[None]), 0),
        (lambda a: (xp.asarray(a), xp.ascontiguousarray(a), a.astype(float, copy=False), xp.result_type(a)), 0),
        (lambda a: (xp.empty(3), xp.empty_like(a), xp.zeros(3), a.fill(0), a[:0] + 1), 0),
        (lambda a: (a.get(), xp.asarray(np.ones(3)), xp.copyto(a[0], a[1]), a.__setitem__(0, a[1])), 0),
        (lambda a: (a + 1, xp.sqrt(a), a.sum(), a.__iadd__(1), xp.add(a, a, out=a), xp.count_nonzero(a)), 6),
        (lambda a: (xp.ones(3), a.fill(1), a.__setitem__(0, 1), a.astype(np.float32), a.copy()), 5),
        (lambda a: (a.T.reshape(-1), xp.ascontiguousarray(a.T), a[:, 0].get(), a[[0, 1]], a.sort()), 5),
    ],
)
def test_log_counts_cupy_kernel_launches(operation, n_launches):
    operation(xp.asarray(np.ones((2, 3))))
    assert len(emulator.log.kernel_names) == n_launches, emulator.log.kernel_names


class Offsets(NamedTuple):
    source: int
    local: int


def copy_vector_item(values, offsets, out):
    vector = make_local_array(values, 5)
    load_vector(vector, 4, values, offsets.source + 4 * np.int64(jit.grid(1)))
    out[jit.grid(1)] = vector[offsets.local]


def launch_vector_copy(n_values, offsets):
    out = xp.empty(32)
    compiler.launch(copy_vector_item, 1, xp.arange(n_values, dtype=np.float32), offsets, out, block_size=32)
    return out.get()


@pytest.mark.usefixtures("emulated_gpu")
def test_vector_load_fills_local_array_with_one_request():
    with emulator.measure_coalescing():
        np.testing.assert_array_equal(launch_vector_copy(136, Offsets(8, 3)), np.arange(11, 136, 4))
    assert emulator.log.launches[0].accesses["values"] == (1, 16, 512)
    assert (launch_vector_copy(128, Offsets(0, 4)) > 1e30).all()  # never loaded


@pytest.mark.usefixtures("emulated_gpu")
@pytest.mark.parametrize(
    ("n_values", "offsets", "match"),
    [
        (136, Offsets(2, 0), "not aligned to 16 bytes"),
        (127, Offsets(0, 0), "index 127 is outside axis 0 of size 127"),
        (128, Offsets(0, 5), "index 5 is outside axis 0 of size 5"),
    ],
)
def test_vector_load_detects_misalignment_and_overruns(n_values, offsets, match):
    with pytest.raises(emulator.KernelError, match=match):
        launch_vector_copy(n_values, offsets)


def test_oversized_shared_memory_is_rejected():
    def fill_shared(out):
        shared = jit.shared_memory(np.float64, 7000)
        shared[jit.threadIdx.x] = out[0]
        jit.syncthreads()
        out[1] = shared[np.int64(out[0])]

    with pytest.raises(CompileException, match="too much shared data"):
        launch_kernel(fill_shared, xp.zeros(2))
