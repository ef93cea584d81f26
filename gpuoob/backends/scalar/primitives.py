"""Functions that each device implements in its own `primitives` module."""

from ..specialize import declare_primitive

# (worker_id, n_workers, n_items) -> int64 (start, stop, step): the work items of this thread.
get_worker_range = declare_primitive("get_worker_range")
# (worker_id) -> this thread's index among the `n_workers`, for scratch memory that it owns.
get_worker_index = declare_primitive("get_worker_index")
# (condition, float64 value) -> the value or zero, without a branch. An in-bag value may be NaN, so never multiply.
select_or_zero = declare_primitive("select_or_zero")
# (float64, float64) -> the larger; neither may be NaN.
fmax = declare_primitive("fmax")
fabs = declare_primitive("fabs")
floor = declare_primitive("floor")
sqrt = declare_primitive("sqrt")
log = declare_primitive("log")
exp = declare_primitive("exp")
