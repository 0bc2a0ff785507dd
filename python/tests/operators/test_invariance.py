"""What must not change a result: the layout of the inputs, the device, the number of threads."""

from dataclasses import replace

import pytest

import rushlight as torch

from .cases import cases
from .comparing import assert_none, described, differences
from .running import observe
from .table import OPS


@pytest.mark.parametrize("op", [op for op in OPS if not op.reads_layout and op.samples[0].arrays], ids=str)
def test_strided_equals_contiguous(op):
    aspects = ["plain", "shape", "dtype", "value", "overwritten", "gradient"]
    faults = []
    for case in cases(op):
        if case.layout != "contiguous":
            strided, packed = observe(torch, case), observe(torch, replace(case, packed=True))
            faults += described(case, differences(case, strided, packed, aspects))
    assert_none(faults)


@pytest.mark.parametrize("op", [op for op in OPS if not op.reads_values], ids=str)
def test_meta_predicts_shape_dtype_and_strides(op):
    aspects = ["plain", "shape", "dtype", "strides", "requires_grad", "gradient_shape"]
    faults = []
    for case in cases(op):
        real = observe(torch, case)
        # Only values show that a divisor is zero.
        if "ZeroDivisionError" not in str(real.error):
            faults += described(case, differences(case, observe(torch, case, device="meta"), real, aspects))
    assert_none(faults)


def threaded_cases(op):
    return [case for case in cases(op) if not op.arbitrary and (case.is_large or not case.sample.arrays)]


@pytest.fixture
def restore_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("op", [op for op in OPS if threaded_cases(op)], ids=str)
def test_same_bits_for_any_thread_count(op):
    def bits(case):
        aspects = observe(torch, case).aspects
        arrays = [it for name in ("value", "overwritten", "gradient") for it in aspects.get(name, [])]
        return [it.tobytes() for it in arrays if it is not None]

    results = []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        results.append([bits(case) for case in threaded_cases(op)])
    assert_none([str(case) for case, a, b, c in zip(threaded_cases(op), *results, strict=True) if not a == b == c])
