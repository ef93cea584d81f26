"""Fitted forests in R files."""

import gzip
import lzma
import struct

import numpy as np
import pytest

from gpuoob import InputError, load_model

from ..r_forests import DIRECTORY

pytest.importorskip("rdata")


def test_workspace_with_one_fit_loads():
    assert repr(load_model(DIRECTORY / "one_fit.RData")) == "<ranger forest for regression: 8 trees, 120 cases>"


@pytest.mark.parametrize(
    ("name", "match"),
    [
        ("invalid_ranger_no_inbag.rds", "keep.inbag = TRUE"),
        ("invalid_rf_no_inbag.rds", "keep.inbag = TRUE"),
        ("invalid_rf_partial_inbag.rds", "all its 4 trees, got 2.*keep.inbag = TRUE"),
        ("invalid_ranger_no_forest.rds", "write.forest = TRUE"),
        ("invalid_rf_corr_bias.rds", "corr.bias = FALSE"),
        ("two_fits.RData", "one ranger or randomForest fit, got 'first', 'second'"),
        ("train.rds", "got an R object of class 'data.frame'"),
        ("absent.rds", "cannot be read"),
    ],
)
def test_unusable_file_is_rejected(name, match):
    with pytest.raises(InputError, match=match):
        load_model(DIRECTORY / name)


@pytest.mark.parametrize("child", [0.0, 2.0, 1e6, np.nan])
def test_corrupt_child_index_is_rejected(tmp_path, child):
    content = lzma.decompress((DIRECTORY / "ranger_regression_ignore.rds").read_bytes())
    left_children = struct.pack(">3d", 1, 3, 5)
    assert left_children in content
    (tmp_path / "fit.rds").write_bytes(content.replace(left_children, struct.pack(">3d", child, 3, 5)))
    with pytest.raises(InputError, match="corrupt"):
        load_model(tmp_path / "fit.rds")


def test_leaf_with_unknown_class_is_rejected(tmp_path):
    content = lzma.decompress((DIRECTORY / "ranger_numeric_classes.rds").read_bytes())
    (tmp_path / "fit.rds").write_bytes(content.replace(struct.pack(">2d", 7, 7), struct.pack(">2d", 7, 6.5)))
    with pytest.raises(InputError, match="a known class at every leaf"):
        load_model(tmp_path / "fit.rds")


def test_truncated_file_is_rejected(tmp_path):
    content = lzma.decompress((DIRECTORY / "ranger_probability_ignore.rds").read_bytes())
    for size in range(100, len(content), len(content) // 12):
        (tmp_path / "fit.rds").write_bytes(gzip.compress(content[:size]))
        with pytest.raises(InputError, match="truncated"):
            load_model(tmp_path / "fit.rds")


@pytest.mark.parametrize(
    "items",
    [
        [[], [1.5, 2.5], [], list(range(100)), []],
        [[], [3e-313, 1.0], []],  # a value whose bits resemble the header of a vector
        [[], np.array([1, 2], np.int32), [1.0]],
    ],
)
def test_list_of_vectors_parses_like_rdata(tmp_path, items):
    from rdata import write_rds

    from gpuoob.io.r_objects import read_r_object

    vectors = [np.asarray(item, getattr(item, "dtype", np.float64)) for item in items * 8]
    write_rds(tmp_path / "list.rds", {"vectors": vectors, "next": 7})
    entries = read_r_object(tmp_path / "list.rds").entries
    assert [item.node.value.tolist() for item in entries["vectors"].items] == [vector.tolist() for vector in vectors]
    assert entries["vectors"].concatenate_vectors().tolist() == np.concatenate(vectors).tolist()
    assert entries["next"].node.value == 7
