"""A source of blocks, and the reducers that fold them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from ..backends import Backend
from ..core.block import Block
from ..core.prediction_format import PredictionFormat
from ..utils.progress import ProgressBar
from ..utils.ranges import get_even_size

MIN_RETRY_MEMORY_BYTES = 1 << 12
CONFIRMATION_SHAPE = (4096, 64)  # the cases and trees of the sample that confirms a finding about the bags


class BlockReducer[Result](ABC):
    """An analysis of one range of cases, which receives that range's blocks in tree order.

    It allocates nothing before its first block, so that it is cheap to send to a worker.
    """

    is_mergeable = False  # blocks may go to separate copies, which `merge` joins

    @abstractmethod
    def update(self, block: Block) -> None: ...

    @abstractmethod
    def finalize(self) -> Result: ...

    def merge(self, other: Self) -> None:
        raise NotImplementedError


type ReducerFactory[Result] = Callable[[slice], BlockReducer[Result]]


class Resources(NamedTuple):
    backend: Backend
    memory_bytes: int  # of working memory
    progress: bool = False


class SourceView(Enum):
    """What the elements of a pass stand for. The views differ only for a model that averages raw scores."""

    SINGLE = auto()  # each tree's own prediction
    RUNNING = auto()  # their sum over the first trees, divided by its count, is the prediction of those trees
    SCORES = auto()  # what the model averages


class Source(ABC):
    prediction_format: PredictionFormat
    resources: Resources
    n_cases: int
    n_trees: int
    dtype: np.dtype[Any]  # of the predictions as the user passed them

    @abstractmethod
    def reduce[Result](
        self, make_reducer: ReducerFactory[Result], bytes_per_case: int = 0
    ) -> Iterator[tuple[slice, Result]]:
        """Run `make_reducer(rows)` over consecutive ranges of cases, and yield each range with its result.

        `bytes_per_case` is the memory that a reducer needs, which limits the size of the ranges.
        """

    def get_view(self, view: SourceView) -> "Source":
        return self

    def sample_elements(self, max_rows: int, max_trees: int) -> tuple[slice, Block] | None:
        """Return some rows, and a block of them that has in-bag predictions too, with any strides.

        Return None if the source has no in-bag counts to compare the predictions with.
        """
        return None

    def get_input_element(self, row: int, tree: int) -> tuple[Any, Any] | None:
        """Return an element's count and prediction as the user passed them, for error messages."""
        return None


class LocalSource(Source):
    """A source whose blocks this process builds."""

    @abstractmethod
    def get_max_rows(self, memory_bytes: int) -> int:
        """Return the longest range of cases that it reads efficiently within `memory_bytes`."""

    @abstractmethod
    def iter_blocks(self, rows: slice, memory_bytes: int) -> Iterator[Block]:
        """Yield the blocks of `rows` in tree order. A block is valid until the next is requested."""

    def reduce[Result](
        self, make_reducer: ReducerFactory[Result], bytes_per_case: int = 0
    ) -> Iterator[tuple[slice, Result]]:
        memory_bytes = self.resources.memory_bytes // 2  # half for the blocks, half for the reducer
        first_row = 0
        with ProgressBar(self.resources.progress, "Evaluating", self.n_cases * self.n_trees) as progress_bar:
            while first_row < self.n_cases:
                max_rows = self.get_max_rows(memory_bytes)
                if bytes_per_case:
                    max_rows = min(max_rows, memory_bytes // bytes_per_case)
                rows = slice(first_row, first_row + get_even_size(self.n_cases - first_row, max_rows))
                try:
                    reducer = make_reducer(rows)
                    for block in self.iter_blocks(rows, memory_bytes):
                        reducer.update(block)
                        progress_bar.advance(block.inbag.size)
                    result = reducer.finalize()
                except Exception as error:
                    if memory_bytes < MIN_RETRY_MEMORY_BYTES or not self.resources.backend.is_out_of_memory(error):
                        raise
                    memory_bytes //= 4
                else:
                    first_row = rows.stop
                    yield rows, result
