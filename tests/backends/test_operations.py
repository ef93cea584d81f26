"""The contract of `Backend`, on every backend. Each kernel variant is compiled once, so tests loop over shapes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuoob.backends.base import StagedLoss
from gpuoob.backends.scalar import losses
from gpuoob.core.sums import ClassTotal, InputStatus, OOBSums, RegressionTotal

from .blocks import (
    HARD,
    LABELS,
    NUMBERS,
    PROBABILITIES,
    compute_contributions,
    compute_losses,
    copy_in_order,
    make_block,
    make_leaf_block,
    move_block,
)

both_orders = pytest.mark.parametrize("is_tree_major", [False, True], ids=["case_major", "tree_major"])


def accumulate(backend, device_block, into=None, centers=None):
    oob_sums, status = backend.backend.accumulate(device_block, into, backend.to_backend(centers))
    return oob_sums, InputStatus(*backend.backend.fetch_totals(status)[0].tolist())


def assert_sums_match(backend, oob_sums, block, centers=None):
    is_oob, contributions = compute_contributions(block, centers)
    assert (oob_sums.sums.dtype, oob_sums.counts.dtype) == (np.float64, np.int32)
    assert_allclose(backend.to_host(oob_sums.sums), contributions.sum(axis=1), rtol=1e-12, atol=1e-12)
    assert_array_equal(backend.to_host(oob_sums.counts), is_oob.sum(axis=1))


def assert_accumulates(backend, block, centers=None):
    oob_sums, status = accumulate(backend, move_block(backend, block), centers=centers)
    assert_sums_match(backend, oob_sums, block, centers)
    assert status == (0 if block.is_masked else block.inbag.sum(dtype=np.float64), 0)


@both_orders
@pytest.mark.parametrize(
    ("kind", "n_columns", "options"),
    [
        (NUMBERS, 1, {}),
        (NUMBERS, 1, {"count_dtype": "int64", "dtype": "float64"}),
        (NUMBERS, 1, {"is_masked": True}),
        (NUMBERS, 2, {"count_dtype": "float32", "dtype": "int16"}),
        (PROBABILITIES, 1, {}),
        (PROBABILITIES, 3, {}),
        (PROBABILITIES, 5, {"is_planar": True, "dtype": "float64"}),
        (PROBABILITIES, 37, {}),
        (HARD, 1, {}),
        (HARD, 3, {}),
        (HARD, 11, {"is_planar": True}),
        (LABELS, 3, {}),
        (LABELS, 8, {"count_dtype": "int32", "dtype": "float32"}),
        (LABELS, 100, {}),
    ],
    ids=str,
)
def test_accumulate_matches_reference(backend, is_tree_major, kind, n_columns, options):
    for shape in ((77, 45), (64, 128), (33, 601), (1100, 35)):
        assert_accumulates(backend, make_block(kind, n_columns, is_tree_major, shape, **options))


@both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (HARD, 3), (LABELS, 3), (LABELS, 100)])
def test_accumulate_layers_adds_each_range_of_trees(backend, is_tree_major, kind, n_columns):
    block = make_block(kind, n_columns, is_tree_major, (37, 601))
    is_oob, contributions = compute_contributions(block)
    for bounds in ([0, 1, 40, 43, 601], [0, 33, 34, 600, 601]):
        layers = OOBSums(backend.xp.ones((4, 37, n_columns)), backend.xp.ones((4, 37), np.int32))
        backend.backend.accumulate_layers(move_block(backend, block), bounds, layers)
        expected_sums = np.add.reduceat(contributions, bounds[:-1], axis=1).swapaxes(0, 1)
        assert_allclose(backend.to_host(layers.sums), 1 + expected_sums, rtol=1e-12)
        assert_array_equal(backend.to_host(layers.counts), 1 + np.add.reduceat(is_oob * 1, bounds[:-1], axis=1).T)


@pytest.mark.parametrize("n_cases", [1, 31, 32, 77, 9001])
def test_combine_layers_sums_selected_layers(backend, n_cases):
    rng = np.random.default_rng(0)
    sums = rng.normal(size=(12, n_cases + 5, 3))
    counts = rng.integers(0, 9, (12, n_cases + 5), np.int32)
    masks = rng.random((20, 12)) < np.linspace(0, 1, 20)[:, None]
    rows = slice(2, 2 + n_cases)
    layers = OOBSums(backend.to_backend(sums)[:, rows], backend.to_backend(counts)[:, rows])
    unions = backend.backend.combine_layers(layers, masks)
    assert unions.counts.dtype == np.int32
    assert_allclose(backend.to_host(unions.sums), np.tensordot(masks, sums[:, rows], 1), atol=1e-12)
    assert_array_equal(backend.to_host(unions.counts), masks @ counts[:, rows])


@both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (LABELS, 3)])
def test_accumulate_handles_short_axes(backend, is_tree_major, kind, n_columns):
    for shape in ((1, 1), (1, 70), (70, 1), (3, 7), (9, 8), (31, 17), (2, 3000), (9000, 2)):
        assert_accumulates(backend, make_block(kind, n_columns, is_tree_major, shape))


@both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (PROBABILITIES, 3), (LABELS, 3), (LABELS, 100)])
def test_accumulate_adds_views_to_existing_sums(backend, is_tree_major, kind, n_columns):
    block = make_block(kind, n_columns, is_tree_major, (83, 121))
    device_block = move_block(backend, block)
    host_view, device_view = (
        replace(item, inbag=item.inbag[3:-2], predictions=item.predictions[3:-2]) for item in (block, device_block)
    )
    oob_sums = None
    n_draws = 0
    for start, stop in ((0, 35), (35, 78), (78, 121)):
        oob_sums, status = accumulate(backend, device_view.select_trees(start, stop), oob_sums)
        n_draws += status.n_draws
    assert_sums_match(backend, oob_sums, host_view)
    assert n_draws == host_view.inbag.sum()


@both_orders
def test_accumulate_counters_do_not_overflow(backend, is_tree_major):
    block = make_block(LABELS, 3, is_tree_major, (34, 70_000))
    block.predictions[...] = block.prediction_format.labels[2]
    block.inbag[...] = 0
    block.inbag[::2] = 255
    oob_sums, status = accumulate(backend, move_block(backend, block))
    assert backend.to_host(oob_sums.sums).tolist() == [[0, 0, 0], [0, 0, 70_000]] * 17
    assert backend.to_host(oob_sums.counts).tolist() == [0, 70_000] * 17
    assert status == (17 * 70_000 * 255, 0)


@both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (PROBABILITIES, 3), (NUMBERS, 12)])
def test_accumulate_adds_squared_deviations(backend, is_tree_major, kind, n_columns):
    centers = np.random.default_rng(1).random((77, n_columns))
    block = make_block(kind, n_columns, is_tree_major)
    assert_accumulates(backend, block, centers)
    device_block = move_block(backend, block)
    oob_sums, _ = accumulate(backend, device_block.select_trees(0, 20), centers=centers)
    oob_sums, _ = accumulate(backend, device_block.select_trees(20, 45), oob_sums, centers)
    assert_sums_match(backend, oob_sums, block, centers)


@pytest.mark.parametrize("n_columns", [1, 3, 12])
def test_accumulate_gathers_leaf_values(backend, n_columns):
    block = make_leaf_block(n_columns, (1100, 19))
    assert_accumulates(backend, block)
    oob_sums, _ = accumulate(backend, move_block(backend, block).select_trees(2, 9))
    assert_sums_match(backend, oob_sums, block.select_trees(2, 9))
    if n_columns == 1:
        assert_accumulates(backend, block, np.ones((1100, 1)))


@both_orders
@pytest.mark.parametrize(
    ("kind", "n_columns", "options", "counts"),
    [
        (NUMBERS, 1, {"count_dtype": "int64", "dtype": "float64"}, [-1, -(1 << 32)]),
        (NUMBERS, 2, {"count_dtype": "float32", "dtype": "int16"}, [-1, 0.5, np.nan, np.inf]),
        (LABELS, 3, {"count_dtype": "int8"}, [-1]),
        (LABELS, 100, {"count_dtype": "int8"}, [-128]),
    ],
    ids=str,
)
def test_accumulate_reports_invalid_counts(backend, is_tree_major, kind, n_columns, options, counts):
    for count in counts:
        for index in ((0, 0), (40, 20), (-1, -1)):
            block = make_block(kind, n_columns, is_tree_major, **options)
            block.inbag[index] = count
            assert accumulate(backend, move_block(backend, block))[1].n_invalid > 0, (count, index)


@both_orders
@pytest.mark.parametrize(
    ("kind", "n_columns"), [(PROBABILITIES, 1), (PROBABILITIES, 3), (PROBABILITIES, 37), (HARD, 1), (HARD, 3)]
)
def test_accumulate_reports_invalid_probabilities(backend, is_tree_major, kind, n_columns):
    elements = {(1.0000005, 0, 0): True, (1.001, 0, 0): False, (-0.001, 0.5, 0.5): False, (np.nan, 0.5, 0.5): False}
    if n_columns > 1:
        elements |= {(0.33, 0.33, 0.335): True, (0.3, 0.3, 0.3): False, (0.4, 0.4, 0.4): False, (0, 0, 0): False}
    for element, is_valid in elements.items():
        for index in ((0, 0), (-1, -1)):
            block = make_block(kind, n_columns, is_tree_major)
            block.inbag[index] = 0
            block.predictions[index] = 0
            block.predictions[index][-3:] = element[:n_columns]
            oob_sums, status = accumulate(backend, move_block(backend, block))
            assert (status.n_invalid == 0 and np.isfinite(backend.to_host(oob_sums.sums)).all()) == is_valid, element


@both_orders
@pytest.mark.parametrize("n_columns", [3, 100])
def test_accumulate_counts_unknown_labels_without_a_vote(backend, is_tree_major, n_columns):
    block = make_block(LABELS, n_columns, is_tree_major)
    block.predictions[::3, ::2] = 103
    block.predictions[1::3, 1::2] = 1
    assert_sums_match(backend, accumulate(backend, move_block(backend, block))[0], block)


def make_metric_inputs(n_cases, n_columns):
    rng = np.random.default_rng(2)
    counts = rng.integers(0, 6, n_cases).astype(np.int32)
    means = rng.dirichlet(np.ones(max(n_columns, 2)), n_cases)[:, :n_columns]
    return rng, means * counts[:, None], counts


def reduce_metrics(backend, operation, sums, counts, y, weights, *arguments):
    oob_sums = OOBSums(backend.to_backend(sums), backend.to_backend(counts))
    partial_sums = operation(oob_sums, backend.backend.copy_target(y), backend.to_backend(weights), *arguments)
    return backend.backend.fetch_totals(partial_sums)[0]


@pytest.mark.parametrize(("n_outputs", "is_weighted"), [(1, False), (1, True), (3, True), (40, False)])
def test_regression_metrics_match_reference(backend, n_outputs, is_weighted):
    for n_cases in (1, 70, 5001):
        rng, sums, counts = make_metric_inputs(n_cases, n_outputs)
        y = rng.integers(-4, 5, sums.shape) / 2
        weights = rng.random(n_cases) if is_weighted else None
        centers = rng.random(n_outputs) if is_weighted else None
        operation = backend.backend.reduce_regression_metrics
        totals = reduce_metrics(backend, operation, sums, counts, y, weights, backend.to_backend(centers))
        weight = ((counts > 0) * (weights if is_weighted else 1))[:, None]
        deviations = y - (centers if is_weighted else 0)
        terms = {
            RegressionTotal.N_COVERED: counts[:, None] > 0,
            RegressionTotal.N_OOB: counts[:, None],
            RegressionTotal.N_INVALID: 0,
            RegressionTotal.N_FRACTIONAL: y % 1 != 0,
            RegressionTotal.WEIGHT: weight,
            RegressionTotal.SQUARED_ERROR: weight * compute_losses("squared", sums, counts, y),
            RegressionTotal.ABSOLUTE_ERROR: weight * compute_losses("absolute", sums, counts, y),
            RegressionTotal.DEVIATION: weight * deviations,
            RegressionTotal.SQUARED_DEVIATION: weight * deviations**2,
        }
        expected = [np.broadcast_to(terms[total], y.shape).sum(axis=0) for total in RegressionTotal]
        assert_allclose(totals, expected, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize(("n_columns", "is_weighted"), [(1, False), (2, True), (3, False), (300, True)])
def test_classification_metrics_match_reference(backend, n_columns, is_weighted):
    n_classes = max(n_columns, 2)
    threshold = 0.4 if n_columns <= 2 else 0.9
    for n_cases in (1, 70, 2001):
        rng, sums, counts = make_metric_inputs(n_cases, n_columns)
        y = rng.integers(0, n_classes, (n_cases, 1))
        weights = rng.random(n_cases) if is_weighted else None
        operation = backend.backend.reduce_classification_metrics
        totals = reduce_metrics(backend, operation, sums, counts, y, weights, n_classes, threshold)
        weight = (counts > 0) * (weights if is_weighted else 1)
        terms = {
            ClassTotal.N_COVERED: counts > 0,
            ClassTotal.N_OOB: counts,
            ClassTotal.N_INVALID: np.zeros(n_cases),
            ClassTotal.N_CASES: np.ones(n_cases),
            ClassTotal.PREDICTION_SUM: sums.sum(axis=1),
            ClassTotal.WEIGHT: weight,
            ClassTotal.ZERO_ONE: weight * compute_losses("zero_one", sums, counts, y, threshold)[:, 0],
            ClassTotal.BRIER: weight * compute_losses("brier", sums, counts, y)[:, 0],
            ClassTotal.LOG_LOSS: weight * compute_losses("log", sums, counts, y)[:, 0],
        }
        assert_allclose(totals, [np.bincount(y[:, 0], terms[total], n_classes) for total in ClassTotal], rtol=1e-11)


@pytest.mark.parametrize("is_classification", [False, True])
@pytest.mark.parametrize("count", [0, 3])
def test_metrics_report_invalid_cases(backend, is_classification, count):
    invalid_values = {"sums": [np.nan, -np.inf], "y": [np.nan, np.inf], "weights": [-1, np.nan, np.inf]}
    operation = backend.backend.reduce_regression_metrics
    arguments = ()
    if is_classification:
        invalid_values["y"] += [-1, 2, 0.5, 1e30]
        operation = backend.backend.reduce_classification_metrics
        arguments = (2, 0.5)
    for name, values in invalid_values.items():
        for value in values:
            _, sums, counts = make_metric_inputs(70, 1 + is_classification)
            arrays = {"sums": sums, "counts": counts, "y": np.ones((70, 1)), "weights": np.ones(70)}
            counts[-1] = count
            arrays[name][-1] = value
            totals = reduce_metrics(backend, operation, *arrays.values(), *arguments)
            assert totals[ClassTotal.N_INVALID if is_classification else RegressionTotal.N_INVALID].sum() > 0
            if is_classification and name == "y":
                assert totals[ClassTotal.N_CASES].tolist() == [0, 69]


def assert_staged_losses_match(backend, block, loss_name, is_cumulative=True, is_weighted=False, is_by_class=False):
    rng = np.random.default_rng(3)
    kind, n_columns, _ = block.prediction_format
    n_classes = max(n_columns, 2)
    n_cases = block.n_cases
    y = rng.normal(size=(n_cases, n_columns)) if kind is NUMBERS else rng.integers(0, n_classes, (n_cases, 1)) * 1.0
    weights = rng.random(n_cases) if is_weighted else None
    threshold = 0.4321 if n_columns <= 2 else 1 - 1e-5
    loss = getattr(losses, f"{loss_name}_loss")
    staged_loss = StagedLoss(
        loss, backend.to_backend(y), backend.to_backend(weights), threshold, n_classes * is_by_class, is_cumulative
    )
    device_block = move_block(backend, block)
    oob_sums = None
    totals = []
    for start, stop in ((0, block.n_trees // 2), (block.n_trees // 2, block.n_trees)):
        oob_sums, block_totals = backend.backend.sum_staged_losses(
            device_block.select_trees(start, stop), staged_loss, oob_sums
        )
        totals.append(backend.to_host(block_totals))
    assert_sums_match(backend, oob_sums, block)

    counts, sums = (array.cumsum(axis=1) if is_cumulative else array for array in compute_contributions(block))
    weight = (counts > 0)[:, :, None] * (weights[:, None, None] if is_weighted else 1)
    weight = weight * (y[:, None] == np.arange(n_classes) if is_by_class else np.ones(y.shape[1]))
    weighted_losses = weight * compute_losses(loss_name, sums, counts, y[:, None], threshold)
    expected = np.stack([weighted_losses.sum(axis=0), weight.sum(axis=0)], axis=2)
    assert_allclose(np.concatenate(totals), expected, rtol=1e-8, atol=1e-9)


@both_orders
@pytest.mark.parametrize(
    ("kind", "n_columns", "loss_name", "block_options", "options"),
    [
        (NUMBERS, 1, "squared", {}, {}),
        (NUMBERS, 1, "absolute", {"is_masked": True, "dtype": "float64"}, {"is_cumulative": False}),
        (NUMBERS, 2, "squared", {"is_planar": True}, {"is_weighted": True}),
        (NUMBERS, 10, "absolute", {}, {"is_cumulative": False}),
        (PROBABILITIES, 1, "log", {}, {"is_weighted": True}),
        (PROBABILITIES, 3, "zero_one", {}, {}),
        (PROBABILITIES, 12, "brier", {}, {"is_weighted": True}),
        (HARD, 3, "brier", {}, {}),
        (LABELS, 3, "zero_one", {}, {"is_by_class": True, "is_weighted": True}),
        (LABELS, 20, "zero_one", {}, {"is_by_class": True}),
    ],
    ids=str,
)
def test_staged_losses_match_reference(backend, is_tree_major, kind, n_columns, loss_name, block_options, options):
    for shape in ((1, 2), (77, 45), (37, 700), (1100, 7)):
        block = make_block(kind, n_columns, is_tree_major, shape, **block_options)
        assert_staged_losses_match(backend, block, loss_name, **options)


@pytest.mark.parametrize(("n_columns", "loss"), [(1, "squared"), (3, "zero_one"), (12, "zero_one")])
def test_staged_losses_gather_leaf_values(backend, n_columns, loss):
    assert_staged_losses_match(backend, make_leaf_block(n_columns), loss)


@both_orders
def test_staged_losses_ignore_unknown_labels(backend, is_tree_major):
    block = make_block(LABELS, 20, is_tree_major)
    block.predictions[::3, ::2] = 255
    block.predictions[1::3, 1::2] = 0
    assert_staged_losses_match(backend, block, "zero_one", is_by_class=True)


@both_orders
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_mask_groups_matches_reference(backend, is_tree_major, dtype):
    inbag = make_block(NUMBERS, 1, is_tree_major, (301, 47), dtype).inbag
    groups = np.random.default_rng(4).integers(0, 200, 301)
    device_mask = backend.backend.mask_groups(
        backend.to_backend(inbag)[:, 2:], is_tree_major, backend.to_backend(groups), 200
    )
    assert device_mask.dtype == np.uint8
    assert device_mask.strides[0 if is_tree_major else 1] == 1
    assert_array_equal(backend.to_host(device_mask), (groups[:, None] == groups) @ (inbag[:, 2:] > 0))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64])
def test_summarize_values_matches_reference(backend, dtype):
    for size in (1, 100, 70_001):
        values = np.random.default_rng(5).choice([0, 1, 5, 63, 64, 100], (size, 2)).astype(dtype)
        values[-1, 0] = 33
        device_values = backend.to_backend(values)
        for host_view, device_view in ((values, device_values), (values[:, 0], device_values[:, 0])):
            presence_bits = sum(1 << int(value) for value in np.unique(host_view) if value < 64)
            expected = (True, False, host_view.min(), host_view.max(), presence_bits)
            assert backend.backend.summarize_values(device_view) == expected


def test_summarize_values_finds_fractions_and_non_finite_values(backend):
    for size in (2, 70_001):
        values = np.full(size, -3.0)
        values[-1] = 2.5
        assert backend.backend.summarize_values(backend.to_backend(values)) == (True, True, -3, 2.5, 0)
        for value in (np.nan, np.inf, -np.inf):
            values[0] = value
            assert not backend.backend.summarize_values(backend.to_backend(values)).is_finite


@pytest.mark.parametrize(("shape", "axes"), [((600, 70), [1, 0]), ((33, 530, 3), [1, 0, 2]), ((5, 7, 2), [2, 1, 0])])
def test_copy_contiguous_keeps_values(backend, shape, axes):
    array = copy_in_order(np.random.default_rng(7).random(shape, np.float32), axes)
    copy = backend.backend.copy_contiguous(backend.to_backend(array))
    assert copy.flags.c_contiguous
    assert_array_equal(backend.to_host(copy), array, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float16, np.float64])
def test_copy_target_is_private_and_contiguous(backend, dtype):
    for y in (np.ones((6, 2), dtype, order="F"), backend.to_backend(np.ones((6, 2), dtype))):
        copy = backend.backend.copy_target(y)
        y[...] = 0
        assert copy.flags.c_contiguous
        assert_array_equal(backend.to_host(copy), np.ones((6, 2)))


def test_transfer_tiles_keeps_tags_and_memory_order(backend):
    arrays = [np.arange(12.0).reshape(3, 4), np.asfortranarray(np.arange(12, dtype=np.uint8).reshape(3, 4))]
    tags = []
    for tag, tiles in backend.backend.transfer_tiles((tag, [array + tag for array in arrays]) for tag in range(4)):
        tags.append(tag)
        for tile, array in zip(tiles, arrays, strict=True):
            assert tile.strides == array.strides
            assert_array_equal(backend.to_host(tile), array + tag)
    assert tags == [0, 1, 2, 3]


def test_count_workers_is_within_bounds(backend):
    assert backend.backend.count_workers(1) >= 1
    assert 1 <= backend.backend.count_workers(10**9, 100, max_workers=3) <= 3
