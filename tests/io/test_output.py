import csv
import io
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from gpuoob import InputError
from gpuoob.io.output import check_outputs, open_atomic

writers = pytest.importorskip("gpuoob.io.writers")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["input"], "same file as the input"),
        (["soft"], "same file as the input"),
        (["hard"], "same file as the input"),
        (["new", "directory/../new"], "same file as the output"),
        (["absent/new"], "does not exist"),
        (["directory"], "got a directory"),
    ],
)
def test_invalid_output_is_rejected(tmp_path, outputs, message):
    source = tmp_path / "input"
    source.touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    (tmp_path / "directory").mkdir()
    check_outputs([tmp_path / "new", None], [source])
    with pytest.raises(InputError, match=message):
        check_outputs([tmp_path / name for name in outputs], [source])


def test_open_atomic_renames_on_success_with_default_permissions(tmp_path):
    with open_atomic(tmp_path / "a") as file:
        file.write(b"done")
        assert not (tmp_path / "a").exists()
    (tmp_path / "b").touch()
    assert (tmp_path / "a").read_bytes() == b"done"
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode


@pytest.mark.skipif(sys.platform == "win32", reason="permission bits are POSIX")
def test_open_atomic_keeps_a_private_file_private_while_writing(tmp_path):
    (tmp_path / "private").touch(0o600)
    with open_atomic(tmp_path / "private"):
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]


def test_open_atomic_discards_output_on_interrupt(tmp_path):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(KeyboardInterrupt), ExitStack() as stack:
        for name in ("old", "new"):
            stack.enter_context(open_atomic(tmp_path / name)).write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "kept"}


def test_csv_escapes_formulas_and_leaves_missing_cells_empty():
    file = io.BytesIO()
    columns = {
        "=name": np.ma.array(["=1+1", 'a,"b"', "hidden"], mask=[0, 0, 1]),
        "mean": np.array([-0.1 - 0.2, np.nan, 2]),
        "count": np.ma.array([1, -2, 3], mask=[1, 0, 0]),
        "mixed": np.array(["@x", None, " -y"], object),
    }
    writers.write_table(file, "a.csv", columns)
    assert list(csv.reader(io.StringIO(file.getvalue().decode()))) == [
        ["'=name", "mean", "count", "mixed"],
        ["'=1+1", "-0.30000000000000004", "", "'@x"],
        ['a,"b"', "", "-2", ""],
        ["", "2.0", "3", "' -y"],
    ]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.PARQUET", pd.read_parquet),
        ("a.csv.gz", pd.read_csv),
        ("a.txt", pd.read_csv),
        ("a.tsv", pd.read_table),
        ("a.json", pd.read_json),
        ("a.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_table_format_follows_the_extension(name, read):
    columns = {"label": np.array(["a,b", "é"]), "value": np.array([0.25, np.nan])}
    writers.check_table_format(name)
    with open_atomic(name) as file:
        writers.write_table(file, name, columns)
    pd.testing.assert_frame_equal(read(name), pd.DataFrame(columns))


@pytest.mark.parametrize("name", ["a.xlsx", "a.npy", "a.rds", "a.zip"])
def test_unsupported_table_format_is_rejected(name):
    with pytest.raises(InputError, match=r"must be \.csv"):
        writers.check_table_format(name)


@pytest.mark.skipif(sys.platform == "win32", reason="uses /dev/fd")
def test_open_atomic_appends_to_an_open_descriptor(tmp_path):
    (log_path := tmp_path / "log.txt").write_text("earlier\n")
    with open(log_path, "a") as log, open_atomic(f"/dev/fd/{log.fileno()}") as file:
        file.write(b"later\n")
    assert log_path.read_text() == "earlier\nlater\n"
