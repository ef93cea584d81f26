"""Discovery of the speed benchmarks.

A section is a public generator function in any module of bench/ whose only parameter is `backend`. It yields rows
from `harness`. `benchmark_shapes` is the section `shapes`.
"""

import ast
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple


class Section(NamedTuple):
    module_name: str
    function_name: str

    def load_function(self) -> Callable[..., Iterator[dict[str, Any]]]:
        return getattr(import_module(f"bench.{self.module_name}"), self.function_name)


def _is_section(function: ast.FunctionDef) -> bool:
    return (
        not function.name.startswith("_")
        and [argument.arg for argument in function.args.args] == ["backend"]
        and any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
    )


def find_sections(directory: Path = Path(__file__).parent) -> dict[str, Section]:
    """Return the sections by name. Modules are parsed, not imported, since their peers may not be installed."""
    sections: dict[str, Section] = {}
    for path in sorted(directory.glob("*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef) and _is_section(node):
                name = node.name.removeprefix("benchmark_")
                if name in sections:
                    raise ValueError(f"{sections[name].module_name}.py and {path.name} both define section {name!r}")
                sections[name] = Section(path.stem, node.name)
    return sections
