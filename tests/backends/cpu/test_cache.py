"""The disk cache of compiled kernels, across processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpuoob

CALLEE = """
from gpuoob.backends.specialize import declare_constant
OFFSET = declare_constant("OFFSET")
def add_offset(value):
    return value + OFFSET
"""
KERNEL = """
from callee import add_offset
def store_sum(worker_id, n_workers, value, output):
    output[0] = add_offset(value)
"""
SCRIPT = """
import sys
import numpy as np
from gpuoob.backends.cpu import compiler
from kernel import store_sum
output = np.zeros(1)
for value, offset in eval(sys.argv[1]):
    compiler.launch(store_sum, 1, value, output, OFFSET=offset)
    print(output[0])
print(sum(dispatcher.stats.cache_hits.total() for dispatcher in compiler._dispatchers.values()))
"""


@pytest.fixture
def run_kernels(tmp_path):
    """Return a function that launches (value, offset) pairs in a new process, and returns results and cache hits."""
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run(pairs, **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **variables}
        environment["PYTHONPATH"] = os.pathsep.join([str(Path(gpuoob.__file__).parents[1]), *sys.path])
        command = [sys.executable, "-c", SCRIPT, repr(pairs)]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert process.returncode == 0, process.stderr
        *results, n_cache_hits = map(float, process.stdout.split())
        return results, n_cache_hits

    return run


def test_cache_separates_variants_and_detects_edited_callees(run_kernels, tmp_path):
    assert run_kernels([(1, 0)]) == ([1], 0)
    assert run_kernels([(1, 100), (0.5, 0), (1, 0)]) == ([101, 0.5, 1], 1)
    (tmp_path / "callee.py").write_text(CALLEE.replace("value +", "10 * value +"))
    assert run_kernels([(1, 0)]) == ([10], 0)


def test_damaged_cache_files_are_rebuilt(run_kernels, tmp_path):
    pairs = [(1, 0), (1, 1), (1, 2)]
    run_kernels(pairs)
    empty, truncated, corrupt = (tmp_path / "cache").rglob("*.nbc")
    empty.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:1000])
    content = corrupt.read_bytes()
    corrupt.write_bytes(content[:500] + b"\xff" * 100 + content[600:])
    assert run_kernels(pairs) == ([1, 2, 3], 0)
    assert run_kernels(pairs) == ([1, 2, 3], 3)


def test_kernels_run_from_a_read_only_installation(run_kernels, tmp_path):
    # A file where each cache directory would be makes them unwritable, even for root.
    blocker = tmp_path / "__pycache__"
    blocker.touch()
    assert run_kernels([(1, 5)], **dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocker))) == (
        [6],
        0,
    )
    assert not list(tmp_path.rglob("*.nbc"))
