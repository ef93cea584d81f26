"""The machinery of bench/: discovery of sections, saved results, targets, and the steps of `bench.gpu`."""

import json
import sys
from argparse import Namespace
from time import monotonic

import pytest

from bench import gpu, harness, results, speed, tables
from bench.sections import Section, find_sections
from bench.simulations import run_simulations
from gpuoob.backends import CPU


def test_new_file_is_discovered_without_import(tmp_path):
    (tmp_path / "survival.py").write_text(
        "import absent_library\n"
        "def benchmark_c_index(backend): yield {}\n"
        "def make_row(backend): return {}\n"
        "def _make_rows(backend): yield {}\n"
        "def make_rows(backend, size): yield {}\n"
    )
    assert find_sections(tmp_path) == {"c_index": Section("survival", "benchmark_c_index")}
    (tmp_path / "other.py").write_text("def benchmark_c_index(backend): yield {}\n")
    with pytest.raises(ValueError, match="both define section 'c_index'"):
        find_sections(tmp_path)


def test_gpu_steps_name_existing_sections():
    assert set(gpu.FIRST_STEPS) - set(gpu.CHECK_STEPS) <= find_sections().keys()


def test_interrupted_section_keeps_finished_rows(monkeypatch, tmp_path):
    def generate_rows(backend):
        yield harness.make_row("first", 0.5, "peer", 2.0, target=5)
        raise KeyboardInterrupt

    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(Section, "load_function", lambda _: generate_rows)
    with pytest.raises(KeyboardInterrupt):
        speed.run_section(CPU, "example", Section("", ""), "abc1234", save=True)
    saved = json.loads((tmp_path / "speed-numpy.json").read_text())["sections"]["example"]
    assert (saved["commit"], saved["hardware"], saved["is_complete"]) == ("abc1234", CPU.describe(), False)
    assert [(row["ratio"], row["target"]) for row in saved["rows"]] == [(4, 5)]
    table = tables.fill_tables("<!-- table: example -->\n<!-- end -->")
    assert "| first | 500 ms | peer | 2.00 s | 4.0x |" in table and "Target" not in table


def test_simulation_saves_only_the_requested_section(monkeypatch, tmp_path):
    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    sections = {"first": lambda: [{"coverage": 0.5}], "second": lambda: [{"coverage": 0.9}]}
    for arguments in (["--help"], ["first", "typo"]):
        monkeypatch.setattr(sys, "argv", ["simulate", *arguments])
        with pytest.raises(SystemExit):
            run_simulations("example", sections, None)
    monkeypatch.setattr(sys, "argv", ["simulate", "second"])
    run_simulations("example", sections, None)
    saved = results.load_results("example")["sections"]
    assert {name: section["rows"] for name, section in saved.items()} == {"second": [{"coverage": 0.9}]}


def test_targets_are_compared_in_the_right_direction():
    row = harness.make_row("", 0.002, "peer", 0.01, 4, bandwidth_share=0.7, bandwidth_target=0.8, seconds_target=0.001)
    assert harness.describe_targets(row) == ["target 4x met", "target 80% MISSED", "target 1 ms MISSED"]


def test_peer_with_a_different_result_is_rejected():
    with pytest.raises(AssertionError):
        harness.run_benchmark(CPU, "", lambda: 1.0, {"peer": lambda: 2.0})


@pytest.mark.skipif(sys.platform == "win32", reason="process groups are POSIX")
def test_commands_record_success_failure_and_timeout(tmp_path):
    commands = [
        gpu.Command(name, "steps.log", ["sh", "-c", f"echo {name} started; {code}"])
        for name, code in [("first", "true"), ("second", "false"), ("third", "exec sleep 60")]
    ]
    rows = list(gpu.run_commands(commands, 1, tmp_path))
    assert [row["outcome"] for row in rows] == ["passed", "failed", "timed out"]
    assert rows[2]["last_line"] == "third started"
    assert (tmp_path / "steps.log").read_text().count("started") == 3


def test_headline_runs_first_and_only_checks_run_concurrently():
    stages = gpu.plan_stages(["forests", "memcheck", "shapes", "tests", "headline"])
    assert [steps for steps, _ in stages] == [["headline"], ["tests", "memcheck"], ["forests"], ["shapes"]]


def test_no_step_starts_after_the_time_limit(tmp_path):
    arguments = Namespace(steps=[], time_limit=0, commit=None, pytest_args="")
    rows = list(gpu.run_steps(["headline", "tests"], arguments, monotonic(), tmp_path))
    assert [row["outcome"] for row in rows] == ["skipped", "skipped"]
