"""Dask arrays. Each chunk is reduced where it resides, as an array source, and only the reducers' state travels."""

import copy
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import accumulate, batched, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.diagnostics import ProgressBar

from ..backends import Backend
from ..core.block import Block
from ..core.prediction_format import PredictionFormat
from ..core.types import Array, ArrayLike
from ..utils.progress import DISPLAY_DELAY_SECONDS
from ..validation.matrices import add_missing_axes
from . import tiles
from .arrays import ArraySource, Matrices
from .base import CONFIRMATION_SHAPE, BlockReducer, ReducerFactory, Resources, Source

MERGE_FAN_IN = 8
CHUNK_BYTES = 128 << 20
MAX_PREFETCHED_BYTES = 8 << 20
MAX_PREFETCHED_ROWS, PREFETCHED_TREES = CONFIRMATION_SHAPE

type Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a function and its arguments, which may be delayed


def _delay_call(call: Call) -> Any:
    function, arguments = call
    return dask.delayed(function)(*arguments)


def _as_dask_array(array: ArrayLike, chunks: tuple[Any, ...]) -> ArrayLike:
    if array is None:
        return None
    # name=False avoids hashing every byte of an array in memory.
    return array.rechunk(chunks) if isinstance(array, da.Array) else da.from_array(array, chunks, name=False)


class DaskSource(Source):
    """Its predictions may have two axes, since adding the third would take a task per chunk."""

    def __init__(self, matrices: Matrices, prediction_format: PredictionFormat, resources: Resources) -> None:
        inbag: ArrayLike = matrices.inbag
        predictions: ArrayLike = matrices.predictions
        self.prediction_format = prediction_format
        self.resources = resources
        self.n_cases, self.n_trees = predictions.shape[:2]
        self.dtype = predictions.dtype
        chunks = (predictions if isinstance(predictions, da.Array) else inbag).chunks[:2]
        chunks = tuple(tuple(size for size in axis if size) for axis in chunks)
        self._predictions = _as_dask_array(predictions, (*chunks, -1)[: predictions.ndim])
        self._inbag = _as_dask_array(inbag, chunks)
        self._can_sample = inbag is not None and matrices.groups is None
        row_bytes = PREFETCHED_TREES * self.dtype.itemsize * math.prod(predictions.shape[2:])
        self._n_prefetched_rows = min(max(MAX_PREFETCHED_BYTES // row_bytes, 1), MAX_PREFETCHED_ROWS)
        self._prefetched: list[Array] | None = None
        if matrices.groups is not None:
            meta = (self._predictions._meta.reshape(0, 0) if inbag is None else self._inbag._meta).astype(np.uint8)
            if inbag is None:
                all_columns: ArrayLike = add_missing_axes(self._predictions)
                self._inbag = all_columns.map_blocks(tiles.find_missing_elements, drop_axis=2, meta=meta)
            mask_groups = partial(tiles.mask_groups, groups=matrices.groups, n_groups=matrices.n_groups)
            all_rows = self._inbag.rechunk({0: -1, 1: "auto"})  # a group's rows may be anywhere
            self._inbag = all_rows.map_blocks(mask_groups, meta=meta).rechunk(chunks)

    def sample_elements(self, max_rows: int, max_trees: int) -> tuple[slice, Block] | None:
        """The sample is of the leading rows and trees, since any other would load every chunk again."""
        if not self._can_sample:
            return None
        if self._prefetched is not None and max_rows <= self._n_prefetched_rows and max_trees <= PREFETCHED_TREES:
            arrays = [array[:max_rows, :max_trees] for array in self._prefetched]
        else:
            arrays = self._select_elements(slice(max_rows), slice(max_trees)).compute()
        return self._make_array_source(arrays).sample_elements(max_rows, max_trees)

    def _select_elements(self, rows: slice, trees: slice) -> Any:
        """Return the delayed list of their counts and predictions."""
        return dask.delayed([None if self._inbag is None else self._inbag[rows, trees], self._predictions[rows, trees]])

    def _make_array_source(self, arrays: list[Array]) -> ArraySource:
        inbag, predictions = arrays
        return ArraySource(Matrices(inbag, add_missing_axes(predictions)), self.prediction_format, self.resources)

    def get_input_element(self, row: int, tree: int) -> tuple[Any, Any]:
        arrays = self._select_elements(slice(row, row + 1), slice(tree, tree + 1)).compute()
        return self._make_array_source(arrays).get_input_element(0, 0)

    def reduce[Result](
        self, make_reducer: ReducerFactory[Result], bytes_per_case: int = 0
    ) -> Iterator[tuple[slice, Result]]:
        predictions = self._predictions
        inbag = self._inbag
        max_rows = max(1, self.resources.memory_bytes // bytes_per_case) if bytes_per_case else self.n_cases
        if max(predictions.chunks[0]) > max_rows:
            predictions = predictions.rechunk({0: max_rows})
            inbag = None if inbag is None else inbag.rechunk({0: max_rows})
        prediction_chunks = predictions.to_delayed().reshape(predictions.numblocks[:2])
        inbag_chunks = np.full(prediction_chunks.shape, None) if inbag is None else inbag.to_delayed()
        row_bounds, tree_bounds = ([0, *accumulate(sizes)] for sizes in predictions.chunks[:2])
        row_ranges = [slice(*bounds) for bounds in pairwise(row_bounds)]
        tasks = [
            self._build_graph(make_reducer(rows), list(zip(inbag_row, prediction_row, tree_bounds, strict=False)))
            for rows, inbag_row, prediction_row in zip(row_ranges, inbag_chunks, prediction_chunks, strict=True)
        ]
        # The first pass also fetches the sample for the check of the bags, which saves a round trip to the scheduler.
        sample = None
        if self._can_sample and self._prefetched is None:
            sample = self._select_elements(slice(self._n_prefetched_rows), slice(PREFETCHED_TREES))
        with ProgressBar(DISPLAY_DELAY_SECONDS, out=sys.stderr) if self.resources.progress else nullcontext():
            sample, *results = dask.compute(sample, *tasks)
        self._prefetched = sample or self._prefetched
        return zip(row_ranges, results, strict=True)

    def _build_graph(self, reducer: BlockReducer[Any], chunks: list[tuple[Any, Any, int]]) -> Any:
        """Return the delayed result of one range of cases, in few tasks: each costs the scheduler a millisecond."""
        update = partial(_update_reducer, self.prediction_format, self.resources._replace(progress=False))
        start = partial(update, reducer)
        if reducer.is_mergeable:
            calls: list[Call] = [(start, chunk) for chunk in chunks]
            while len(calls) > 1:
                calls = [(_merge_reducers, states) for states in batched(map(_delay_call, calls), MERGE_FAN_IN)]
            call = calls[0]
        else:
            call = (start, chunks[0])
            for chunk in chunks[1:]:
                call = (update, (_delay_call(call), *chunk))
        function, arguments = call
        return _delay_call((partial(_finalize_reducer, self.resources.backend, function), arguments))


# Tasks copy the reducer that they receive: after a worker dies, a task may run twice on the same input.


def _update_reducer(
    prediction_format: PredictionFormat,
    resources: Resources,
    reducer: BlockReducer[Any],
    inbag: Array | None,
    predictions: Array,
    first_tree: int,
) -> BlockReducer[Any]:
    reducer = copy.deepcopy(reducer)
    with resources.backend.device_context():
        source = ArraySource(Matrices(inbag, add_missing_axes(predictions)), prediction_format, resources, first_tree)
        for block in source.iter_blocks(slice(0, source.n_cases), resources.memory_bytes):
            reducer.update(block)
    return reducer


def _merge_reducers(first: BlockReducer[Any], *others: BlockReducer[Any]) -> BlockReducer[Any]:
    first = copy.deepcopy(first)
    for other in others:
        first.merge(other)
    return first


def _finalize_reducer[Result](
    backend: Backend, make_reducer: Callable[..., BlockReducer[Result]], *arguments: Any
) -> Result:
    reducer = make_reducer(*arguments)
    with backend.device_context():
        return reducer.finalize()


def distribute_matrices(inbag: Array | None, predictions: Array) -> list[ArrayLike]:
    """Return host matrices as Dask arrays chunked by case. Workers map a .npy file themselves, at the same path."""
    n_rows = max(1, CHUNK_BYTES // max(predictions[:1].nbytes, 1))
    return [None if array is None else _chunk_by_rows(array, n_rows) for array in (inbag, predictions)]


def _chunk_by_rows(array: Array, n_rows: int) -> ArrayLike:
    chunks = (n_rows, *array.shape[1:])
    path = array.filename if isinstance(array, np.memmap) else None
    if not path or np.load(path, mmap_mode="r").shape != array.shape:
        return _as_dask_array(array, chunks)
    chunks = da.core.normalize_chunks(chunks, array.shape)
    return da.map_blocks(partial(_map_rows, path), chunks=chunks, meta=np.asarray(array[:0]))


def _map_rows(path: str, block_info: Any = None) -> Array:
    return np.asarray(np.load(path, mmap_mode="r")[slice(*block_info[None]["array-location"][0])])
