"""`gpuoob evaluate` with matrices."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ..datasets import make_dataset
from .helpers import ENVIRONMENT, invoke_cli, list_imported_modules, run_cli, write_bundle

pytest.importorskip("polars")


def test_evaluate_outputs_match_the_api(backend):
    result = write_bundle().evaluate(backend)
    options = ["--cases", "cases.parquet", "--curve", "curve.csv", "--backend", backend.name]
    document = run_cli("evaluate", "case.npz", "--json", *options)
    assert document["metrics"] == pytest.approx(dict(result.metrics))
    assert document["interval"] == pytest.approx(vars(result.interval()))
    assert document["backend"] == backend.name
    assert_allclose(pd.read_parquet("cases.parquet")["prediction"], backend.to_host(result.predictions))
    assert_allclose(pd.read_csv("curve.csv")["mse"], result.curve())


def test_interval_options_control_the_interval():
    write_bundle()
    assert "90% interval" in " ".join(run_cli("evaluate", "case.npz").split())
    assert "80% interval" in " ".join(run_cli("evaluate", "case.npz", "--level", 0.8).split())
    assert run_cli("evaluate", "case.npz", "--no-interval", "--json")["interval"] is None


def test_options_are_forwarded_as_keywords(backend):
    dataset = write_bundle(prediction_format="binary")
    weights = np.arange(45) % 3
    groups = np.arange(45) // 2
    np.save("w.npy", weights)
    pd.DataFrame({"site": groups // 9, "subject": groups}).to_csv("g.csv", index=False)
    kwargs = {"classes": [1, 0], "threshold": 0.4, "equality": "negative", "voting": "hard", "choices": ["model"]}
    expected = dataset.evaluate(backend, sample_weight=weights, groups=groups, **kwargs).to_dict()
    options = "--classes 1,0 --threshold 0.4 --equality negative --voting hard --choices model"
    options += f" --sample-weight w.npy --groups g.csv:subject --memory-limit 2GB --backend {backend.name}"
    document = run_cli("evaluate", "case.npz", "--json", *options.split())
    assert (document["rule"], document["metrics"]) == (expected["rule"], pytest.approx(expected["metrics"]))


def test_y_is_read_from_stdin_and_aligned():
    dataset = write_bundle()
    index = pd.RangeIndex(1, 46, name="id")
    pd.DataFrame(dataset.inbag, index).add_prefix("V").to_csv("inbag.csv")
    pd.DataFrame(dataset.predictions, index).add_prefix("V").to_parquet("predictions.parquet")
    text = pd.DataFrame({"age": 1.5, "price": dataset.y}, index)[::-1].to_csv()
    options = ["evaluate", "--json", "--inbag", "inbag.csv", "--predictions", "predictions.parquet", "--y"]
    expected = run_cli("evaluate", "case.npz", "--json")["metrics"]
    assert run_cli(*options, "-:price", input=text)["metrics"] == pytest.approx(expected)
    assert "'age', 'price'" in run_cli(*options, "-", input=text, exit_code=2)


def test_unknown_bundle_entry_is_reported_on_stderr():
    write_bundle(weights=np.ones(45))
    result = invoke_cli("evaluate", "case.npz", "--json")
    assert "Rename 'weights' to 'sample_weight'" in result.stderr
    assert json.loads(result.stdout)["task"] == "regression"


def test_labels_are_escaped_in_every_output():
    dataset = make_dataset("votes")
    labels = np.array(["=1+1", "<script>x</script>", "\x1b[31mred"])
    write_bundle(predictions=labels[dataset.predictions], y=labels[np.minimum(dataset.y, np.arange(45) % 7)])
    assert "\x1b" not in run_cli("evaluate", "case.npz", "--cases", "cases.csv", color=True)
    assert "'=1+1" in set(pd.read_csv("cases.csv")["y"])
    pytest.importorskip("matplotlib")
    run_cli("evaluate", "case.npz", "--html", "page.html")
    assert "<script>" not in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("short.npz --cases out.csv", "7 cases"),
        ("flat.npz --cases out.csv --curve curve.csv", "aggregated"),
        ("case.npz --cases case.npz", "same file"),
        ("case.npz --cases out.xlsx", "must be .csv"),
        ("case.npz --y case.npz", "Give BUNDLE"),
        ("", "Give BUNDLE"),
        ("absent.npz", "does not exist"),
        ("case.npz --groups absent.csv", "absent.csv"),
        ("case.npz --groups - --sample-weight -", "stdin"),
        ("case.npz --groups flat.npz:y", "column can be selected only"),
        ("case.npz --level 90", "level"),
        ("case.npz --classes a,b", "must be numbers"),
    ],
)
def test_invalid_input_gives_one_message_and_no_file(arguments, expected_message):
    write_bundle()
    write_bundle("short.npz", y=np.ones(7))
    np.savez("flat.npz", predictions=np.arange(9) / 2, y=np.arange(9) / 3)
    assert expected_message in run_cli("evaluate", *arguments.split(), exit_code=2)
    assert sorted(os.listdir()) == ["case.npz", "flat.npz", "short.npz"]


@pytest.mark.skipif(sys.platform == "win32", reason="uses /dev/stdout")
def test_output_to_stdout_preserves_an_appended_log():
    write_bundle()
    Path("log.txt").write_text("earlier line\n")
    command = [sys.executable, "-m", "gpuoob", "evaluate", "case.npz", "--no-interval", "--cases", "/dev/stdout"]
    with open("log.txt", "a") as log:
        subprocess.run(command, stdout=log, env=ENVIRONMENT, check=True)
    assert (
        Path("log.txt")
        .read_text()
        .startswith("earlier line\ncase,oob_trees,y,prediction,loss,standard_error,data_value\n0,")
    )


@pytest.mark.parametrize(
    ("arguments", "excluded_modules"),
    [
        (["--help"], {"numpy"}),
        (["evaluate", "--help"], {"numpy"}),
        (["evaluate", "case.npz", "--no-interval"], {"bs4", "matplotlib", "pandas", "polars", "pyarrow", "sklearn"}),
    ],
)
def test_command_does_not_import_unused_libraries(arguments, excluded_modules):
    write_bundle()
    assert list_imported_modules(arguments).isdisjoint(excluded_modules)


SLOW_EVALUATION_SCRIPT = """
import time
from gpuoob.cli import main
from gpuoob.utils.progress import ProgressBar

advance = ProgressBar.advance
ProgressBar.advance = lambda *arguments: (advance(*arguments), time.sleep(0.3))
main("evaluate case.npz --cases out.csv --groups g.npy --memory-limit 100".split())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="uses a pseudo-terminal")
def test_interrupt_during_progress_bar_exits_130_without_output():
    write_bundle()
    np.save("g.npy", np.arange(45))
    controller, terminal = os.openpty()
    command = [sys.executable, "-c", SLOW_EVALUATION_SCRIPT]
    with subprocess.Popen(
        command, stderr=terminal, stdout=subprocess.PIPE, env=ENVIRONMENT | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        stderr = b""
        while b"Evaluating" not in stderr:  # reading raises OSError once the process has exited
            stderr += os.read(controller, 4096)
        process.send_signal(signal.SIGINT)
        while b"Interrupted" not in stderr:
            stderr += os.read(controller, 4096)
        assert (process.wait(30), process.stdout.read()) == (130, b"")
    os.close(controller)
    assert b"Traceback" not in stderr
    assert sorted(os.listdir()) == ["case.npz", "g.npy"]
