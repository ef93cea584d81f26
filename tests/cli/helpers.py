import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from gpuoob.cli import main

from ..datasets import make_dataset

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


def invoke_cli(*arguments, **kwargs):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **kwargs)


def run_cli(*arguments, exit_code=0, **kwargs):
    """Return the parsed JSON, the text of stdout or, after an error, the text of stderr."""
    result = invoke_cli(*arguments, **kwargs)
    assert result.exit_code == exit_code, result.output
    if exit_code:
        assert result.stdout == ""
        return result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def list_imported_modules(arguments):
    """Run a command in a new process, and return the names in its `sys.modules`."""
    script = f"import sys; from gpuoob.cli import main; main({arguments}, standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True)
    modules = set(output.splitlines()[-1].split())
    assert "click" in modules
    return modules


def write_bundle(path="case.npz", prediction_format="regression", **changes):
    dataset = make_dataset(prediction_format)
    np.savez(path, **{"inbag": dataset.inbag, "predictions": dataset.predictions, "y": dataset.y} | changes)
    return dataset
