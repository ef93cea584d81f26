"""Peers in R, which are skipped where R or their package is not installed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from gpuoob.core.types import Array
from gpuoob.utils.threads import get_thread_count

# y is the first column of `data`, and `args[2]` is the number of threads. A script defines `fit_forest`.
R_PROLOGUE = """
args <- commandArgs(TRUE)
data <- read.csv(args[1], header = FALSE)
time_fit <- function(...) system.time(fit <<- fit_forest(...))[["elapsed"]]
"""


def has_r_package(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def run_r_script(package: str, script: str, X: Array, y: Array) -> tuple[float, Array] | None:
    """Return the seconds and the values that the script prints, or None if R or the package is not installed."""
    if not has_r_package(package):
        return None
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "data.csv")
        script_path = Path(directory, "time.R")
        np.savetxt(data_path, np.c_[y, X], delimiter=",")
        script_path.write_text(f"library({package}){R_PROLOGUE}{script}")
        command = ["Rscript", *map(str, (script_path, data_path, get_thread_count()))]
        seconds, *values = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return float(seconds), np.array([value.replace("NA", "nan") for value in values], float)
