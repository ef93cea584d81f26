"""Every thread mapping of the CUDA kernels gives the reference's result: vectors, words, splits and large offsets."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuoob.backends.base import StagedLoss
from gpuoob.backends.scalar.losses import squared_loss
from gpuoob.core.prediction_format import PredictionFormat

from ..blocks import LABELS, NUMBERS, PROBABILITIES, make_block, move_block
from ..test_operations import accumulate, assert_staged_losses_match, assert_sums_match, both_orders


def make_vote_block(is_tree_major, shape):
    """Return labels that are read in words. Some elements differ from a label in the high bit alone."""
    block = make_block(LABELS, 3, is_tree_major, shape)
    block.predictions[...] = np.random.default_rng(1).choice([0, 1, 127, 2, 128, 255], block.predictions.shape)
    block.inbag[::5, ::3] *= 128
    return replace(block, prediction_format=PredictionFormat(LABELS, 3, (1, 127, 0)))


def copy_with_offset(backend, array, is_tree_major, offset, padding):
    """Return a device copy that starts `offset` items into an allocation, and ends where the allocation does."""
    rows = array.T if is_tree_major else array
    stride = rows.shape[1] + padding
    memory = backend.xp.empty(offset + stride * len(rows) - padding, array.dtype)
    copy = backend.xp.ndarray(rows.shape, array.dtype, memory[offset:].data, (stride * array.itemsize, array.itemsize))
    copy[...] = backend.xp.asarray(rows)
    return copy.T if is_tree_major else copy


@both_orders
@pytest.mark.parametrize("kind", [LABELS, NUMBERS])
def test_accumulate_reads_any_alignment_and_stride(cuda_backend, is_tree_major, kind):
    for length in (32, 33, 47, 128, 134):
        shape = (length, 19) if is_tree_major else (19, length)
        block = make_vote_block(is_tree_major, shape) if kind is LABELS else make_block(kind, 1, is_tree_major, shape)
        for inbag_offset, value_offset, inbag_padding, value_padding in (
            (0, 0, 0, 0),
            (1, 1, 0, 0),
            (15, 15, 3, 19),
            (4, 4, 4, 4),
            (0, 2, 0, 0),
            (3, 0, 1, 0),
            (0, 0, 0, 2),
        ):
            inbag = copy_with_offset(cuda_backend, block.inbag, is_tree_major, inbag_offset, inbag_padding)
            values = copy_with_offset(
                cuda_backend, block.predictions[:, :, 0], is_tree_major, value_offset, value_padding
            )
            oob_sums, status = accumulate(cuda_backend, replace(block, inbag=inbag, predictions=values[:, :, None]))
            assert_sums_match(cuda_backend, oob_sums, block)
            assert status == (block.inbag.sum(), 0)


@both_orders
def test_vote_counters_do_not_overflow(cuda_backend, is_tree_major):
    block = replace(make_vote_block(is_tree_major, (32, 66_000)), memory_bytes=1)  # no splits but the necessary ones
    block.predictions[...] = 127
    block.inbag[...] = 0
    block.inbag[::2] = 255
    oob_sums, status = accumulate(cuda_backend, move_block(cuda_backend, block))
    assert cuda_backend.to_host(oob_sums.sums).tolist() == [[0, 0, 0], [0, 66_000, 0]] * 16
    assert status == (16 * 66_000 * 255, 0)


@both_orders
@pytest.mark.parametrize(("kind", "n_columns"), [(NUMBERS, 1), (LABELS, 3), (PROBABILITIES, 37), (LABELS, 100)])
def test_accumulate_adds_splits_to_existing_sums(cuda_backend, is_tree_major, kind, n_columns):
    shape = (36, 600 if n_columns == 37 else 9000)
    if n_columns == 3:
        block = make_vote_block(is_tree_major, shape)
    else:
        block = make_block(kind, n_columns, is_tree_major, shape)
    device_block = move_block(cuda_backend, block)
    oob_sums, _ = accumulate(cuda_backend, device_block.select_trees(0, shape[1] // 2))
    accumulate(cuda_backend, device_block.select_trees(shape[1] // 2, shape[1]), oob_sums)
    assert_sums_match(cuda_backend, oob_sums, block)


@both_orders
def test_count_labels_takes_several_passes_for_many_classes(cuda_backend, is_tree_major):
    block = make_block(LABELS, 1500, is_tree_major, (40, 300), dtype=np.int16)
    oob_sums, status = accumulate(cuda_backend, move_block(cuda_backend, block))
    assert_sums_match(cuda_backend, oob_sums, block)
    assert status == (block.inbag.sum(), 0)


@both_orders
def test_staged_losses_continue_across_splits(cuda_backend, is_tree_major):
    assert_staged_losses_match(cuda_backend, make_block(NUMBERS, 1, is_tree_major, (40, 2300)), "squared")


@both_orders
def test_staged_losses_mask_every_output_by_the_first(cuda_backend, is_tree_major):
    block = make_block(NUMBERS, 2, is_tree_major, is_masked=True)
    block.predictions[:, :, 1] = 5
    assert_staged_losses_match(cuda_backend, block, "squared")


def test_staged_losses_are_zero_for_exact_predictions(cuda_backend):
    block = make_block(NUMBERS, 1, False, (40, 300))
    y = np.arange(40.0)[:, None] * 7
    block.predictions[...] = y[:, None]
    staged_loss = StagedLoss(squared_loss, cuda_backend.to_backend(y), None, 0.0, 0, True)
    _, totals = cuda_backend.backend.sum_staged_losses(move_block(cuda_backend, block), staged_loss)
    assert not cuda_backend.to_host(totals)[:, 0, 0].any()


@both_orders
@pytest.mark.parametrize("kind", [LABELS, NUMBERS])
def test_offsets_may_exceed_32_bits(cuda_backend, is_tree_major, kind):
    shape = (128, 36) if is_tree_major else (36, 128)
    block = make_vote_block(is_tree_major, shape) if kind is LABELS else make_block(kind, 1, is_tree_major, shape)
    padding = 1 << (27 if kind is LABELS else 26)  # untouched pages take no host memory
    inbag = copy_with_offset(cuda_backend, block.inbag, is_tree_major, 0, padding)
    values = copy_with_offset(
        cuda_backend, block.predictions[:, :, 0], is_tree_major, 0, padding if kind is LABELS else 0
    )
    device_block = replace(block, inbag=inbag, predictions=values[:, :, None])
    assert_sums_match(cuda_backend, accumulate(cuda_backend, device_block)[0], block)
    if kind is NUMBERS:
        staged_loss = StagedLoss(squared_loss, cuda_backend.xp.zeros((shape[0], 1)), None, 0.0, 0, True)
        assert_sums_match(cuda_backend, cuda_backend.backend.sum_staged_losses(device_block, staged_loss)[0], block)


@both_orders
def test_split_sums_repeat_bit_for_bit_across_threads(cuda_backend, is_tree_major):
    block = move_block(cuda_backend, make_block(NUMBERS, 1, is_tree_major, (12, 9000), np.int64, np.float64))
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda _: cuda_backend.backend.accumulate(block)[0].sums.get(), range(8)))
    for sums in results[1:]:
        assert_array_equal(sums, results[0])
