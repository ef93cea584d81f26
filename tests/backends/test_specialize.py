"""Binding of constants and primitives, apart from any compiler."""

import pytest

from gpuoob.backends.specialize import Specializer, declare_constant, declare_primitive

OFFSET = declare_constant("OFFSET")
TRANSFORM = declare_constant("TRANSFORM")
negate = declare_primitive("negate")


def add_offset(value):
    return value + OFFSET


def get_offset(value):
    return OFFSET


def run_kernel(value):
    return negate(TRANSFORM(value))


@pytest.fixture
def specializer():
    return Specializer({"negate": lambda value: -value}, compile_device_function=lambda function: function)


def test_constants_reach_callees_and_keep_variants_apart(specializer):
    kernels = [specializer.specialize(run_kernel, {"TRANSFORM": add_offset, "OFFSET": n}, {}) for n in (1, 100)]
    assert [kernel(2) for kernel in kernels] == [-3, -102]


def test_equal_constants_of_different_types_are_different_variants(specializer):
    kernels = [specializer.specialize(run_kernel, {"TRANSFORM": get_offset, "OFFSET": n}, {}) for n in (1, 1.0)]
    assert [type(kernel(0)) for kernel in kernels] == [int, float]


def test_unknown_constant_is_rejected_unless_shared(specializer):
    with pytest.raises(TypeError, match=r"add_offset does not use the constants \['OFSET'\]"):
        specializer.specialize(add_offset, {"OFFSET": 1, "OFSET": 2}, {})
    assert specializer.specialize(add_offset, {}, {"OFFSET": 1, "UNUSED": 2})(1) == 2


def test_unbound_placeholder_is_rejected(specializer):
    with pytest.raises(TypeError, match="no value was given for OFFSET"):
        specializer.specialize(run_kernel, {"TRANSFORM": add_offset}, {})
    with pytest.raises(TypeError, match="no value was given for negate"):
        Specializer({}, lambda function: function).specialize(run_kernel, {"TRANSFORM": add_offset, "OFFSET": 1}, {})


def test_source_hash_depends_on_used_constants_only(specializer):
    constants = {"TRANSFORM": add_offset, "OFFSET": 1}
    changes = [{}, {"UNUSED": 0}, {"OFFSET": 2}, {"OFFSET": True}, {"TRANSFORM": get_offset}]
    hashes = [specializer.hash_source(run_kernel, constants | change) for change in changes]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 4
