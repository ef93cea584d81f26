"""Inputs that are not NumPy arrays of numbers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import gpuoob

from ..datasets import make_dataset


class ProtocolArray:
    """Exposes only the named attributes of an array."""

    def __init__(self, array, *attribute_names):
        self._array = array
        for name in attribute_names:
            setattr(self, name, getattr(array, name))


class Tensor:
    """Has the restrictions of a torch.Tensor, since PyTorch is too large for CI."""

    def __init__(self, array, dtype, requires_grad):
        self._array = array
        self.dtype = dtype
        self.requires_grad = requires_grad

    def detach(self):
        return Tensor(self._array, self.dtype, False)

    def float(self):
        return Tensor(self._array.astype(np.float32), np.dtype(np.float32), self.requires_grad)

    def _export_array(self):
        if self.requires_grad or self.dtype != self._array.dtype:
            raise RuntimeError(f"cannot export {self.dtype} with requires_grad={self.requires_grad}")
        return self._array

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._export_array(), dtype)

    def __dlpack__(self, **kwargs):
        return self._export_array().__dlpack__(**kwargs)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    @property
    def __cuda_array_interface__(self):  # defined on the class even for a tensor on the host
        return self._export_array().__cuda_array_interface__


class BFloat16:
    itemsize = 2

    def __str__(self):
        return "torch.bfloat16"


def test_dlpack_and_cuda_array_interface_are_accepted(backend):
    dataset = make_dataset("regression")
    arrays = [backend.to_backend(array) for array in (dataset.inbag, dataset.predictions, dataset.y)]
    protocols = [("__dlpack__", "__dlpack_device__")] + [("__cuda_array_interface__",)] * (backend.name == "cupy")
    for attribute_names in protocols:
        result = gpuoob.evaluate(*(ProtocolArray(array, *attribute_names) for array in arrays))
        assert (result.backend, result.metrics) == (backend.name, dataset.evaluate(backend).metrics)


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), BFloat16()], ids=["float32", "bfloat16"])
def test_tensors_with_gradients_are_accepted(backend, dtype):
    dataset = make_dataset("regression")
    inputs = [
        backend.to_backend(array.astype(np.float32))
        for array in (dataset.inbag, dataset.predictions, dataset.y, np.arange(45))
    ]
    tensors = [Tensor(array, dtype, requires_grad=True) for array in inputs]
    result = gpuoob.evaluate(*tensors[:3], sample_weight=tensors[3])
    expected = gpuoob.evaluate(*inputs[:3], sample_weight=inputs[3])
    assert (result.backend, result.metrics) == (backend.name, expected.metrics)


def test_decimal_target_and_datetime_groups_are_accepted():
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-01", "2020-01-02"], utc=True))
    result = gpuoob.evaluate([[0, 0], [1, 0], [0, 0]], [[9, 1.5]] * 3, [Decimal("1.5")] * 3, groups=days)
    assert (result.task, result.counts.tolist()) == ("regression", [1, 1, 2])


@pytest.mark.parametrize("container", ["durations", "frame", "categorical", "arrow", "polars"])
def test_date_groups_are_accepted_in_any_container(container):
    days = np.array([5, 5, 6], "datetime64[D]")
    make_groups = {
        "durations": lambda: days - days[0],
        "frame": lambda: pd.DataFrame({"day": days}),
        "categorical": lambda: pd.Categorical(days),
        "arrow": lambda: pytest.importorskip("pyarrow").array(days),
        "polars": lambda: pytest.importorskip("polars").Series(days),
    }[container]
    result = gpuoob.evaluate([[0, 0], [1, 0], [0, 0]], [[9, 1.5]] * 3, [1.5] * 3, groups=make_groups())
    assert result.counts.tolist() == [1, 1, 2]


def test_unused_categories_are_not_groups():
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = RandomForestRegressor(60, random_state=0).fit(X, X[:, 0])
    groups = np.arange(40) // 2
    expected = gpuoob.evaluate_model(model, X, X[:, 0], groups=groups)
    result = gpuoob.evaluate_model(model, X, X[:, 0], groups=pd.Categorical(groups + 900, categories=range(1000)))
    assert result.to_dict()["rule"]["n_groups"] == 20
    assert result.counts.tolist() == expected.counts.tolist()


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_one_column_table_keeps_the_declared_class_order(library):
    module = pytest.importorskip(library)
    labels = pd.Categorical(["low", "high", "high"], ["low", "high"], ordered=True)
    if library == "polars":
        y = module.DataFrame({"y": list(labels)}, {"y": module.Enum(["low", "high"])})
    else:
        y = module.table({"y": module.array(labels)})
    result = gpuoob.evaluate(None, [0.1, 0.8, 0.9], y)
    assert (result.classes.tolist(), result.metrics["error_rate"]) == (["low", "high"], 0)


def test_outputs_of_a_table_have_distinct_names():
    y = np.array([[0, 1], [1, 1], [0, 0]])
    arrow_table = pytest.importorskip("pyarrow").table({"a": y[:, 0], "b": y[:, 1]})
    for table, names in [(arrow_table, ["a", "b"]), (pd.DataFrame(y, columns=["a", "a"]), ["a_0", "a_1"])]:
        frame = gpuoob.evaluate(None, y[:, None, :] * 1.0, table).to_frame()
        np.testing.assert_array_equal(frame[[f"y_{name}" for name in names]], y)


def test_nan_in_a_list_of_text_labels_marks_inbag_elements():
    result = gpuoob.evaluate(None, [["a", np.nan], ["nan", "nan"], [np.nan, "a"]], ["a", "nan", "nan"])
    assert (result.counts.tolist(), result.labels.tolist()) == ([1, 2, 1], ["a", "nan", "a"])


def test_code_base_may_be_a_float():
    result = gpuoob.evaluate([[0], [0]], [[2], [1]], ["b", "a"], code_base=1.0, memory_limit=".5GB")
    assert result.labels.tolist() == ["b", "a"]
