"""The baseline formula under `jax.jit` and `torch.compile`. DLPack shares the arrays, on whichever device."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from ..core.types import Array
from .formulas import COMPILABLE_FORMULAS, FORMULAS, Baseline, apply_formula
from .problems import Problem


def _bind_formula(xp: ModuleType, problem: Problem) -> tuple[Callable[..., tuple[Array, Array]], list[Array]]:
    """Return the formula and its arguments. They are C-contiguous, so that no library copies them to its layout."""
    is_tree_major = not problem.inbag.flags.c_contiguous
    task = problem.task
    n_classes = problem.n_classes
    sum_oob = FORMULAS[task][COMPILABLE_FORMULAS[task]]

    def transpose_if_tree_major(array: Array) -> Array:
        return array.swapaxes(0, 1) if is_tree_major else array

    def run_formula(inbag: Array, values: Array, y: Array) -> tuple[Array, Array]:
        return apply_formula(
            xp, sum_oob, task, n_classes, transpose_if_tree_major(inbag), transpose_if_tree_major(values), y
        )

    arrays = [transpose_if_tree_major(problem.inbag), transpose_if_tree_major(problem.predictions), problem.y]
    return run_formula, [xp.from_dlpack(array) for array in arrays]


def compile_with_jax(problem: Problem) -> Baseline:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # else JAX reserves most of the device
    jax = import_module("jax")
    with jax.enable_x64(True):
        formula, arguments = _bind_formula(jax.numpy, problem)
    compiled_formula = jax.jit(formula)

    def run_compiled() -> tuple[Array, float]:
        with jax.enable_x64(True):
            means, metric = compiled_formula(*arguments)
            return means.block_until_ready(), float(metric)

    return run_compiled


def compile_with_torch(problem: Problem) -> Baseline:
    torch = import_module("torch")
    torch.compiler.reset()  # every problem shares one code object, which PyTorch recompiles only a few times
    formula, arguments = _bind_formula(torch, problem)
    compiled_formula = torch.compile(formula, fullgraph=True, dynamic=False)

    def run_compiled() -> tuple[Array, float]:
        means, metric = compiled_formula(*arguments)
        return means, float(metric)

    return run_compiled


def find_compilers() -> dict[str, Callable[[Problem], Baseline]]:
    """Return the compilers that are installed, by name."""
    compilers = {"jax.jit": compile_with_jax, "torch.compile": compile_with_torch}
    return {name: compiler for name, compiler in compilers.items() if find_spec(name.partition(".")[0])}
