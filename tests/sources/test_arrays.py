"""In-memory matrices in any layout, read in tiles."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob

from .. import reference
from ..assertions import assert_matches_reference
from ..datasets import ORDERS, make_dataset, to_tree_major

# Each takes and returns (inbag, predictions).
LAYOUTS = {
    "fortran": lambda a, b: (np.asfortranarray(a), np.asfortranarray(b)),
    "tree_major_inbag": lambda a, b: (to_tree_major(a), b),
    "tree_major_predictions": lambda a, b: (a, to_tree_major(b)),
    "strided": lambda a, b: (a.repeat(2, 1)[:, ::2], b.repeat(2, 0)[::2]),
    "negative_strides": lambda a, b: (a[::-1].copy()[::-1], b[:, ::-1].copy()[:, ::-1]),
    "classes_before_trees": lambda a, b: (a, np.ascontiguousarray(np.moveaxis(b, 1, -1)).swapaxes(1, -1)),
    "big_endian": lambda a, b: (a.astype(">i8"), b.astype(b.dtype.newbyteorder(">"))),
    "lists": lambda a, b: (a.tolist(), b.tolist()),
    "objects": lambda a, b: (a.astype(object), b.astype(object)),
    "read_only": lambda a, b: (np.broadcast_to(a, a.shape), np.broadcast_to(b, b.shape)),
    "masked": lambda a, b: (None, np.ma.masked_where(np.broadcast_to((a != 0).T, b.T.shape).T, b)),
    "nan": lambda a, b: (None, np.where((a != 0).T, np.nan, b.T).T),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("prediction_format", ["regression", "proba", "votes"])
def test_layout_does_not_change_results(backend, prediction_format, layout):
    dataset = make_dataset(prediction_format)
    inbag, predictions = LAYOUTS[layout](dataset.inbag, dataset.predictions)
    for evaluate in (backend.evaluate, partial(gpuoob.evaluate, backend=backend.name, memory_limit=9000)):
        assert_matches_reference(backend, evaluate(inbag, predictions, dataset.y, **dataset.kwargs), dataset)


def test_strided_device_views_match_reference(backend):
    dataset = make_dataset("regression")
    inbag = backend.to_backend(dataset.inbag.repeat(2, 1))[:, ::2]
    predictions = backend.to_backend(dataset.predictions[::-1].copy())[::-1]
    assert_matches_reference(backend, gpuoob.evaluate(inbag, predictions, dataset.y), dataset)


@pytest.mark.parametrize("prediction_format", ["binary", "votes", "proba_many"])
@pytest.mark.parametrize("order", ORDERS)
def test_tiles_and_threads_change_no_label(backend, prediction_format, order, monkeypatch):
    dataset = make_dataset(prediction_format, 130, 600, order)
    if prediction_format == "binary":
        dataset.predictions = np.round(dataset.predictions * 0.1 + 0.45, 1)  # many means equal the threshold
    evaluate = partial(gpuoob.evaluate, dataset.inbag, dataset.predictions, dataset.y, **dataset.kwargs)
    expected = evaluate()
    expected_curve = expected.curve()
    monkeypatch.setattr("gpuoob.backends.cpu.workers.MIN_OPERATIONS_PER_THREAD", 1)
    for n_threads, memory_limit in ((3, None), (7, 200_000)):
        monkeypatch.setenv("GPUOOB_NUM_THREADS", str(n_threads))
        result = evaluate(backend=backend.name, memory_limit=memory_limit)
        assert_array_equal(result.labels, expected.labels)
        assert_array_equal(result.counts, expected.counts)
        assert_allclose(result.curve(), expected_curve, atol=1e-13)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("is_masked", [False, True])
def test_groups_exclude_trees_that_drew_from_the_group(backend, order, is_masked):
    dataset = make_dataset("regression", 40, 70, order)
    groups = np.array(list("abcdefghijklmnopqrst") * 2)
    inbag = None if is_masked else dataset.inbag
    predictions = np.where(dataset.inbag == 0, dataset.predictions, np.nan) if is_masked else dataset.predictions
    result = backend.evaluate(inbag, predictions, dataset.y, groups=groups, memory_limit=20_000)
    grouped_inbag = reference.mask_groups(dataset.inbag, groups)
    assert_matches_reference(backend, result, dataset, grouped_inbag)
    assert_allclose(result.curve(), reference.compute_curve("mse", grouped_inbag, dataset.contributions, dataset.y))
    assert "group" in result.findings[-1].message


@pytest.mark.parametrize("layout", ["case_major", "tree_major", "mixed", "float16", "memory_mapped"])
def test_peak_memory_does_not_grow_with_tree_count(layout, tmp_path):
    order = "tree_major" if layout in ("tree_major", "memory_mapped") else "case_major"
    dataset = make_dataset("regression", 2000, 2000, order)
    inbag = np.asfortranarray(dataset.inbag) if layout == "mixed" else dataset.inbag
    predictions = dataset.predictions.astype(np.float16) if layout == "float16" else dataset.predictions
    if layout == "memory_mapped":
        np.save(tmp_path / "predictions.npy", predictions)
        predictions = np.load(tmp_path / "predictions.npy", mmap_mode="r")
    memory_limit = 1_000_000 if layout in ("mixed", "float16") else None
    evaluate = partial(gpuoob.evaluate, inbag, predictions, dataset.y, memory_limit=memory_limit)
    evaluate().curve()  # compiles the kernels
    tracemalloc.start()
    try:
        evaluate().curve()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000  # a mask alone would take 4 MB
