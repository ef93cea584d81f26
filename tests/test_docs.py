"""Every example in the README, the docs and the docstrings runs, and the docs' tables are the saved results."""

import builtins
import doctest
import inspect
import re
import shlex
import shutil
import subprocess
from importlib import import_module
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

import gpuoob
from bench.tables import PAGES, ROOT_DIRECTORY, fill_tables
from gpuoob.cli import main

from .conftest import GPU_UNAVAILABLE_REASON, emulate_gpu

MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT_DIRECTORY).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT_DIRECTORY / "gpuoob").rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_text(relative_path):
    return (ROOT_DIRECTORY / relative_path).read_text(encoding="utf-8")


def run_python(code, namespace):
    if "from sksurv" in code and not find_spec("sksurv"):
        pytest.skip("the page's last example needs scikit-survival; the others ran")
    if "from lightgbm" in code:
        pytest.importorskip("lightgbm")
    if "import cupy" not in code or not GPU_UNAVAILABLE_REASON:
        return exec(code, namespace)
    with emulate_gpu() as emulated_gpu:

        def import_emulated(name, *args):
            return emulated_gpu.xp if name == "cupy" else builtins.__import__(name, *args)

        return exec(code, namespace | {"__builtins__": vars(builtins) | {"__import__": import_emulated}})


def run_r(code):
    library_call = code.split()[0]
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", library_call], capture_output=True).returncode:
        pytest.skip(f"needs R and {library_call}")
    subprocess.run(["Rscript", "-"], input=code, text=True, check=True, capture_output=True)


@parametrize_pages
def test_page_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT_DIRECTORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert language in ("python", "sh", "r", "text", "json")
        if language == "python":
            run_python(code, namespace)
        elif language == "r":
            run_r(code)
        elif language == "sh":  # .ci/run covers the README's installation and test commands
            for line in re.findall(r"(?:^|&& )gpuoob (.*)", code, re.MULTILINE):
                invocation = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
                assert invocation.exit_code == 0, invocation.output


@parametrize_pages
def test_page_tables_are_current_and_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    assert fill_tables(text) == text, "run python -m bench.tables"
    for link in re.findall(r"\]\(([\w./]+)[#)]", text):
        assert (page.parent / link).exists(), link


def test_readme_shows_actual_output(monkeypatch):
    pytest.importorskip("sklearn", "1.10")  # another version may fit other trees
    monkeypatch.chdir(ROOT_DIRECTORY)
    pattern = r"&& gpuoob ([^\n]*)\n```\n\n```text\n(.*?)```"
    arguments, expected_output = re.search(pattern, read_text("README.md"), re.DOTALL).groups()
    assert CliRunner().invoke(main, shlex.split(arguments)).stdout == expected_output


def test_readme_lists_pages_in_navigation_order():
    readme_table = read_text("README.md").split("## Documentation")[1]
    navigation = re.findall(r"- (\w+\.md)$", read_text("mkdocs.yml"), re.MULTILINE)
    assert re.findall(r"\(docs/(\w+\.md)\)", readme_table) == navigation
    assert sorted(navigation) == sorted(page.name for page in PAGES if page.name != "README.md")


def test_api_reference_lists_public_names_and_result_classes():
    listed_names = set(re.findall(r"^::: .*\.(\w+)$", read_text("docs/api.md"), re.MULTILINE))
    assert {*gpuoob.__all__, "OOBSearch"} <= listed_names
    overview = read_text("docs/evaluate.md")
    for name, member in inspect.getmembers(gpuoob.Evaluation):
        if name.startswith("_"):
            continue
        assert re.search(rf"`{name}[`(]", overview), name
        assert inspect.getdoc(member), name
        return_type = getattr(getattr(member, "fget", member), "__annotations__", {}).get("return")
        if inspect.isclass(return_type) and return_type.__module__.startswith("gpuoob."):
            assert return_type.__name__ in listed_names, name


@pytest.mark.parametrize(
    "module_name",
    sorted({"gpuoob.api.arrays", "gpuoob.api.models", "gpuoob.accumulator", "gpuoob.theory", *MODULES_WITH_EXAMPLES}),
)
def test_docstring_examples_run(module_name):
    results = doctest.testmod(import_module(module_name))
    assert results.attempted > results.failed == 0
