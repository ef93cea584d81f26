"""rdata's parser, with a fast path for lists that have one numeric vector per node of a tree."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, overload

import numpy as np
from rdata.parser import RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from ..core.types import Array

XDR_HEADERS = (b"X\n", b"RDX2\nX\n", b"RDX3\nX\n")
VECTOR_FLAGS = RObjectType.REAL.value.to_bytes(4)
MAX_FIRST_LENGTH = 1000  # for longer vectors, rdata's time per vector does not matter
MIN_VECTORS = 16
MAX_PAIRLIST_LENGTH = 100_000  # rdata recurses once per term of a formula and per variable of a workspace


class RaggedVectors(Sequence[RObject]):
    """A list of double vectors without attributes."""

    def __init__(self, lengths: Array, values: Array) -> None:
        self.lengths = lengths
        self.values = values
        self._stops = np.cumsum(lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, index: int) -> RObject: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[RObject]: ...
    def __getitem__(self, index: int | slice) -> RObject | Sequence[RObject]:
        if isinstance(index, slice):
            return [self[item] for item in range(len(self))[index]]
        info = RObjectInfo(RObjectType.REAL, object=False, attributes=False, tag=False, gp=0, reference=0)
        return RObject(info, self.values[self._stops[index] - self.lengths[index] : self._stops[index]], None)


def _scan_vectors(data: memoryview, n_vectors: int) -> RaggedVectors | None:
    """Read vectors from the start of `data`, or return None if it holds anything else.

    A vector is a word with its type and length, and then a word per value. Only a subnormal value resembles the first.
    """
    words = np.frombuffer(data, ">u8", len(data) // 8)
    n_scanned = n_vectors
    while True:
        n_scanned *= 4
        headers = np.flatnonzero(words[:n_scanned] >> 32 == RObjectType.REAL.value)[:n_vectors]
        lengths = (words[headers] & 0xFFFFFFFF).astype(np.int64)
        stops = headers + lengths + 1
        if not np.array_equal(stops[:-1], headers[1:]) or stops[-1] > len(words):
            return None
        if len(headers) == n_vectors:
            return RaggedVectors(lengths, np.delete(words[: stops[-1]].view(">f8"), headers).astype(np.float64))
        if stops[-1] < n_scanned:
            return None


class _Parser(ParserXDR):
    """rdata takes about 20 microseconds per vector, and a forest can have millions."""

    def __init__(self, data: memoryview, altrep_constructors: Mapping[bytes, Any]) -> None:
        super().__init__(data, expand_altrep=True, altrep_constructor_dict=altrep_constructors)
        self._data = data

    def _parse_vector_value(self, *arguments: Any) -> Any:
        start = self.file.tell() + 4
        first_length = int.from_bytes(self._data[start + 4 : start + 8])
        if self._data[start : start + 4] == VECTOR_FLAGS and first_length <= MAX_FIRST_LENGTH:
            n_vectors = int.from_bytes(self._data[start - 4 : start])
            if n_vectors >= MIN_VECTORS and (vectors := _scan_vectors(self._data[start:], n_vectors)):
                self.file.seek(start + 8 * (n_vectors + len(vectors.values)))
                return vectors
        return super()._parse_vector_value(*arguments)


@contextmanager
def _allow_deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, MAX_PAIRLIST_LENGTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def parse_r_data(data: bytes, altrep_constructors: Mapping[bytes, Any]) -> RObject:
    """Parse the decompressed content of an .rds or .RData file."""
    with _allow_deep_recursion():
        for header in XDR_HEADERS:
            if data.startswith(header):
                parser = _Parser(memoryview(data)[len(header) :], altrep_constructors)
                root = parser.parse_all().object
                parser.check_complete()
                return root
        return parse_data(data, altrep_constructor_dict=altrep_constructors).object
