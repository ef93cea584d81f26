"""Output files: written atomically, and never over an input."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError
from .access import PathLike


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Raise InputError for an output that is not writable, or is the same file as an input or another output."""
    owners = {_get_identity(path): f"the input {path}" for path in inputs if os.path.isfile(path)}
    for path in filter(None, outputs):
        directory = Path(os.path.realpath(path)).parent
        if (identity := _get_identity(path)) in owners:
            raise InputError(f"The output {path} is the same file as {owners[identity]}. Choose another name.")
        if os.path.isdir(path):
            raise InputError(f"The output {path} must be a file, got a directory.")
        if is_stream(path):
            continue
        if not directory.is_dir() or not os.access(directory, os.W_OK):
            raise InputError(f"{path} cannot be written: the directory {directory} does not exist or is read-only.")
        owners[identity] = f"the output {path}"


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is "-", an open file descriptor, a pipe or a device, none of which can be replaced."""
    return _find_descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file whose content reaches `path` only if the block ends without an exception."""
    destination = Path(os.path.realpath(path))  # write through a symbolic link, rather than replace it
    temporary_path = destination.parent / f".gpuoob-{os.urandom(8).hex()}.tmp"
    try:
        if is_stream(path):
            yield (buffer := BytesIO())
            sys.stdout.flush()
            # Reopening a descriptor by name would lose its offset and its append mode.
            descriptor = _find_descriptor(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                stream.write(buffer.getbuffer())
            return
        with open(temporary_path, "xb") as file:  # tempfile would make it private to the user
            with suppress(FileNotFoundError):  # before the content, so that a private file is never readable
                temporary_path.chmod(destination.stat().st_mode)
            yield file
        temporary_path.replace(destination)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _find_descriptor(path: PathLike) -> int | None:
    if path == "-":
        return 1
    if Path(path).parent in (Path("/dev/fd"), Path("/proc/self/fd")) and Path(path).name.isdigit():
        return int(Path(path).name)
    return next((descriptor for descriptor in (1, 2) if _get_identity(descriptor) == _get_identity(path)), None)


def _get_identity(file: PathLike | int) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return file if isinstance(file, int) else os.path.normcase(os.path.realpath(file))
    return status.st_dev, status.st_ino
