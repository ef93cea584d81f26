"""Saved results: one JSON file per benchmark, from which `bench.tables` makes the tables in the docs."""

import json
import platform
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

ROOT_DIRECTORY = Path(__file__).parent.parent
RESULTS_DIRECTORY = ROOT_DIRECTORY / "bench" / "results"


def get_versions(libraries: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in libraries:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _run_git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT_DIRECTORY, capture_output=True, text=True).stdout.strip()


def get_commit() -> str | None:
    """Return the checkout's commit, or None for a copy that is not a repository."""
    if not shutil.which("git") or not (ROOT_DIRECTORY / ".git").exists():
        return None
    commit = _run_git("rev-parse", "--short", "HEAD")
    has_changed_code = _run_git("status", "--porcelain", "--", "*.py")  # saved results do not count
    return commit + "-dirty" * bool(has_changed_code) if commit else None


def get_results_path(name: str) -> Path:
    return RESULTS_DIRECTORY / f"{name}.json"


def load_results(name: str) -> dict[str, Any]:
    path = get_results_path(name)
    return json.loads(path.read_text()) if path.exists() else {"sections": {}}


def save_section(
    name: str,
    section: str,
    rows: list[dict[str, Any]],
    hardware: str,
    libraries: Iterable[str] = (),
    commit: str | None = None,
    is_complete: bool = True,
) -> None:
    """Replace one section of a result file."""
    results = load_results(name)
    results["sections"][section] = {
        "date": str(date.today()),
        "commit": commit or get_commit(),
        "hardware": hardware,
        "versions": get_versions(libraries),
        "is_complete": is_complete,
        "rows": rows,
    }
    temporary_path = get_results_path(name).with_suffix(".tmp")  # `bench.gpu` may kill this process at any moment
    temporary_path.write_text(json.dumps(results, indent=1, default=float) + "\n")
    temporary_path.replace(get_results_path(name))
