"""What is particular to the CPU backend: imports, threads, processes and tiles."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpuoob
from gpuoob.backends import CPU
from gpuoob.backends.cpu import workers
from tests.conftest import BackendFixture

from .. import test_operations as operations
from ..blocks import LABELS, NUMBERS, make_block, make_leaf_block

HOST = BackendFixture(CPU)


def test_backend_pickles_by_name():
    assert pickle.loads(pickle.dumps(CPU)) is CPU


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_importing_backends_does_not_import_numba():
    code = "import sys, gpuoob.backends; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=Path(gpuoob.__file__).parents[1], text=True)
    assert not {"numba", "joblib", "cupy"} & set(modules.split())


def compute_large_sums(n_trees):
    block = make_block(NUMBERS, 1, False, (3000, n_trees))  # large enough for two threads
    return CPU.accumulate(block)[0].sums.tobytes()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_results_repeat_in_threads_and_child_processes(monkeypatch):
    monkeypatch.setenv("GPUOOB_NUM_THREADS", "2")
    tree_counts = range(300, 304)
    expected = list(map(compute_large_sums, tree_counts))
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(compute_large_sums, tree_counts)) == expected
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map_async(compute_large_sums, tree_counts).get(120) == expected


@pytest.fixture
def five_workers(monkeypatch):
    monkeypatch.setenv("GPUOOB_NUM_THREADS", "5")
    monkeypatch.setattr(workers, "MIN_OPERATIONS_PER_THREAD", 10)


@pytest.mark.usefixtures("five_workers")
@operations.both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (LABELS, 3), (LABELS, 100)])
def test_accumulate_splits_cases_trees_and_tiles(is_tree_major, kind, n_columns):
    for shape in ((2601, 35), (2, 601), (1100, 259)):
        block = make_block(kind, n_columns, is_tree_major, shape)
        for memory_bytes in (1, 1 << 26):
            operations.assert_accumulates(HOST, replace(block, memory_bytes=memory_bytes))


def test_accumulate_reads_long_tree_major_tiles():
    block = make_block(LABELS, 3, True, (20_001, 9))
    block.inbag[::7] = 255
    block.inbag[:, 4:] = 255
    operations.assert_accumulates(HOST, block)


@pytest.mark.usefixtures("five_workers")
@operations.both_orders
def test_staged_losses_split_cases_and_tiles(is_tree_major):
    for n_cases in (41, 2601):
        block = make_block(NUMBERS, 1, is_tree_major, (n_cases, 40))
        for memory_bytes in (1, 1 << 26):
            operations.assert_staged_losses_match(HOST, replace(block, memory_bytes=memory_bytes), "squared")


@pytest.mark.usefixtures("five_workers")
def test_other_operations_split_their_work():
    operations.assert_accumulates(HOST, make_leaf_block(3, (2601, 9)))
    operations.test_regression_metrics_match_reference(HOST, 3, is_weighted=True)
    operations.test_classification_metrics_match_reference(HOST, 3, is_weighted=False)
    operations.test_summarize_values_matches_reference(HOST, np.int64)
    for is_tree_major in (False, True):
        operations.test_mask_groups_matches_reference(HOST, is_tree_major, np.uint8)
