"""What decides the kernels' speed and can be checked without a GPU: launches, registers, coalescing and grid size."""

import math

import numpy as np
import pytest

from gpuoob.backends.base import StagedLoss
from gpuoob.backends.scalar.losses import squared_loss
from gpuoob.core.sums import OOBSums

from ... import emulator
from ...emulator.records import SECTOR_BYTES
from ..blocks import HARD, LABELS, NUMBERS, PROBABILITIES, make_block, make_leaf_block, move_block
from ..test_operations import both_orders
from .test_kernels import make_vote_block

N_MULTIPROCESSORS = 132


def record_launch(operation, *arguments):
    """Return the only cupyx.jit launch of an operation."""
    emulator.log.reset()
    with emulator.measure_coalescing():
        operation(*arguments)
    (launch,) = emulator.log.launches
    return launch


def assert_fits_registers(launch):
    assert launch.build.registers <= 64
    assert (launch.build.spill_bytes, launch.build.stack_bytes) == (0, 0)


def get_read_amplification(launch, block):
    """Return the bytes of the sectors that the warps' requests touch, per byte of the block: 1 if all are coalesced."""
    names = launch.accesses.keys() & {"inbag", "values", "votes", "leaf_values"}
    n_bytes = block.predictions.nbytes + (0 if block.is_masked else block.inbag.nbytes)
    return SECTOR_BYTES * sum(launch.accesses[name].n_sectors for name in names) / n_bytes


@both_orders
@pytest.mark.parametrize(
    ("kind", "n_columns", "shape", "options", "max_amplification"),
    [
        (NUMBERS, 1, (256, 500), {}, 1.1),
        (NUMBERS, 1, (255, 501), {}, 1.5),
        (NUMBERS, 1, (256, 20), {}, 3),  # a lane's consecutive loads share sectors, which the L1 cache serves
        (NUMBERS, 1, (256, 5), {}, 8),  # likewise: a thread reads a whole row
        (NUMBERS, 1, (4, 512), {}, 1),
        (NUMBERS, 1, (256, 128), {"is_masked": True}, 1),
        (NUMBERS, 1, (256, 128), {"count_dtype": "int64", "dtype": "float64"}, 1),
        (PROBABILITIES, 1, (256, 128), {}, 1),
        (PROBABILITIES, 3, (256, 128), {}, 3),  # three consecutive loads share each sector
        (PROBABILITIES, 5, (256, 128), {"is_planar": True, "dtype": "float64"}, 1),
        (PROBABILITIES, 37, (64, 128), {}, 1.3),
        (PROBABILITIES, 1000, (32, 32), {}, 1.1),
        (HARD, 3, (256, 128), {}, 3),
        (HARD, 11, (64, 128), {"is_planar": True}, 2.5),
        (LABELS, 8, (256, 128), {"count_dtype": "int32", "dtype": "float32"}, 1),
        (LABELS, 100, (64, 512), {}, 1),
    ],
    ids=str,
)
def test_accumulate_is_coalesced_within_registers(
    emulated_gpu, is_tree_major, kind, n_columns, shape, options, max_amplification
):
    block = move_block(emulated_gpu, make_block(kind, n_columns, is_tree_major, shape, **options))
    launch = record_launch(emulated_gpu.backend.accumulate, block)
    assert get_read_amplification(launch, block) <= max_amplification
    assert_fits_registers(launch)


@both_orders
@pytest.mark.parametrize("shape", [(256, 500), (255, 501)])
def test_votes_are_read_in_coalesced_words(emulated_gpu, is_tree_major, shape):
    block = move_block(emulated_gpu, make_vote_block(is_tree_major, shape))
    launch = record_launch(emulated_gpu.backend.accumulate, block)
    assert launch.name.startswith("count_votes")
    # An unaligned word takes two loads that each straddle a sector; the first and last trees are read by byte.
    is_unaligned = is_tree_major and block.n_cases % 4 != 0
    assert get_read_amplification(launch, block) <= (2.6 if is_unaligned else 1.2)
    assert_fits_registers(launch)


def test_leaf_values_are_gathered_in_the_kernel(emulated_gpu):
    launch = record_launch(emulated_gpu.backend.accumulate, move_block(emulated_gpu, make_leaf_block(1, (256, 64))))
    assert emulator.log.cupy_launches == []
    assert launch.accesses["values"].efficiency == 1
    assert_fits_registers(launch)


@both_orders
def test_curve_is_coalesced_within_registers(emulated_gpu, is_tree_major):
    block = move_block(emulated_gpu, make_block(NUMBERS, 1, is_tree_major, (256, 128)))
    staged_loss = StagedLoss(squared_loss, emulated_gpu.xp.zeros((256, 1)), None, 0.0, 0, True)
    launch = record_launch(emulated_gpu.backend.sum_staged_losses, block, staged_loss)
    assert get_read_amplification(launch, block) == 1
    assert_fits_registers(launch)


@both_orders
@pytest.mark.parametrize("shape", [(300_000, 4), (16, 200_000)])
def test_tall_and_wide_blocks_fill_the_device(emulated_gpu, is_tree_major, shape):
    block = move_block(emulated_gpu, make_block(NUMBERS, 1, is_tree_major, shape))
    emulator.log.reset()
    emulated_gpu.backend.accumulate(block)
    (launch,) = emulator.log.launches
    assert emulator.log.cupy_launches == []
    assert math.prod(launch.grid) >= N_MULTIPROCESSORS


@pytest.mark.parametrize("n_classes", [0, 3])
def test_metrics_take_two_launches_and_one_synchronization(emulated_gpu, n_classes):
    backend = emulated_gpu.backend
    block = make_vote_block(False, (500, 100)) if n_classes else make_block(NUMBERS, 1, False, (500, 100))
    block = move_block(emulated_gpu, block)
    y = emulated_gpu.xp.zeros((500, 1))
    backend.accumulate(block)  # the first call uploads the labels
    emulator.log.reset()
    y = backend.copy_target(y)
    oob_sums, status = backend.accumulate(block)
    if n_classes:
        totals = backend.reduce_classification_metrics(oob_sums, y, None, n_classes, 1.0)
    else:
        totals = backend.reduce_regression_metrics(oob_sums, y, None)
    backend.fetch_totals(status, totals)
    assert (len(emulator.log.kernel_names), len(emulator.log.syncs)) == (2, 1)
    assert emulator.log.memsets == emulator.log.uploads == []
    for launch in emulator.log.launches:
        assert_fits_registers(launch)


def test_partial_sums_stay_small_for_many_classes(emulated_gpu):
    xp = emulated_gpu.xp
    oob_sums = OOBSums(xp.zeros((3000, 3000)), xp.zeros(3000, np.int32))
    totals = emulated_gpu.backend.reduce_classification_metrics(oob_sums, xp.zeros((3000, 1)), None, 3000, 1.0)
    assert totals.nbytes <= 1 << 19
