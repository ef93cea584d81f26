"""Rows are matched across files by ID."""

import numpy as np
import pandas as pd
import pytest

from gpuoob import InputError

from .helpers import ROLES, assert_bundle_equal, load_files, make_arrays

pytest.importorskip("polars")

ARRAYS = make_arrays("numbers")
PERMUTATION = np.random.default_rng(0).permutation(40)
TEXT_IDS = pd.Index([f"case {index}" for index in range(40)])


def write_frames(index, shuffled_roles, suffix="csv"):
    paths = [f"{role}.{suffix}" for role in ROLES]
    for role, path, array in zip(ROLES, paths, ARRAYS, strict=True):
        frame = pd.DataFrame(array, index).add_prefix("V")
        getattr(frame.iloc[PERMUTATION] if role in shuffled_roles else frame, f"to_{suffix}")(path)
    return paths


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("index", [pd.RangeIndex(1, 41, name="id"), pd.RangeIndex(5, 125, 3, name="patient"), TEXT_IDS])
def test_rows_follow_the_ids_of_the_predictions(index, role, suffix):
    order = PERMUTATION if role == "predictions" else slice(None)
    assert_bundle_equal(load_files(*write_frames(index, [role], suffix)), [array[order] for array in ARRAYS])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_permuted_row_numbers_in_one_matrix_require_an_option(suffix):
    paths = write_frames(None, ["inbag"], suffix)
    with pytest.raises(InputError, match="--align id"):
        load_files(*paths)
    assert_bundle_equal(load_files(*paths, align="id"), ARRAYS)
    assert_bundle_equal(load_files(*paths, align="position"), [ARRAYS[0][PERMUTATION], *ARRAYS[1:]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_permuted_row_numbers_in_y_require_an_option(suffix):
    paths = write_frames(None, ["y"], suffix)
    with pytest.raises(InputError, match="--align id"):
        load_files(*paths)
    assert_bundle_equal(load_files(*paths, align="id"), ARRAYS)


def test_row_names_of_a_shuffled_r_frame_require_an_option():
    paths = write_frames(pd.Index(PERMUTATION + 1), [])
    pd.DataFrame({"x": ARRAYS[2]}, range(1, 41)).to_csv("y.csv")
    with pytest.raises(InputError, match="data frame was shuffled"):
        load_files(*paths)
    assert_bundle_equal(load_files(*paths, align="position"), ARRAYS)
    assert_bundle_equal(load_files(*paths, align="id"), [*ARRAYS[:2], ARRAYS[2][PERMUTATION]])


def test_file_without_ids_is_rejected_if_the_others_differ_in_order():
    np.save("y.npy", ARRAYS[2])
    with pytest.raises(InputError, match=r"y\.npy lacks these IDs"):
        load_files(*write_frames(TEXT_IDS, ["inbag"])[:2], "y.npy")


def test_repeated_ids_in_different_orders_are_rejected():
    with pytest.raises(InputError, match="repeated IDs"):
        load_files(*write_frames(pd.Index(np.arange(40) // 2, name="patient_id"), ["y"]))


def test_partly_different_ids_are_rejected():
    paths = write_frames(TEXT_IDS, [])
    pd.DataFrame({"y": ARRAYS[2]}, [*TEXT_IDS[1:], "other"]).to_csv("y.csv")
    with pytest.raises(InputError, match="data row 1 has 'case 0' and 'case 1'"):
        load_files(*paths)
