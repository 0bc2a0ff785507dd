"""Gradients against finite differences, in float64."""

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F

from .cases import cases
from .comparing import assert_none, described, differences
from .running import Call, dtype_name, observe, to_numpy
from .table import OPS

STEP = 1e-6
# Rounding leaves 1e-16 / STEP in a central difference, times the size of the function.
TOLERANCE = 1e-7


def positions(case):
    arrays = enumerate(case.sample.arrays)
    return [at for at, array in arrays if (array.dtype or case.dtype) == "float64" and not array.constant]


def smooth_cases(op):
    layouts = ("contiguous",) if op.reads_layout else ("contiguous", "transposed")
    return [
        case
        for case in cases(op)
        if case.dtype == op.dtypes[0] == "float64" and case.layout in layouts and not case.first_only
        if case.is_smooth and positions(case) and all(it.dtype != "float32" for it in case.sample.arrays)
    ]


def evaluate(case, order, wanted, shifts=None):
    """The call, and the tensors to differentiate: its outputs or, for the second order, its gradients."""
    call = Call(torch, case, wanted=wanted, shifts=shifts)
    outputs = call.floating(call.outputs())
    if order == 1 or any(dtype_name(it) != "float64" for it in outputs):
        return call, [it for it in outputs if dtype_name(it) == "float64"]
    cotangents = [it.requires_grad_() for it in call.cotangents(outputs)]
    grads = call.gradients(outputs, cotangents, create_graph=True)
    call.leaves.update((-1 - index, it) for index, it in enumerate(cotangents))
    return call, grads


def check(case, order, wanted):
    """Compares along one random direction for each leaf. A wrong gradient agrees along almost none."""
    call, outputs = evaluate(case, order, wanted)
    if not outputs:
        return
    rng = np.random.default_rng(0)
    weights = [rng.uniform(-1, 1, tuple(it.shape)) for it in outputs]
    grads = call.gradients(outputs, [torch.from_numpy(it) for it in weights])
    for position, grad in zip(call.leaves, grads, strict=True):
        direction = rng.uniform(-1, 1, tuple(grad.shape))
        if not direction.size:
            continue
        above, below = (evaluate(case, order, wanted, {position: step * direction})[1] for step in (STEP, -STEP))
        with np.errstate(invalid="ignore"):
            # What is infinite on both sides is constant.
            changes = [
                np.where(a == b, 0, a - b) for a, b in zip(map(to_numpy, above), map(to_numpy, below), strict=True)
            ]
        measured = sum((change * weight).sum() for change, weight in zip(changes, weights, strict=True)) / (2 * STEP)
        terms = to_numpy(grad) * direction
        if not abs(terms.sum() - measured) <= TOLERANCE * (1 + abs(terms).sum()):
            yield f"{case}: along leaf {position} the slope is {measured}, but the gradient gives {terms.sum()}"


DIFFERENTIABLE = [op for op in OPS if smooth_cases(op) and not op.detaches and not op.arbitrary]


@pytest.mark.parametrize("op", DIFFERENTIABLE, ids=str)
def test_first_order(op):
    """One input at a time needs a gradient, since what an operator saves depends on which do."""
    assert_none([fault for case in smooth_cases(op) for at in positions(case) for fault in check(case, 1, [at])])


@pytest.mark.parametrize("op", DIFFERENTIABLE, ids=str)
def test_second_order(op):
    assert_none([fault for case in smooth_cases(op) if not case.is_large for fault in check(case, 2, None)])


@pytest.mark.parametrize("op", [op for op in OPS if "float64" in op.dtypes], ids=str)
def test_recording_the_backward_pass_does_not_change_it(op):
    faults = []
    for case in cases(op):
        if case.dtype in ("float64", "float32") and case.layout == "contiguous":
            found = differences(case, observe(torch, case, create_graph=True), observe(torch, case), ["gradient"])
            faults += described(case, found)
    assert_none(faults)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.scaled_dot_product_attention(x, x.sin(), x * x),
        lambda x: F.layer_norm(x, (3,), x[0], x.sum(0)),
        lambda x: F.batch_norm(x, None, None, x[0], x.sum(0), training=True),
    ],
    ids=["attention", "layer_norm", "batch_norm"],
)
def test_a_recorded_backward_pass_counts_inputs_made_from_each_other_once(function):
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(4, 3))).requires_grad_()
    fused, recorded = (torch.autograd.grad(function(x).exp().sum(), x, create_graph=it)[0] for it in (False, True))
    np.testing.assert_allclose(to_numpy(recorded), to_numpy(fused), rtol=1e-11)
