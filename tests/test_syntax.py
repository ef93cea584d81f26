"""GPU measurements are taken from a checkout on Python 3.12."""

import ast
from pathlib import Path

import pytest

ROOT_DIRECTORY = Path(__file__).parent.parent


def check_syntax(source, filename):
    for node in ast.walk(ast.parse(source, filename, feature_version=(3, 12))):
        # `feature_version` lets lazy imports and unpacking in comprehensions through.
        is_unpacking = isinstance(getattr(node, "elt", None), ast.Starred)
        if is_unpacking or getattr(node, "is_lazy", False) or (isinstance(node, ast.DictComp) and node.value is None):
            raise SyntaxError(f"{filename}:{node.lineno} needs Python 3.15")


@pytest.mark.parametrize("directory", ["gpuoob", "tests", "bench"])
def test_sources_parse_as_python_3_12(directory):
    paths = sorted((ROOT_DIRECTORY / directory).rglob("*.py"))
    assert paths
    for path in paths:
        check_syntax(path.read_bytes(), path)


@pytest.mark.parametrize(
    "source",
    ["lazy import os", "[*a for a in b]", "{**a for a in b}", "try: pass\nexcept A, B: pass", "type A[T=int] = T"],
)
def test_syntax_check_rejects_later_syntax(source):
    with pytest.raises(SyntaxError):
        check_syntax(source, "example.py")
