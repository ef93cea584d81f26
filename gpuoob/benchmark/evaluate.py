"""The benchmark of `evaluate`: check its result, then time it beside the baselines and the memory bandwidth."""

import warnings
from dataclasses import dataclass
from typing import Any

from ..backends import CPU, Backend, select_backend
from ..backends.bandwidth import make_bandwidth_probe
from ..core.types import Array
from ..errors import BackendError, FindingWarning, InputError
from ..utils.version import __version__
from .compilers import find_compilers
from .formulas import Baseline, make_formula_baselines
from .problems import Problem, evaluate_problem, make_problem
from .timing import format_duration, measure_median_seconds

FORMULA_BYTES_PER_VALUE = 20  # the inputs and the temporaries of the formula that needs most memory
SECONDS_PER_CALL = 0.5
# A float32 matmul rounds, and may so change the label of a near tie.
PREDICTION_RTOL = 1e-5
METRIC_ATOL = 1e-4


@dataclass(frozen=True)
class Timings:
    seconds: float  # `evaluate`, its predictions and its primary metric: what the baselines compute
    metric_seconds: float  # `evaluate` and its primary metric
    bandwidth: float  # bytes per second
    formula_seconds: dict[str, float]
    compiled_seconds: dict[str, float]
    compiler_errors: dict[str, str]  # compilers that are installed, but fail or disagree


def time_evaluate(backend: Backend, problem: Problem, with_compilers: bool = True) -> Timings:
    """Time `evaluate` and the baselines, once their results agree. Call it in `backend.device_context()`."""
    xp = backend.xp

    def run_evaluate() -> tuple[Array, float]:
        result = evaluate_problem(problem)
        return result.predictions, result.metrics[problem.metric_name]

    predictions, metric = run_evaluate()

    def check_baseline(name: str, baseline: Baseline) -> None:
        expected_predictions, expected_metric = baseline()
        is_close = xp.allclose(predictions, xp.asarray(expected_predictions), PREDICTION_RTOL, 0, equal_nan=True)
        if not is_close or not abs(metric - expected_metric) <= METRIC_ATOL:
            raise BackendError(
                f"gpuoob and the {name} formula disagree on this machine: {problem.metric_name} is {metric:g} and "
                f"{expected_metric:g}, and the predictions {'agree' if is_close else 'differ'}. Please report it."
            )

    formulas = make_formula_baselines(xp, problem)
    for name, formula in formulas.items():
        check_baseline(name, formula)
    compiled_formulas = {}
    compiler_errors = {}
    for name, compiler in (find_compilers() if with_compilers else {}).items():
        try:
            compiled_formula = compiler(problem)
            check_baseline(name, compiled_formula)
            compiled_formulas[name] = compiled_formula
        except Exception as error:  # such as a build without CUDA, or no C++ compiler; the error is reported
            compiler_errors[name] = f"{type(error).__name__}: {error}".splitlines()[0]

    probe = make_bandwidth_probe(backend, [problem.inbag, problem.predictions])
    calls = {
        "gpuoob": run_evaluate,
        "metric": lambda: evaluate_problem(problem).metrics[problem.metric_name],
        "probe": probe.run,
    }
    seconds = measure_median_seconds(backend, {**calls, **formulas, **compiled_formulas}, SECONDS_PER_CALL)
    return Timings(
        seconds=seconds["gpuoob"],
        metric_seconds=seconds["metric"],
        bandwidth=probe.n_bytes / seconds["probe"],
        formula_seconds={name: seconds[name] for name in formulas},
        compiled_seconds={name: seconds[name] for name in compiled_formulas},
        compiler_errors=compiler_errors,
    )


def get_bandwidth_fraction(n_bytes: int, seconds: float, bandwidth: float) -> float:
    return n_bytes / seconds / bandwidth if bandwidth else 0.0  # the probe reads nothing of arrays under 8 bytes


def benchmark_evaluate(
    cases: int, trees: int, task: str, classes: int = 3, order: str = "cases", backend: str = "auto"
) -> dict[str, Any]:
    """Return the JSON of `gpuoob bench`, whose flags the parameters are named after."""
    selected_backend = select_backend(backend, CPU, prefer_gpu=True)
    required_bytes = cases * trees * (classes if task == "probabilities" else 1) * FORMULA_BYTES_PER_VALUE
    free_bytes = selected_backend.get_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"The baseline formulas need about {required_bytes / 1e9:,.1f} GB for cases={cases} and trees={trees}, "
            f"but {free_bytes / 1e9:,.1f} GB is free. Use fewer cases."
        )
    with selected_backend.device_context(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FindingWarning)
        problem = make_problem(selected_backend, cases, trees, task, classes, order)
        timings = time_evaluate(selected_backend, problem)
    formula, formula_seconds = min(timings.formula_seconds.items(), key=lambda item: item[1])
    return {
        "format": 1,
        "version": __version__,
        "backend": selected_backend.name,
        "hardware": selected_backend.describe(),
        "cases": cases,
        "trees": trees,
        "task": task,
        "classes": None if task == "regression" else problem.n_classes,
        "order": order,
        "types": f"{problem.predictions.dtype}, {problem.inbag.dtype}",
        "bytes": problem.n_bytes,
        "seconds": timings.seconds,
        "gb_per_second": problem.n_bytes / timings.seconds / 1e9,
        "bandwidth_gb_per_second": timings.bandwidth / 1e9,
        "bandwidth_share": get_bandwidth_fraction(problem.n_bytes, timings.seconds, timings.bandwidth),
        "formula": formula,
        "formula_seconds": formula_seconds,
        "speedup": formula_seconds / timings.seconds,
        "compiled_seconds": timings.compiled_seconds,
        "compiler_errors": timings.compiler_errors,
    }


def render_benchmark(results: dict[str, Any]) -> str:
    """Return the result of `benchmark_evaluate` as text."""

    def describe_baseline(seconds: float) -> str:
        return f"{format_duration(seconds)}; gpuoob is {seconds / results['seconds']:.1f}x as fast"

    rows = {
        "result": "equal to the array formula's",
        "evaluate": f"{format_duration(results['seconds'])}, {results['gb_per_second']:.3g} GB/s (median, warm)",
        "bandwidth": f"{results['bandwidth_share']:.0%} of the measured {results['bandwidth_gb_per_second']:.3g} GB/s",
        "formula": f"{describe_baseline(results['formula_seconds'])} ({results['formula']}, the fastest formula)",
        **{name: describe_baseline(seconds) for name, seconds in results["compiled_seconds"].items()},
        **{name: f"not timed: {error}" for name, error in results["compiler_errors"].items()},
    }
    heading = (
        "gpuoob {version}, {backend} backend: {hardware}\n"
        "{task}, {cases:,} cases x {trees:,} trees ({types}; {order} are the slow axis)"
    ).format_map(results)
    return "\n".join([heading, *(f"{label:15}{text}" for label, text in rows.items())])
