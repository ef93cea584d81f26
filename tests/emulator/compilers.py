"""Compiles generated CUDA twice: with NVRTC as a check, and with g++ to run it."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import io
import os
import platform
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import cupy
from cuda.pathfinder import find_nvidia_header_directory
from cupy.cuda.compiler import _NVRTCProgram
from cupy_backends.cuda.libs import nvrtc

DIRECTORY = Path(__file__).parent
CUPY_INCLUDE = Path(cupy.__file__).parent / "_core" / "include"
FLOAT16_INCLUDE = '#include "cupy/float16.cuh"'
MAX_SHARED_BYTES = 48 * 1024
GXX = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fno-exceptions", "-fno-rtti", f"-I{DIRECTORY}"]
# Device integers wrap. The runtime, loaded first, supplies the C library, so there is nothing to link.
KERNEL_FLAGS = ["-O1", "-fwrapv", "-fno-strict-aliasing", "-fno-stack-protector", "-fvisibility=hidden", "-nostdlib"]
SCALAR_TYPE = r"bool|float|double|(?:(?:un)?signed )?(?:char|short|int|long long)"


@dataclass(frozen=True)
class Build:
    name: str
    source: str = field(repr=False)
    options: tuple = field(repr=False)
    library: Path = field(repr=False)

    @property
    def report(self):
        """What ptxas prints. Code for the GPU is generated on first use, since few tests need it."""
        return self._generate_cubin().with_suffix(".txt").read_text()

    @property
    def cubin(self):
        return self._generate_cubin().read_bytes()

    @property
    def registers(self):
        return self._find_maximum(r"Used (\d+) registers")

    @property
    def spill_bytes(self):
        return self._find_maximum(r"(\d+) bytes spill")

    @property
    def stack_bytes(self):
        return self._find_maximum(r"(\d+) bytes stack frame")

    def ptx(self):
        """Compile again, with all of CuPy's headers, which takes about a second."""
        return _run_nvrtc(self.source, self.options, "ptx", has_full_headers=True)[0].decode()

    def _generate_cubin(self):
        path = self.library.with_suffix(".cubin")
        with _create_once(path) as temporary_path:
            if temporary_path:
                cubin, report = _run_nvrtc(self.source, self.options, "cubin", _has_full_headers())
                path.with_suffix(".txt").write_text(report)
                temporary_path.write_bytes(cubin)
        return path

    def _find_maximum(self, pattern):
        return max(int(number) for number in re.findall(pattern, self.report))


def build_kernel(name, source, options):
    library = _get_build_directory() / f"{name}-{_hash(source, options, _has_full_headers())}.so"
    build = Build(name, source, options, library)
    with _create_once(library) as temporary_path:
        if temporary_path:
            if nvrtc.getVersion() < (13, 0) or _may_exceed_shared_memory(source):
                build._generate_cubin()
            else:
                _run_nvrtc(source, (*options, "--fdevice-syntax-only"), "ptx", _has_full_headers())
            _run_gxx(name, [*KERNEL_FLAGS, "-xc++", "-", "-o", temporary_path], _translate_for_host(name, source))
    return build


def build_inlined_library(build):
    """Return a library that takes up to three times as long to compile, and a fifth of the time to run."""
    library = build.library.with_suffix(".inlined.so")
    with _create_once(library) as temporary_path:
        if temporary_path:
            source = _translate_for_host(build.name, build.source, "[[gnu::flatten]] static")
            _run_gxx(build.name, [*KERNEL_FLAGS, "-O2", "-xc++", "-", "-o", temporary_path], source)
    return library


@functools.cache
def load_runtime():
    library = _get_build_directory() / "runtime.so"
    with _create_once(library) as temporary_path:
        if temporary_path:
            _run_gxx(
                "the runtime", ["-O2", DIRECTORY / "runtime.cpp", "-Wl,--no-as-needed", "-lm", "-o", temporary_path]
            )
    runtime = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    runtime.emulator_run.restype = ctypes.c_char_p
    return runtime


def _may_exceed_shared_memory(source):
    """Only ptxas rejects that, and it takes five times as long as NVRTC's front end."""
    return 8 * sum(map(int, re.findall(r"__shared__ [\w ]+\[(\d+)\]", source))) > MAX_SHARED_BYTES


def _has_full_headers():
    return os.environ.get("GPUOOB_TEST_FULL_HEADERS") == "1"


def _run_nvrtc(source, options, method, has_full_headers):
    options += ("-arch=sm_90", "-ftz=true", "--device-as-default-execution-space", f"-I{CUPY_INCLUDE}")
    if has_full_headers:
        headers = ["complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h"]
        replacements = {}
        directories = [*(CUPY_INCLUDE / "cupy" / "_cccl").iterdir(), find_nvidia_header_directory("cudart")]
        options += tuple(f"-I{directory}" for directory in directories)
    else:
        # Complex numbers, float16 and libcu++'s tuple are most of NVRTC's time, even as a precompiled header.
        headers = ["carray.cuh", "math_constants.h"]
        replacements = {b"cupy/cuda_workaround.h": (DIRECTORY / "tuple.h").read_bytes(), b"cupy/float16.cuh": b""}
    text = "".join(f"#include <cupy/{header}>\n" for header in headers) + source
    program = _NVRTCProgram(text, "kernel.cu", tuple(replacements.values()), tuple(replacements), method=method)
    report = io.StringIO()
    if nvrtc.getVersion() >= (12, 9):
        options += ("--no-cache",)  # NVRTC's cache would skip ptxas, and so its report
    output, _ = program.compile((*options, "--ptxas-options=-v"), report)
    return output, report.getvalue()


def _translate_shared_array(match):
    scalar_type, name, size = match.groups()
    capacity = size or f"{MAX_SHARED_BYTES} / sizeof({scalar_type})"
    size = size or f"emulator_dynamic_shared_bytes / sizeof({scalar_type})"
    return (
        f"static emulator::SharedArray<{scalar_type}, {capacity}> {name}_array; "
        f"auto {name} = {name}_array.get_pointer({size})"
    )


def _translate_for_host(name, source, specifiers="static"):
    """Return C++ with the same line numbers as the CUDA source."""
    source = source.replace(FLOAT16_INCLUDE, "")
    # An augmented assignment must keep the types that flush subnormals and check for races.
    source = re.sub(rf"\b(?:{SCALAR_TYPE}) &_tmp_", "auto &&_tmp_", source)
    source = re.sub(rf"(?:extern \S* )?__shared__ ({SCALAR_TYPE}) (\w+)\[(\d*)\]", _translate_shared_array, source)
    source = re.sub(
        rf"\b({SCALAR_TYPE}) (_local\d+)\[(\d+)\]",
        r"emulator::LocalArray<\1, \3> \2_array; auto \2 = \2_array.get_pointer()",
        source,
    )
    source = re.sub(rf"\b({SCALAR_TYPE})\*(?= \w|[,>])", r"emulator::Pointer<\1>", source)
    source = re.sub(r'asm \("mov.u32 %0, %%laneid;".*', "ret = emulator::get_lane();", source)
    # C linkage could collide with a function of the C library.
    source = source.replace('extern "C" __global__', specifiers)
    return f"""#include "device.h"
namespace generated {{
#line 1
{source}
}}
extern "C" [[gnu::visibility("default")]] void emulator_entry(void** values) {{
    emulator::call(generated::{name}, values);
}}"""


def _run_gxx(description, arguments, source=None):
    process = subprocess.run([*GXX, *arguments], input=source, text=True, capture_output=True)
    if process.returncode:
        raise RuntimeError(f"g++ could not compile {description}:\n{process.stderr}")


@contextlib.contextmanager
def _create_once(path):
    """Yield a temporary path to write, or None if `path` exists. Other processes wait, so each file is built once."""
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        temporary_path = None if path.exists() else Path(f"{path}.tmp")
        yield temporary_path
        if temporary_path:
            temporary_path.replace(path)


@functools.cache
def _get_build_directory():
    root = os.environ.get("GPUOOB_TEST_CACHE") or Path(tempfile.gettempdir()) / f"gpuoob-emulator-{os.getuid()}"
    paths = [Path(__file__), DIRECTORY / "runtime.cpp", *sorted(DIRECTORY.glob("*.h"))]
    key = _hash([path.read_text() for path in paths], cupy.__version__, nvrtc.getVersion(), platform.machine())
    directory = Path(root).absolute() / key
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _hash(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
