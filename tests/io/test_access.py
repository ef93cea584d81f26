"""Bundles, corrupt files, the size limit and start-up cost."""

import gzip
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpuoob import InputError
from gpuoob.io import access
from gpuoob.io.readers import read_bundle

from .helpers import FIXTURES, load_bundle, load_files

pytest.importorskip("polars")
rdata = pytest.importorskip("rdata")

SUFFIXES = [".csv", ".csv.gz", ".parquet", ".npy", ".npz", ".rds"]


def write_predictions(path, array):
    frame = pd.DataFrame(array).add_prefix("V")
    {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".gz": lambda: frame.to_csv(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
        ".npy": lambda: np.save(path, array),
        ".npz": lambda: np.savez_compressed(path, array),
        ".rds": lambda: rdata.write_rds(path, array),
    }[path.suffix]()
    np.save(path.parent / "y.npy", np.zeros(len(array)))
    return None, path, path.parent / "y.npy"


def test_npz_bundle_with_optional_entries(tmp_path):
    arrays = {"inbag": [[0, 1]], "Predictions": [[1, 0]], "y": [b"v"], "sample_weight": [2.0], "groups": ["g"]}
    np.savez(tmp_path / "a.npz", classes=["v", "u"], **arrays)
    bundle = load_bundle(tmp_path / "a.npz")
    assert (bundle.classes, bundle.task, bundle.code_base) == (["v", "u"], "classification", None)
    entries = read_bundle(tmp_path / "a.npz")
    assert [entries[role].to_values().tolist() for role in ("y", "sample_weight", "groups")] == [["v"], [2], ["g"]]


def test_unknown_bundle_entry_is_reported_and_not_loaded():
    np.savez("a.npz", predictions=[1.5], y=[2.5], weights=[1], notes=np.array([{}]))
    with pytest.warns(UserWarning, match="'weights', 'notes'. Rename 'weights' to 'sample_weight'"):
        assert list(read_bundle("a.npz")) == ["predictions", "y"]


def test_text_predictions_match_numeric_y(tmp_path):
    np.savez(tmp_path / "a.npz", inbag=[[0], [0]], predictions=[["5"], ["10"]], y=[10.0, 5.0])
    bundle = load_bundle(tmp_path / "a.npz")
    assert (bundle.y.tolist(), bundle.classes, bundle.code_base) == (["10", "5"], ["5", "10"], "labels")


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_pickled_arrays_are_rejected(tmp_path, suffix):
    with pytest.raises(InputError, match="pickled"):
        load_files(*write_predictions(tmp_path / f"p{suffix}", np.array([["a", None]], object)))


@pytest.mark.parametrize("defect", ["truncated", "empty", "foreign", "missing", "directory"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_unreadable_file_error_is_one_line_with_its_name(tmp_path, suffix, defect):
    path = tmp_path / f"p{suffix}"
    files = write_predictions(path, np.random.default_rng(0).random((50, 4)))
    data = path.read_bytes()
    path.unlink()
    if defect == "directory":
        path.mkdir()
    elif defect != "missing":
        path.write_bytes(
            {"truncated": data[: len(data) // 2], "empty": b"", "foreign": b"\x89PNG\r\n\x1a\n\0\0"}[defect]
        )
    with pytest.raises(InputError) as caught:
        load_files(*files)
    assert path.name in str(caught.value) and str(caught.value).isprintable()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_limit_counts_the_expanded_size(tmp_path, monkeypatch, suffix):
    files = write_predictions(tmp_path / f"p{suffix}", np.zeros((2000, 10), int if "csv" in suffix else float))
    monkeypatch.setattr(access, "MAX_BYTES", 100_000)
    if suffix == ".npy":
        predictions = load_files(*files).predictions
        assert isinstance(predictions, np.memmap) and not predictions.flags.writeable
    else:
        assert files[1].stat().st_size < 100_000
        with pytest.raises(InputError, match=r"limit.*\.npy"):
            load_files(*files)
        monkeypatch.setattr(access, "MAX_BYTES", 200_000)
        assert load_files(*files).predictions.shape == (2000, 10)


def test_oversized_stream_is_rejected_in_constant_memory(tmp_path, monkeypatch):
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(65 << 20), 1))
    monkeypatch.setattr(access, "MAX_BYTES", 64 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            access.make_opener(tmp_path / "a.gz")
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("suffix", "cell", "libraries"),
    [(".npz", 1.5, []), (".csv", 1.5, ["polars"]), (".csv", "0", ["polars"]), (".parquet", 1.5, ["polars"])],
)
def test_reader_imports_only_the_required_library(tmp_path, suffix, cell, libraries):
    _, predictions, y = write_predictions(tmp_path / f"p{suffix}", np.full((3, 2), cell))
    script = (
        "import sys; from tests.io.helpers import load_files; load_files(None, *sys.argv[1:]);"
        "print(*(name for name in ('bs4', 'pandas', 'polars', 'pyarrow', 'rdata', 'sklearn') if name in sys.modules))"
    )
    output = subprocess.run(
        [sys.executable, "-c", script, predictions, y],
        capture_output=True,
        text=True,
        check=True,
        cwd=FIXTURES.parents[1],
    )
    assert output.stdout.split() == libraries


def test_archive_with_several_files_lists_them():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, "1\n")
    with pytest.raises(InputError, match=r"one file, got 2: 'a\.csv', 'b\.csv'"):
        access.make_opener("a.zip")
