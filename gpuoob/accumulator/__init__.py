"""`Accumulator`: an evaluation built up from blocks of trees or of cases."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from ..analysis.bags import detect_inverted_flags, detect_mismatched_bags
from ..backends import CPU, get_array_backend, select_backend
from ..core.prediction_format import PredictionFormat
from ..core.types import Array, ArrayLike
from ..engine.context import build_context
from ..engine.reducers import Accumulation
from ..errors import InputError
from ..evaluation import Evaluation, build_evaluation
from ..sources.base import Resources
from ..sources.factory import make_array_source, try_prediction_formats
from ..tasks.inference import infer_task
from ..validation.alignment import check_index_alignment
from ..validation.matrices import ArrayInputs, check_masked_elements, check_not_row_indices
from ..validation.options import CodeBase, check_choices, make_options
from ..validation.rows import check_rows
from ..validation.target import TargetInput, find_target_difference
from .state import State, accumulate_block, accumulate_with_squares
from .storage import PICKLE_FORMAT, deserialize_state, get_available_backend_name, migrate_format, serialize_state


class Accumulator:
    """OOB sums that arrive in blocks, in any order.

    It keeps only sums, so its result has no curve, and intervals only for metrics of squared losses. It pickles, and
    threads may share it.

    Parameters
    ----------
    y : array-like of shape (n_cases,) or (n_cases, K)
        The true values or labels of all the cases.
    task, classes, code_base, voting, threshold, equality, sample_weight, groups, choices, backend, memory_limit
        As in `evaluate`.

    Examples
    --------
    >>> accumulator = Accumulator([8, 11, 14], task="regression")
    >>> accumulator.update([[0], [1], [0]], [[9], [0], [15]])
    >>> accumulator.update([[0], [0]], [[9], [17]], rows=[1, 2])
    >>> accumulator.result().metrics["mse"]
    3.0
    """

    def __init__(
        self,
        y: ArrayLike,
        *,
        task: str | None = None,
        classes: ArrayLike = None,
        code_base: CodeBase = None,
        voting: str = "soft",
        threshold: float = 0.5,
        equality: str | None = None,
        sample_weight: ArrayLike = None,
        groups: ArrayLike = None,
        choices: Iterable[str] = (),
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self._options = make_options(
            task=task,
            classes=classes,
            code_base=code_base,
            voting=voting,
            threshold=threshold,
            equality=equality or "positive",
            choices=choices,
            backend=backend,
            memory_limit=memory_limit,
        )
        check_index_alignment(y=y, sample_weight=sample_weight, groups=groups)
        self._pandas_y = y.copy(deep=False) if hasattr(y, "iloc") else None  # for its index; not pickled
        y = TargetInput(y)
        target_backend = select_backend(backend, get_array_backend(y.array))
        with target_backend.device_context():
            self._task = infer_task(y, self._options)
            self._target = self._task.make_target(y, self._options, sample_weight, groups, target_backend)
            self._task.check_target(self._target)
        self._state: State | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """Return host data that depends neither on a device nor on gpuoob's classes. The keys are the stored format."""
        target = self._target.transfer(CPU.asarray)
        options = self._options
        keywords = {
            "task": self._task.name,
            "classes": target.declared_classes,
            "sample_weight": target.weights,
            "groups": target.groups,
            "choices": options.choices,
            "code_base": options.code_base,
            "backend": options.backend,
            "memory_limit": options.memory_limit,
            "voting": options.decision_rule.voting,
            "threshold": options.decision_rule.threshold,
            "equality": options.decision_rule.equality,
        }
        state = self._copy_state()
        stored_state = None if state is None else serialize_state(state)
        return {
            "format": PICKLE_FORMAT,
            "y": self._task.decode_y(target),
            "keywords": keywords,
            "output_names": target.output_names,
            "tallies": stored_state,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = migrate_format(stored)
        keywords = stored["keywords"] | {"backend": get_available_backend_name(stored["keywords"]["backend"])}
        Accumulator.__init__(self, stored["y"], **keywords)
        self._target.output_names = stored.get("output_names", ())
        self._state = stored["tallies"] and deserialize_state(stored["tallies"])

    def _copy_state(self) -> State | None:
        with self._lock:
            return self._state and self._state.copy_to(self._state.backend)

    def update(self, inbag: ArrayLike, predictions: ArrayLike, rows: ArrayLike = None) -> None:
        """Add a block of trees, of cases or of both. A rejected block changes nothing.

        Parameters
        ----------
        inbag : array-like of shape (n_rows, n_trees) or None
            As in `evaluate`.
        predictions : array-like of shape (n_rows, n_trees) or (n_rows, n_trees, K)
            As in `evaluate`.
        rows : slice, array-like of indices or Boolean mask, optional
            The cases of the block; by default all.
        """
        target = self._target
        if rows is not None and target.groups is not None:
            raise InputError("With groups, rows must be None: only all the cases show which groups a tree drew.")
        check_index_alignment(inbag=inbag, predictions=predictions, y=self._pandas_y if rows is None else None)
        rows = check_rows(slice(None) if rows is None else rows, target.n_cases, require_unique=True)
        n_rows = len(range(target.n_cases)[rows]) if isinstance(rows, slice) else len(rows)
        inputs = ArrayInputs.from_arguments(inbag, predictions, n_rows)
        if inputs.is_aggregated:
            raise InputError("A block must have shape (cases, trees). For one tree, pass columns: array[:, None].")
        state = self._state
        backend = state.backend if state else select_backend(self._options.backend, inputs.backend)
        with backend.device_context():
            resources = Resources(backend, self._options.get_memory_bytes(backend))
            prediction_formats = self._task.list_prediction_formats(inputs, target, self._options)
            prediction_formats.sort(key=lambda candidate: state is None or candidate != state.prediction_format)
            y_true = backend.xp.ascontiguousarray(backend.asarray(target.y_true[rows]))

            def accumulate(prediction_format: PredictionFormat) -> State:
                source = make_array_source(inputs, prediction_format, resources)
                return accumulate_block(source, y_true, predicts_y=self._task.predicts_y)

            block = try_prediction_formats(prediction_formats, accumulate)
            check_not_row_indices(block.n_draws / block.n_elements, target.n_cases)
            if target.groups is not None:
                source = make_array_source(inputs, block.prediction_format, resources, target)
                oob_sums, squares, _ = accumulate_with_squares(source, y_true)
                block = replace(block, oob_sums=oob_sums, squares=squares)
            self._add(replace(block, output_backend=inputs.backend, is_masked=inbag is None), rows)

    def merge(self, other: Self) -> None:
        """Add another accumulator's sums to this one's.

        Parameters
        ----------
        other : Accumulator
            It must have the same y and keywords, and is left unchanged.
        """
        if not isinstance(other, Accumulator) or other is self:
            raise InputError(f"other must be another Accumulator, got {'itself' if other is self else type(other)}.")
        difference = find_target_difference(self._target, other._target)
        options = self._options
        if options.decision_rule != other._options.decision_rule or options.code_base != other._options.code_base:
            difference = difference or "voting, threshold, equality or code_base"
        if difference:
            raise InputError(f"Cannot merge accumulators that differ in {difference}.")
        if other_state := other._copy_state():
            with (self._state or other_state).backend.device_context():
                self._add(other_state, slice(None))
        self._options = replace(self._options, choices=check_choices(self._options.choices + other._options.choices))

    def _add(self, addend: State, rows: slice | Array) -> None:
        with self._lock:
            self._state = (self._state or addend.make_empty(self._target.n_cases)).add(addend, rows)

    def result(self) -> Evaluation:
        """Evaluate the blocks added so far.

        Returns
        -------
        Evaluation
            Later updates do not change it.
        """
        state = self._copy_state()
        if state is None:
            raise InputError("The accumulator is empty. Call update first.")
        if state.is_masked:  # checked only now, since one small block may have no in-bag element
            check_masked_elements(state.n_oob, state.n_elements)
        with state.backend.device_context():
            target = self._target.transfer(state.backend.asarray)
            n_trees = int(state.tree_counts.max())
            context = build_context(
                self._task,
                self._options,
                target,
                Accumulation(state.oob_sums, statuses=[]),
                backend=state.backend,
                output_backend=state.output_backend,
                prediction_format=state.prediction_format,
                dtype=state.dtype,
                n_trees=n_trees,
                source=None,
            )
            if state.dtype.kind != "b":
                self._task.check_prediction_format(context)
            if state.n_elements == n_trees * target.n_cases and target.groups is None:
                context.n_draws = state.n_draws
            context.squared_deviations = state.compute_squared_deviations(target.y_true)
            context.bag_totals = state.bag_totals
            context.input_findings += detect_mismatched_bags(context, has_draws=state.n_draws > 0)
            context.input_findings += detect_inverted_flags(context, state.n_draws, state.n_oob, state.n_elements)
            return build_evaluation(context)
