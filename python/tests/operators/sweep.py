"""Spoils one argument of each sample at a time. It runs in a process of its own, with little memory."""

import faulthandler
import itertools
import random
import sys
from pathlib import Path

import rushlight as torch

from .cases import Case, cases
from .running import REFUSALS, Call, resolve
from .table import OPS

INTEGERS = [2**62, -(2**62), 2**63 - 1, -(2**63), 2**31 - 1, 2**40, 0, -1, 65]
REALS = [float("nan"), float("inf"), -1e308, 0.0, -1.0]
SHAPES = [(), (0,), (1,), (2, 0), (0, 2, 2), (1, 1, 1, 1), (2, 2, 0, 2), (1,) * 6, (1,) * 64, (2**40, 0), (0, 2**40)]
SAMPLES_PER_OP = 10
SPARE_MEMORY = 1 << 30


def is_well_formed(op, error):
    return str(error).startswith(op.reports or op.name) and "internal error" not in str(error)


def spoiled(value):
    """What may stand in for `value`, each with a description."""
    if isinstance(value, torch.Tensor):
        like = {"dtype": value.dtype, "requires_grad": value.requires_grad}
        emptied = [(*value.shape[:dim], 0, *value.shape[dim + 1 :]) for dim in range(value.ndim)]
        for shape in SHAPES + emptied:
            yield f"shape {shape}", torch.zeros(shape, **like)
        yield "meta", value.to("meta")
        if value.dtype == torch.int64:
            yield from ((f"all {number}", torch.full_like(value, number)) for number in INTEGERS[:4])
    elif isinstance(value, (list, tuple)):
        yield from (("empty", value[:0]), ("long", value * 40))
        for at, item in enumerate(value):
            yield from (
                (f"[{at}] {text}", type(value)([*value[:at], it, *value[at + 1 :]])) for text, it in spoiled(item)
            )
    elif isinstance(value, slice):
        for number, at in itertools.product(INTEGERS[:4], range(3)):
            yield f"slice {at} {number}", slice(*[None] * at, number, *[None] * (2 - at))
    elif isinstance(value, (int, float)) and not isinstance(value, bool):
        yield from ((repr(number), number) for number in (INTEGERS if isinstance(value, int) else REALS))


def attempt(op, args, kwargs):
    result = resolve(torch, op)(*args, **kwargs)
    first = result[0] if isinstance(result, (tuple, list)) and result else result
    if isinstance(first, torch.Tensor) and first.requires_grad and first.numel() < 10**6:
        try:
            first.backward(torch.ones_like(first))
        except REFUSALS as error:
            # A gradient may be too large, and its error then names the operator that makes it.
            if "internal error" in str(error):
                raise


def sweep(op):
    faulthandler.dump_traceback_later(60, exit=True)
    samples = list(dict.fromkeys(case.sample for case in cases(op) if not case.is_large))
    for sample in random.Random(0).sample(samples, min(len(samples), SAMPLES_PER_OP)):
        case = Case(op, sample, op.dtypes[0])
        model = Call(torch, case)
        for key, value in [*enumerate(model.args), *model.kwargs.items()]:
            for text, replacement in spoiled(value):
                call = Call(torch, case)
                args, kwargs = list(call.args), call.kwargs
                (args if isinstance(key, int) else kwargs)[key] = replacement
                label = f"{case} with argument {key}: {text}"
                # After a crash or a hang, the last line says where.
                print(label, file=sys.stderr)
                try:
                    attempt(op, args, kwargs)
                except REFUSALS as error:
                    if not is_well_formed(op, error):
                        yield f"{label}: {error!r}"


def main():
    import resource

    torch.ones(1 << 20).sum()
    limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    faults = [fault for op in OPS if op.path in sys.argv[1:] or not sys.argv[1:] for fault in sweep(op)]
    print(*faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
