"""Run everything that needs a GPU, within 8 minutes: headline timings, tests with memcheck, then other timings.

python -m bench.gpu [--commit HASH] [STEP ...]

Outcomes go to bench/results/gpu-run.json and timings to bench/results/speed-cupy.json. After each step both are
copied, with three logs, to the directory that OUT names. A step that exceeds its timeout is stopped and recorded.
"""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpuoob.backends import get_gpu_backend, get_gpu_unavailable_reason

from .results import ROOT_DIRECTORY, get_commit, get_results_path, save_section
from .sections import find_sections

TIME_LIMIT_SECONDS = 450
OPTIONAL_START_SECONDS = 280  # after this, only required steps and those requested by name start
HEADLINE_TIMEOUT_SECONDS = 180
CHECK_TIMEOUT_SECONDS = 200
SECTION_TIMEOUT_SECONDS = 120
CHECK_STEPS = ("tests", "memcheck")
REQUIRED_STEPS = ("headline", *CHECK_STEPS, "compilers")
FIRST_STEPS = (*REQUIRED_STEPS, "forests", "importance", "shapes")
# Their sections run only if requested by name.
HOST_BOUND_MODULES = ("commands", "files", "growth", "real_data", "scale")
MEMCHECK_WORKLOADS = ("cases", "trees", "forests")


class Command(NamedTuple):
    name: str
    log_name: str
    arguments: list[str]


def run_commands(commands: list[Command], timeout: float, output_directory: Path) -> Iterator[dict[str, Any]]:
    """Run `commands` concurrently. Yield the outcome of each, once its output is appended to its log."""
    start_time = time.monotonic()
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with ExitStack() as stack:
        running = []
        for command in commands:
            output_file = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            process = subprocess.Popen(
                command.arguments,
                stdout=output_file,
                stderr=subprocess.STDOUT,
                cwd=ROOT_DIRECTORY,
                env=environment,
                start_new_session=True,
            )
            stack.callback(stop_process_group, process)
            running.append((command, process, output_file))
        for command, process, output_file in running:
            try:
                outcome = "failed" if process.wait(max(start_time + timeout - time.monotonic(), 0)) else "passed"
            except subprocess.TimeoutExpired:
                stop_process_group(process)
                outcome = "timed out"
            output_file.seek(0)
            output = output_file.read()
            with open(output_directory / command.log_name, "a") as log_file:
                log_file.write(f"==> {command.name}: {outcome}\n{output}\n")
            yield {
                "step": command.name,
                "outcome": outcome,
                "seconds": round(time.monotonic() - start_time, 1),
                "last_line": output.strip().rpartition("\n")[2],
            }


def stop_process_group(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def make_commands(step: str, commit: str | None, pytest_arguments: list[str]) -> list[Command]:
    python = [sys.executable, "-m"]
    if step == "tests":
        pytest = ["pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu", "-n", "12", "--tb=short", "--durations=10"]
        return [Command(step, "tests.log", [*python, *pytest, *pytest_arguments])]
    if step == "memcheck":
        sanitizer = ["compute-sanitizer", "--tool", "memcheck", "--error-exitcode", "1"]
        return [
            Command(f"memcheck {workload}", "memcheck.log", [*sanitizer, *python, "bench.memcheck", workload])
            for workload in MEMCHECK_WORKLOADS
        ]
    commit_arguments = ["--commit", commit] if commit else []
    return [Command(step, "benchmarks.log", [*python, "bench.speed", "--backend", "cupy", *commit_arguments, step])]


def plan_stages(steps: list[str]) -> list[tuple[list[str], float]]:
    """Return groups of concurrent steps, with their timeouts. A timing needs the device to itself."""
    stages: list[tuple[list[str], float]] = []
    if "headline" in steps:
        stages.append((["headline"], HEADLINE_TIMEOUT_SECONDS))
    if checks := [step for step in CHECK_STEPS if step in steps]:
        stages.append((checks, CHECK_TIMEOUT_SECONDS))
    return stages + [([step], SECTION_TIMEOUT_SECONDS) for step in steps if step not in ("headline", *CHECK_STEPS)]


def run_steps(
    steps: list[str], arguments: argparse.Namespace, start_time: float, output_directory: Path
) -> Iterator[dict[str, Any]]:
    for stage, timeout in plan_stages(steps):
        elapsed_seconds = time.monotonic() - start_time
        remaining_seconds = arguments.time_limit - elapsed_seconds
        is_optional = not arguments.steps and stage[0] not in REQUIRED_STEPS
        commands = []
        for step in stage:
            if remaining_seconds <= 0 or (is_optional and elapsed_seconds > OPTIONAL_START_SECONDS):
                yield {"step": step, "outcome": "skipped", "last_line": "no time was left"}
            elif step == "memcheck" and not shutil.which("compute-sanitizer"):
                yield {"step": step, "outcome": "skipped", "last_line": "compute-sanitizer is not installed"}
            else:
                commands += make_commands(step, arguments.commit, shlex.split(arguments.pytest_args))
        yield from run_commands(commands, min(timeout, remaining_seconds), output_directory)


def main() -> None:
    start_time = time.monotonic()
    sections = find_sections()
    device_sections = [name for name, section in sections.items() if section.module_name not in HOST_BOUND_MODULES]
    default_steps = list(dict.fromkeys([*FIRST_STEPS, *device_sections]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"by default {', '.join(default_steps)}")
    parser.add_argument("--commit", default=get_commit(), help="the commit to record, if this is not a repository")
    parser.add_argument("--time-limit", type=float, default=TIME_LIMIT_SECONDS, metavar="SECONDS")
    parser.add_argument("--pytest-args", default="", metavar="TEXT", help="such as --pytest-args='-k votes'")
    arguments = parser.parse_args()
    if unknown_steps := set(arguments.steps) - {*CHECK_STEPS, *sections}:
        parser.error(f"STEP must be tests, memcheck or one of {', '.join(sections)}, got {sorted(unknown_steps)}")
    if reason := get_gpu_unavailable_reason():
        sys.exit(f"bench.gpu needs a GPU: {reason}")

    hardware = get_gpu_backend().describe()
    output_directory = Path(os.environ.get("OUT") or tempfile.mkdtemp())
    output_directory.mkdir(parents=True, exist_ok=True)
    print(f"{hardware}; commit {arguments.commit}; output in {output_directory}", flush=True)
    rows = []
    for row in run_steps(arguments.steps or default_steps, arguments, start_time, output_directory):
        print("{step}: {outcome}: {last_line}".format_map(row), flush=True)
        rows.append(row)
        save_section("gpu-run", "steps", rows, hardware, commit=arguments.commit)
        for path in map(get_results_path, ("gpu-run", "speed-cupy")):
            if path.exists():
                shutil.copy(path, output_directory)
    if (log_path := output_directory / "benchmarks.log").exists():
        print(log_path.read_text())
    sys.exit(any(row["outcome"] in ("failed", "timed out") for row in rows))


if __name__ == "__main__":
    main()
