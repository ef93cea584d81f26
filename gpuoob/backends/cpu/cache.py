"""Numba's disk cache, with one checksummed file per compiled kernel."""

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache

CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """Replaces Numba's index file, through which concurrent processes can exchange each other's entries.

    A truncated or corrupt file is a cache miss, and is overwritten. A failed write costs only a later compilation.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # raises RuntimeError if no directory is writable
        self._cache_file = _ChecksummedFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base class first imports Numba's whole library and SciPy's BLAS. Compiled kernels use neither.
        return self._load_overload(signature, target_context)


class _ChecksummedFiles:
    def __init__(self, directory: Path, prefix: str) -> None:
        self._directory = directory
        self._prefix = prefix

    def _get_path(self, key: tuple[Any, ...]) -> Path:
        signature, target = key[:2]  # the rest hashes bytecode, which the kernel's name already covers
        digest = hashlib.sha256(repr((numba.__version__, str(signature), target)).encode()).hexdigest()
        return self._directory / f"{self._prefix}.{digest[:20]}.nbc"

    def load(self, key: tuple[Any, ...]) -> Any:
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            payload = content[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == content[:CHECKSUM_BYTES]:
                return pickle.loads(payload)
        return None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        payload = serialize.dumps(data)
        path = self._get_path(key)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(temporary_path, path)
        except OSError:
            with suppress(OSError):
                temporary_path.unlink()
