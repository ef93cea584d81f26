"""`gpuoob bench` checks results before it times them. No test asserts a speed."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpuoob
from gpuoob.backends import CPU
from gpuoob.benchmark import compilers, evaluate, formulas, timing
from gpuoob.benchmark.problems import TASKS, make_problem

FORMAT_1_KEYS = {
    *("format", "version", "backend", "hardware", "cases", "trees", "task", "classes", "order", "types", "bytes"),
    *("seconds", "gb_per_second", "bandwidth_gb_per_second", "bandwidth_share"),
    *("formula", "formula_seconds", "speedup"),
}


@pytest.fixture(autouse=True)
def minimal_timing(monkeypatch):
    monkeypatch.setattr(evaluate, "SECONDS_PER_CALL", 0)
    monkeypatch.setattr(evaluate, "find_compilers", dict)


@pytest.mark.parametrize(("task", "order"), list(zip(TASKS, ["cases", "trees"] * 2, strict=True)))
def test_benchmark_has_format_1_keys(backend, task, order):
    results = evaluate.benchmark_evaluate(50, 10, task, order=order, backend=backend.name)
    assert results.keys() >= FORMAT_1_KEYS
    assert (results["backend"], results["task"], results["order"]) == (backend.name, task, order)
    assert results["speedup"] == results["formula_seconds"] / results["seconds"]
    assert f"{task}, 50 cases x 10 trees" in evaluate.render_benchmark(results)


def test_benchmark_runs_on_one_element():
    assert evaluate.benchmark_evaluate(1, 1, "regression", backend="numpy")["bytes"] == 5


def test_benchmark_rejects_size_beyond_free_memory():
    with pytest.raises(gpuoob.InputError, match="cases=1000000000000"):
        evaluate.benchmark_evaluate(10**12, 500, "regression", backend="numpy")


def test_benchmark_raises_if_formula_disagrees(monkeypatch):
    monkeypatch.setitem(formulas.FORMULAS["regression"], "where", lambda xp, mask, values, _: values.sum(axis=1))
    with pytest.raises(gpuoob.BackendError, match="the where formula disagree"):
        evaluate.benchmark_evaluate(50, 10, "regression", backend="numpy")


def test_failing_or_incorrect_compiler_is_reported_and_not_timed(monkeypatch):
    def fail_to_compile(problem):
        raise RuntimeError("no C++ compiler\ndetails")

    fake_compilers = {
        "correct": lambda problem: formulas.make_formula_baselines(np, problem)["where"],
        "incorrect": lambda problem: lambda: (problem.y, 0.0),
        "failing": fail_to_compile,
    }
    monkeypatch.setattr(evaluate, "find_compilers", lambda: fake_compilers)
    results = evaluate.benchmark_evaluate(50, 10, "regression", backend="numpy")
    assert list(results["compiled_seconds"]) == ["correct"]
    assert list(results["compiler_errors"]) == ["incorrect", "failing"]
    assert evaluate.render_benchmark(results).endswith("not timed: RuntimeError: no C++ compiler")


@pytest.mark.parametrize("name", ["jax.jit", "torch.compile"])
@pytest.mark.parametrize(("task", "order"), [("votes", "cases"), ("probabilities", "trees")])
def test_compiled_formula_matches_numpy(name, task, order):
    pytest.importorskip(name.partition(".")[0])
    problem = make_problem(CPU, 50, 40, task, order=order)
    means, metric = compilers.find_compilers()[name](problem)()
    expected_means, expected_metric = next(iter(formulas.make_formula_baselines(np, problem).values()))()
    np.testing.assert_allclose(np.asarray(means), expected_means, rtol=1e-12)
    assert metric == pytest.approx(expected_metric)


def test_duration_has_no_exponent():
    durations = map(timing.format_duration, [1.23e-5, 0.9994, 0.9996, 12.345678, 1234])
    assert list(durations) == ["0.0123 ms", "999 ms", "1.00 s", "12.35 s", "1234.00 s"]


def test_setup_is_repeated_and_not_timed(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))

    def advance_clock(seconds):
        clock.seconds += seconds
        return 2

    call = timing.CallWithSetup(lambda: advance_clock(100), advance_clock)
    assert timing.measure_median_seconds(CPU, {"call": call}) == {"call": 2}
    assert clock.seconds == timing.N_ROUNDS * 102
