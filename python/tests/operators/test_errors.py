"""Bad input is an exception that names the operator: never a panic, a crash or a hang."""

import os
import subprocess
import sys

import pytest

import rushlight as torch

from .cases import bad_cases, cases
from .comparing import assert_none
from .running import observe
from .sweep import is_well_formed
from .table import OPS


@pytest.mark.parametrize("op", [op for op in OPS if bad_cases(op)], ids=str)
def test_bad_input_raises(op):
    faults = []
    for case in bad_cases(op):
        error = observe(torch, case).error
        if not (isinstance(error, case.sample.error) and is_well_formed(op, error)):
            faults.append(f"{case}: {error!r}")
    assert_none(faults)


@pytest.mark.parametrize("op", OPS, ids=str)
def test_samples_work_in_the_listed_dtypes(op):
    faults = []
    for case in cases(op):
        if case.layout != "contiguous" or case.is_large:
            continue
        outcome, is_first = observe(torch, case), case.sample is op.samples[0]
        if outcome.error is None:
            is_right = case.dtype in op.dtypes or not is_first
        else:
            must_work = case.dtype == op.dtypes[0] or (is_first and case.dtype in op.dtypes)
            is_right = not must_work and is_well_formed(op, outcome.error)
        faults += [] if is_right else [f"{case}: {outcome.error!r}"]
    assert_none(faults)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_extreme_arguments():
    command = [sys.executable, "-m", f"{__package__}.sweep"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
