"""NumPy's .npy and .npz files. Nothing here unpickles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO
from zipfile import ZipFile, ZipInfo

from numpy.lib import format as npy_format

from ..errors import InputError
from .access import PathLike, check_size, translate_errors
from .parsed import ParsedArray


def read_npy(path: PathLike) -> ParsedArray:
    """Memory-map a .npy file."""
    with translate_errors(path, "a .npy file"), open(path, "rb") as file:
        _check_header(str(path), file)
        return ParsedArray(str(path), npy_format.open_memmap(path, mode="r"))


@contextmanager
def open_npz(path: PathLike) -> Iterator[dict[str, Callable[[], ParsedArray]]]:
    """Yield, for each array name, a function that reads the array."""
    n_bytes = 0

    def read_member(member: ZipInfo) -> ParsedArray:
        nonlocal n_bytes
        n_bytes += member.file_size
        check_size(path, n_bytes)
        source = f"{member.filename.removesuffix('.npy')!r} in {path}"
        with archive.open(member) as file:
            _check_header(source, file)
            file.seek(0)
            return ParsedArray(source, npy_format.read_array(file, allow_pickle=False))

    with translate_errors(path, "a .npz file"), ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        yield {member.filename.removesuffix(".npy"): partial(read_member, member) for member in members}


def _check_header(source: str, file: IO[bytes]) -> None:
    is_version_1 = npy_format.read_magic(file) == (1, 0)
    shape, _, dtype = (npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{source} contains pickled Python objects, which are never loaded. "
            "Save labels with .astype(str) and numbers with .astype(float)."
        )
    field_kinds = [dtype[name].kind for name in dtype.names or ()]
    is_survival_y = len(shape) == 1 and len(field_kinds) == 2 and "b" in field_kinds
    if not is_survival_y and (dtype.kind not in "biufUS" or not shape):
        raise InputError(f"{source} must be an array of numbers or labels, got dtype {dtype} and shape {shape}.")
