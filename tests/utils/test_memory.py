import subprocess
import sys
from pathlib import Path

import pytest

import gpuoob
from gpuoob.utils import memory


@pytest.mark.parametrize(
    ("membership", "directory", "file_names", "key_prefix"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current"), ""),
        ("0::/", "", ("memory.max", "memory.current"), ""),
        ("5:cpu:/a\n4:memory:/docker/id", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_"),
    ],
)
def test_free_memory_respects_cgroup_limits(monkeypatch, tmp_path, membership, directory, file_names, key_prefix):
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    (tmp_path / "membership").write_text(membership)
    cgroup = tmp_path / directory
    cgroup.mkdir(exist_ok=True)
    (cgroup / file_names[1]).write_text("900\n")
    (cgroup / "memory.stat").write_text(f"anon 850\n{key_prefix}inactive_file 30\n{key_prefix}active_file 20\n")
    (cgroup / file_names[0]).write_text("1000\n")
    assert memory.measure_free_host_memory() == 150
    (cgroup / file_names[0]).write_text("max\n")
    assert memory.measure_free_host_memory() > 1 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("limit_name", "usage_field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_free_memory_respects_ulimit(limit_name, usage_field):
    code = (
        "import psutil, resource; from gpuoob.utils.memory import get_free_host_memory\n"
        f"limit = psutil.Process().memory_info().{usage_field} + 100_000_000\n"
        f"resource.setrlimit(resource.{limit_name}, (limit, limit)); print(get_free_host_memory())"
    )
    free_bytes = int(subprocess.check_output([sys.executable, "-c", code], cwd=Path(gpuoob.__file__).parents[1]))
    assert 50_000_000 < free_bytes < 105_000_000
