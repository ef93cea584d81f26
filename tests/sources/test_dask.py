"""Dask arrays give the results of in-memory arrays, locally and on a cluster."""

import json
import os
import time

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob
from gpuoob.cli import main

from ..datasets import make_dataset

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def assert_results_equal(backend, result, expected):
    assert_allclose(backend.to_host(result.predictions), backend.to_host(expected.predictions), rtol=1e-12, atol=1e-15)
    assert_array_equal(result.labels, expected.labels)
    assert result.coverage == expected.coverage
    assert_allclose(result.curve(), expected.curve(), atol=1e-13)
    assert vars(result.interval()) == pytest.approx(vars(expected.interval()))


@pytest.mark.parametrize("chunks", [(10, -1), (-1, 1), ((1, 0, 30, 14), (5, 8))])
@pytest.mark.parametrize("prediction_format", ["regression", "votes", "proba"])
def test_chunking_does_not_change_results(backend, prediction_format, chunks):
    dataset = make_dataset(prediction_format)
    inbag = da.from_array(backend.to_backend(dataset.inbag), (7, 4), asarray=False, name=False)
    predictions = da.from_array(
        backend.to_backend(dataset.predictions), (*chunks, 2)[: dataset.predictions.ndim], asarray=False, name=False
    )
    result = gpuoob.evaluate(inbag, predictions, da.from_array(dataset.y), **dataset.kwargs)
    expected = dataset.evaluate(backend)
    assert_results_equal(backend, result, expected)
    assert result.backend == backend.name
    assert_allclose(result.tree_errors(), expected.tree_errors())
    assert_allclose(
        backend.to_host(result.running_predictions([40, 2])), backend.to_host(expected.running_predictions([40, 2]))
    )


def test_dask_supports_groups_nan_masks_and_validation(backend):
    dataset = make_dataset("regression", 40, 40)
    groups = np.arange(40) % 20
    masked = da.from_array(np.where(dataset.inbag == 0, dataset.predictions, np.nan), (9, 16))
    for inbag, predictions in [
        (None, masked),
        (dataset.inbag, masked),
        (da.from_array(dataset.inbag, 11), dataset.predictions),
    ]:
        result = gpuoob.evaluate(inbag, predictions, dataset.y, groups=groups, backend=backend.name, memory_limit=500)
        assert_results_equal(backend, result, dataset.evaluate(backend, groups=groups))
    invalid_inbag = dataset.inbag.copy()
    invalid_inbag[33, 21] = -1
    with pytest.raises(gpuoob.InputError, match="case 33, tree 21"):
        gpuoob.evaluate(invalid_inbag, masked, dataset.y)
    with pytest.raises(gpuoob.InputError, match="compute_chunk_sizes"):
        gpuoob.evaluate(None, masked[masked[:, 0] > 0], dataset.y)
    assert gpuoob.evaluate(None, masked, np.arange(40)).task == "regression"


@pytest.fixture(scope="module")
def scheduler_address():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        yield cluster.scheduler_address


def test_cluster_reads_zarr(backend, scheduler_address, tmp_path):
    pytest.importorskip("zarr")
    dataset = make_dataset("votes")
    for name in ("inbag", "predictions"):
        da.from_array(getattr(dataset, name), (20, 5)).to_zarr(tmp_path / name)
    with distributed.Client(scheduler_address):
        stored_arrays = [da.from_zarr(tmp_path / name) for name in ("inbag", "predictions")]
        result = gpuoob.evaluate(*stored_arrays, dataset.y, **dataset.kwargs)
        assert_results_equal(backend, result, dataset.evaluate(backend))


def test_worker_failure_does_not_change_results(scheduler_address, tmp_path):
    dataset = make_dataset("regression", 90, 40)
    marker_path = str(tmp_path / "worker_exited")

    def exit_once(chunk, block_id=None):
        if block_id == (3, 2) and not os.path.exists(marker_path):
            open(marker_path, "x").close()
            time.sleep(0.3)  # so that finished sums are lost with the worker
            os._exit(1)
        return chunk

    predictions = da.from_array(dataset.predictions, (15, 10)).map_blocks(exit_once, meta=dataset.predictions[:0])
    with distributed.Client(scheduler_address):
        result = gpuoob.evaluate(da.from_array(dataset.inbag, (15, 10)), predictions, dataset.y)
        os.remove(marker_path)
        curve = result.curve()
    assert os.path.exists(marker_path)
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)
    assert_array_equal(result.counts, expected.counts)
    assert_allclose(result.predictions, expected.predictions, rtol=1e-12)
    assert_allclose(curve, expected.curve())


def test_cli_runs_on_the_given_scheduler(scheduler_address, tmp_path):
    dataset = make_dataset("regression")
    arguments = ["evaluate", "--json", "--scheduler", scheduler_address]
    for name in ("inbag", "predictions", "y"):
        np.save(tmp_path / f"{name}.npy", getattr(dataset, name))
        arguments += [f"--{name}", str(tmp_path / f"{name}.npy")]
    with (
        distributed.Client(scheduler_address, set_as_default=False) as client,
        distributed.get_task_stream(client) as task_stream,
    ):
        invocation = CliRunner().invoke(main, arguments, catch_exceptions=False)
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)
    assert json.loads(invocation.stdout)["metrics"]["mse"] == pytest.approx(expected.metrics["mse"])
    assert any("finalize_reducer" in str(task["key"]) for task in task_stream.data)


def test_evaluation_calls_the_scheduler_once():
    dataset = make_dataset("regression", 60, 20)
    graphs = []

    def record_graph(graph, keys, **kwargs):
        graphs.append(graph)
        return dask.get(graph, keys, **kwargs)

    chunked = [da.from_array(array, (25, 8)) for array in (dataset.inbag, dataset.predictions)]
    with dask.config.set(scheduler=record_graph):
        result = gpuoob.evaluate(*chunked, dataset.y)
    assert len(graphs) == 1
    assert result.metrics["mse"] == pytest.approx(
        gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y).metrics["mse"]
    )
