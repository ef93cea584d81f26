"""File formats, decompression, the size limit, and errors for unreadable files."""

import bz2
import gzip
import lzma
import os
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, Any

from ..errors import BackendError, InputError
from ..utils.formatting import format_values

type PathLike = str | os.PathLike[str]
type Opener = Callable[[], IO[bytes]]

MAX_BYTES = 4 << 30
_FORMATS = {
    **dict.fromkeys([".rds", ".rdata", ".rda"], "R"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    ".npy": "npy",
    ".npz": "npz",
}


def get_format(path: PathLike) -> str:
    """Return the name of the format that the extension of `path` stands for."""
    return _FORMATS.get(Path(path).suffix.lower(), "CSV")


def check_size(path: PathLike, n_bytes: int) -> None:
    """Raise InputError if `n_bytes` exceeds the limit for one file."""
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{path} expands to more than {MAX_BYTES / 2**30:g} GiB, the limit for one file. "
            "Save each matrix as a .npy file, which is memory-mapped and has no limit."
        )


@contextmanager
def translate_errors(path: PathLike, description: str) -> Iterator[None]:
    """Convert the exception that a library raises for an unreadable file into a one-line InputError."""
    if os.path.isfile(path) and not os.path.getsize(path):
        raise InputError(f"{path} is empty.")
    try:
        yield
    except (InputError, BackendError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror or 'it is not a readable file'}.") from error
    except Exception as error:
        detail = ascii(str(error).strip().partition("\n")[0][:160] or type(error).__name__)[1:-1]
        raise InputError(
            f"{path} cannot be read as {description}: it is truncated, corrupt or in another format ({detail})."
        ) from error


def make_opener(path: PathLike) -> tuple[Opener, int]:
    """Return a function that opens the decompressed content of `path` ("-" is stdin), and the content's size."""
    content = None
    if path == "-" or not os.path.isfile(path):  # a pipe can be read only once
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
            content = b"".join(_read_blocks(path, pipe))

    def open_stream() -> IO[bytes]:
        file: Any = path if content is None else BytesIO(content)
        if magic.startswith(b"PK\x03\x04"):
            return _open_zip_member(path, file)
        for prefix, module in ((b"\x1f\x8b", gzip), (b"BZh9", bz2), (b"\xfd7zXZ", lzma)):
            if magic.startswith(prefix):
                return module.open(file)
        return open(path, "rb") if content is None else file

    magic = b""
    with open_stream() as stream:
        magic = stream.read(8)
    with open_stream() as stream:
        # No header records the expanded size reliably, so a compressed stream is measured before it is parsed.
        is_uncompressed = isinstance(stream, BytesIO | BufferedReader)
        n_bytes = stream.seek(0, os.SEEK_END) if is_uncompressed else sum(map(len, _read_blocks(path, stream)))
    check_size(path, n_bytes)
    return open_stream, n_bytes


def check_archive_size(path: PathLike) -> None:
    """Raise InputError if `path` is a ZIP archive whose members exceed the size limit."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))


def _read_blocks(path: PathLike, stream: IO[bytes]) -> Iterator[bytes]:
    n_bytes = 0
    while block := stream.read(1 << 22):
        n_bytes += len(block)
        check_size(path, n_bytes)
        yield block


def _open_zip_member(path: PathLike, file: PathLike | IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise InputError(f"{path} must contain one file, got {len(names)}: {format_values(names)}.")
        return archive.open(names[0])
