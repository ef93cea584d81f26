"""`gpuoob compare`, `bench` and `info`, and the discovery of commands."""

import sys

import pytest

from gpuoob import backends
from gpuoob.cli import commands

from .helpers import run_cli, write_bundle


def test_compare_ranks_bundles():
    dataset = write_bundle("good.npz")
    write_bundle("poor.npz", predictions=dataset.predictions + 2)
    write_bundle("other.npz", y=dataset.y + 1)
    assert run_cli("compare", "poor.npz", "good.npz", "--json", "--metric", "rmse")["best"] == "good"
    assert "'good' is best" in run_cli("compare", "poor.npz", "good.npz")
    assert "differ in y" in run_cli("compare", "good.npz", "other.npz", exit_code=2)
    assert "good.npz twice" in run_cli("compare", "good.npz", "good.npz", exit_code=2)


def test_bench_reports_its_speedup():
    document = run_cli("bench", "--cases", 200, "--trees", 20, "--task", "votes", "--backend", "numpy", "--json")
    assert (document["backend"], document["task"]) == ("numpy", "votes")
    assert document["speedup"] == document["formula_seconds"] / document["seconds"]


def test_info_reports_why_the_gpu_is_unavailable(monkeypatch):
    assert "numpy: " in run_cli("info")
    monkeypatch.setattr(backends, "get_gpu_unavailable_reason", lambda: "there is no driver")
    assert "cupy: unavailable: there is no driver" in run_cli("info")
    assert run_cli("info", "--json")["why_no_gpu"] == "there is no driver"
    write_bundle()
    assert "no driver" in run_cli("evaluate", "case.npz", "--backend", "cupy", exit_code=2)


@pytest.fixture
def command_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "__path__", [*commands.__path__, str(tmp_path)])
    yield tmp_path
    sys.modules.pop(f"{commands.__name__}.greet", None)


def test_new_command_is_one_file(command_directory):
    (command_directory / "greet.py").write_text(
        "import click\ncommand = click.command('greet')(lambda: print('hello'))"
    )
    assert run_cli("greet") == "hello\n"
    assert "greet" in run_cli("--help")
