"""Quantiles beside quantile-forest, and standard errors beside forestci."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.ensemble import RandomForestRegressor

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array
from gpuoob.utils.threads import get_thread_count

from .harness import Row, assert_close, make_row, measure_peak_bytes, run_benchmark, time_call
from .models import make_friedman

QUANTILES = [0.05, 0.5, 0.95]
MAX_STANDARD_ERROR_BYTES = 200e6


def _fit_forest(
    n_trees: int, model_class: type = RandomForestRegressor
) -> tuple[RandomForestRegressor, Array, Array, Array]:
    """Return the forest, its X and y, and new cases. `max_features` shortens the fit, and leaves the trees as large."""
    X, y = make_friedman(30_000, 20)
    n_train = len(X) * 2 // 3
    model = model_class(n_trees, max_features=1, n_jobs=get_thread_count(), random_state=0)
    return model.fit(X[:n_train], y[:n_train]), X[:n_train], y[:n_train], X[n_train:]


def _make_row(
    backend: Backend, feature: str, call: CallWithSetup, peers: dict[str, Callable[[], Array]], *arguments: object
) -> Row:
    return (
        run_benchmark(backend, feature, call, peers, *arguments)
        if peers
        else make_row(feature, time_call(backend, call))
    )


def _assert_medians_equal(quantiles: Array, expected: Array) -> None:
    """The peer's "lower" rule is the inverted CDF at the median, and at most one order statistic from it elsewhere."""
    assert_close(quantiles[:, 1], expected[:, 1], 0)


def benchmark_quantiles(backend: Backend) -> Iterator[Row]:
    model, X, y, X_new = _fit_forest(100)
    make_result = partial(gpuoob.evaluate_model, model, X, y, backend=backend.name)
    oob_peers = {}
    new_peers = {}
    if find_spec("quantile_forest"):
        peer = _fit_forest(100, import_module("quantile_forest").RandomForestQuantileRegressor)[0]
        oob_peers["quantile-forest"] = partial(peer.predict, X, QUANTILES, "lower", oob_score=True)
        new_peers["quantile-forest"] = partial(peer.predict, X_new, QUANTILES, "lower")
    call = CallWithSetup(make_result, lambda result: result.compute_oob_quantiles(QUANTILES))
    yield _make_row(backend, f"3 OOB quantiles, {len(X):,} x 20, 100 trees", call, oob_peers, _assert_medians_equal, 10)
    call = CallWithSetup(make_result, lambda result: result.predict_quantiles(X_new, QUANTILES))
    row = _make_row(backend, f"3 quantiles of {len(X_new):,} new cases", call, new_peers, _assert_medians_equal)
    yield row | {"note": "includes building the leaf tables, which the peer does in its fit"}


def _assert_variances_close(standard_errors: Array, variances: Array) -> None:
    assert_close(CPU.asarray(standard_errors) ** 2, np.where(variances < 0, np.nan, variances), 1e-8)


def benchmark_standard_errors(backend: Backend) -> Iterator[Row]:
    model, X, y, X_new = _fit_forest(200)
    peers = {}
    if find_spec("forestci"):
        peers["forestci"] = partial(
            import_module("forestci").random_forest_error, model, X.shape, X_new, calibrate=False
        )
    make_result = partial(gpuoob.evaluate_model, model, X, y, backend=backend.name)
    call = CallWithSetup(make_result, lambda result: result.predict_standard_error(X_new))
    feature = f"standard errors, {len(X):,} and {len(X_new):,} new, 200 trees"
    row = _make_row(backend, feature, call, peers, _assert_variances_close, 20)
    peak_bytes = measure_peak_bytes(call)
    assert peak_bytes < MAX_STANDARD_ERROR_BYTES, peak_bytes
    yield row | {"note": f"peak {peak_bytes / 1e6:.0f} MB on the host"}
