"""Element-wise operators, and Python's symbols for them."""

import operator

from ..samples import (
    ALL,
    BITS,
    BOOL,
    F32,
    F64,
    FLOATS,
    I64,
    NUMBERS,
    U8,
    Op,
    S,
    bad,
    each,
    given,
    inf,
    mask,
    nan,
    positive,
    special,
    t,
    ties,
)

# Enough for two threads, and no multiple of a tile or a register.
BIG = (259, 131)
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.0, 1e-6, 30.0, -30.0]
EXTREMES = [nan, inf, -inf, 0.0, 1.0, -2.0]
CORNERS = [0.0, 1.0, -1.0, 0.5, 2.0, -3.0]


def unary(x=t):
    shapes = [(3, 4), (), (0, 3), (37,), (2, 3, 2, 2), BIG]
    return [*(S(x(*shape)) for shape in shapes), S(given(EDGES)), S(special(EXTREMES))]


def every_pair(make, values):
    return make([[value] * len(values) for value in values]), make([values] * len(values))


def binary(x=t, y=t):
    shapes = [((3, 4), (3, 4)), ((3, 1), (2, 1, 4)), ((), (3,)), ((2, 3), ()), ((), ()), ((0, 3), (1, 3))]
    shapes += [((2, 3, 2, 2), (3, 1, 1)), (BIG, BIG[1:])]
    return [
        *(S(x(*left), y(*right)) for left, right in shapes),
        *(S(x(3), y(*shape).of(dtype)) for dtype in (F32, F64, I64, U8, BOOL) for shape in [(3,), ()]),
        S(*every_pair(given, CORNERS)),
        S(*every_pair(special, EXTREMES)),
        bad(RuntimeError, x(2, 3), y(2)),
    ]


def with_numbers(x=t, y=t):
    return [*binary(x, y), *(S(x(2, 3), number) for number in (3, 0.7, True, -2)), S(x(), 3), S(x(), 0.7)]


def without_truth_values(sample):
    has_one = any(it is True or getattr(it, "dtype", None) == "bool" for it in sample.args)
    return bad(NotImplementedError, *sample.args) if has_one else sample


def symbol(name, reports, samples, dtypes=ALL):
    """The operator in its plain, reflected and augmented forms."""
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    reflected = [S(positive(2, 3), 3), S(positive(), 2), *([S(positive(2, 3), 0.7)] if "float64" in dtypes else [])]
    writable = [S(positive(2, 3), positive(3)), S(positive(2, 3), 2), bad(RuntimeError, positive(3), positive(2, 3))]
    in_place_dtypes = FLOATS if name == "truediv" else tuple(it for it in dtypes if it != "bool" or name != "pow")
    return [
        Op(f"Tensor.__{name}__", samples, dtypes, call=plain, reports=reports),
        Op(
            f"Tensor.__r{name}__",
            reflected,
            BITS if dtypes == BITS else NUMBERS if name == "sub" else ALL,
            call=lambda x, y: plain(y, x),
            reports=reports,
        ),
        Op(f"Tensor.__i{name}__", writable, in_place_dtypes, call=augmented, reports=reports, mutates=True),
    ]


SCALED = [S(t(2, 3), t(3), alpha=alpha) for alpha in (2, -0.5, 0, 1.0)]
SCALED += [S(t(3), 2, alpha=3), bad(RuntimeError, t(3).of(I64), t(3).of(I64), alpha=0.5)]
DIVIDED = [*with_numbers(t, positive), S(t(3, 4), given([-1, -3, -2, 5])), S(given([1, 0, -1]), 0), S(t(9), 257)]
POWERS = [*with_numbers(positive, t), *(S(positive(5), power) for power in (0, 1, 2, 0.5, -0.5, -1, 2.0, 3.0))]
POWERS += [S(given(EDGES), power) for power in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.5)]
POWERS += [S(special(EXTREMES), power) for power in (0, 2, 0.5, -0.5, -1)]
POWERS += [S(2, t(3)), S(0.5, t(3)), S(0, positive(3)), S(1, t(3)), bad(RuntimeError, t(3).of(I64), -1)]
BITWISE = [S(t(3, 4), t(4)), S(t(), t(2)), S(t(0), t(1)), S(t(*BIG), t(*BIG)), S(t(3), 6), S(t(3), True)]
BITWISE += [S(t(3), t(3).of(U8)), S(t(3), mask(3)), bad(RuntimeError, t(2), t(3)), bad(RuntimeError, t(2), 0.5)]
COMPARED = [*with_numbers(), S(ties(4, 5), ties(4, 5)), S(ties(9), 1), S(ties(9), 257), S(special(EXTREMES), nan)]
BOUNDED = [*with_numbers(), S(ties(9), 1), S(special(EXTREMES), 0.5), S(t(3), nan)]
CLOSE = [
    S(ties(3, 4), ties(4)),
    S(t(), t()),
    S(t(0), t(0)),
    S(t(9), t(9), 0.5, 0.3),
    S(ties(9), ties(9), rtol=0, atol=1),
    S(*every_pair(special, EXTREMES)),
    S(special(EXTREMES), special(EXTREMES), equal_nan=True),
    bad(RuntimeError, t(2), t(2).of(F32)),
    bad(RuntimeError, t(2), t(2), rtol=-1),
    bad(RuntimeError, t(2), t(3)),
]
TRIPLES = [
    S(t(3, 4), t(3, 4), positive(3, 4)),
    S(t(3, 1), t(4), positive(2, 1, 1), value=2),
    S(t(), t(), positive(), value=-0.5),
    S(t(0, 2), t(2), positive(1)),
    S(t(3), t(3).of(I64), positive(3).of(F32)),
    S(t(3), t().of(F64), positive().of(F64)),
    S(t(*BIG), t(*BIG), positive(*BIG), value=0.1),
    bad(RuntimeError, t(2), t(3), t(3)),
]
TRIANGLES = [S(t(3, 4)), S(t(2, 3, 2, 2)), S(t(0, 3)), S(t(2, 0, 3), 1), S(t(*BIG), 7), S(special([EXTREMES] * 3))]
TRIANGLES += [*(S(t(2, 4, 3), diagonal) for diagonal in (1, -1, 9, -9)), bad(RuntimeError, t(3))]

OPS = [
    *each("exp expm1 erf sigmoid tanh sign isnan isinf isfinite logical_not square", unary()),
    *each("sin cos", [*unary(), S(given([1e3, -1e5, 3e9, 1e20]))]),
    *each("log log2 log10 log1p sqrt rsqrt reciprocal", unary(positive)),
    *each("neg abs floor ceil trunc round relu", unary(), NUMBERS),
    Op("bitwise_not", unary(), BITS),
    Op("F.silu", unary(), FLOATS),
    Op("F.leaky_relu", [*unary(), S(t(9), 0.3), S(t(9), negative_slope=-2.0), S(ties(9), 0.0)], FLOATS),
    Op(
        "F.gelu",
        [*unary(), *(S(*it.args, approximate="tanh") for it in unary()), bad(RuntimeError, t(2), approximate="x")],
        FLOATS,
    ),
    Op("F.softplus", [*unary(), S(t(9), 2.0), S(t(9), beta=3, threshold=1), S(t(9), -1.5)], FLOATS),
    Op("add", [*with_numbers(), *SCALED, S(2, t(3))]),
    *each("sub rsub", [*map(without_truth_values, with_numbers()), *SCALED], NUMBERS),
    Op("mul", [*with_numbers(), S(0.5, t(3))]),
    Op(
        "div",
        [
            *DIVIDED,
            S(3, positive(3)),
            S(t(3), positive(3), rounding_mode=None),
            *(S(*it.args, rounding_mode=mode) for it in DIVIDED if not it.error for mode in ("trunc", "floor")),
            bad(RuntimeError, t(2), t(2), rounding_mode="up"),
            bad(RuntimeError, t(2).of(I64), 0, rounding_mode="trunc"),
        ],
    ),
    *each(
        "floor_divide remainder",
        [*DIVIDED, S(7, positive(3)), bad(RuntimeError, t(2).of(I64), given([1, 0], I64))],
        NUMBERS,
    ),
    Op("pow", POWERS, NUMBERS),
    *each("maximum minimum", [*binary(), S(ties(4, 5), ties(5))]),
    *each("logical_and logical_or logical_xor", binary()),
    Op("clamp_min", [*BOUNDED, bad(RuntimeError, t(3).of(U8), 300)]),
    Op("clamp_max", [*BOUNDED, S(t(3), 300)]),
    Op(
        "clamp",
        [
            S(t(3, 4), t(4), positive(3, 1)),
            *(S(*it.args, -1, 1) for it in unary()),
            S(t(9), -0.5, 0.7),
            S(t(9), 1, -1),
            S(t(9), min=0.3),
            S(t(9), max=1),
            S(t(9), None, t(9)),
            S(t(9), t()),
            S(t(9), t(9).of(F32), t(9).of(I64)),
            S(ties(40), ties(40), ties(40)),
            S(t(3), nan, 1),
            S(t(9), -1, 300),
            bad(RuntimeError, t(3)),
            bad(RuntimeError, t(3), t(2), t(3)),
        ],
        NUMBERS,
    ),
    Op(
        "lerp",
        [
            S(t(3, 4), t(3, 4), t(3, 4)),
            S(t(3, 1), t(4), 0.3),
            S(t(3), t(3), 2),
            S(t(), t(), t()),
            S(t(0), t(1), 0.5),
            S(t(3), t(3), t().of(F32)),
            S(t(3), t(), t(2, 1)),
            S(t(*BIG), t(*BIG), 0.9),
            S(ties(9), ties(9), ties(9)),
            bad(RuntimeError, t(2), t(3), 0.5),
            bad(RuntimeError, t(2), t(2).of(F32), 0.5),
            bad(RuntimeError, t(2), t(2), t(2).of(F32)),
        ],
        FLOATS,
    ),
    Op("addcmul", [*TRIPLES, S(t(3), given([200, 100, 3], U8), given([7, 9, 3], U8))]),
    Op("addcdiv", [*TRIPLES, bad(RuntimeError, t(3), t(3).of(I64), positive(3).of(I64))], FLOATS),
    *each("eq ne lt le gt ge", COMPARED),
    *each("bitwise_and bitwise_or bitwise_xor", BITWISE, BITS),
    Op("isclose", CLOSE),
    Op("allclose", CLOSE, reads_values=True),
    Op(
        "equal",
        [
            S(given([1, 2]), given([1, 2])),
            S(t(3), t(3)),
            S(t(2), t(1, 2)),
            S(t(0), t(0)),
            S(given([1, 0]), given([1, 0], I64)),
            S(special([nan]), special([nan])),
        ],
        reads_values=True,
    ),
    Op(
        "where",
        [
            S(mask(3, 4), t(3, 4), t(3, 4)),
            S(mask(3, 1), t(4), t(2, 1, 1)),
            S(mask(), t(), t()),
            S(mask(0, 1), t(3), t()),
            S(mask(5), t(5), 2),
            S(mask(5), 0.5, t(5)),
            S(mask(5), 1, 0),
            S(mask(5), 1.0, False),
            S(mask(5), t(5), t(5).of(F32)),
            S(mask(5), t(5), t().of(F64)),
            S(mask(*BIG), t(*BIG), t(1)),
            S(mask(6, 6), *every_pair(special, EXTREMES)),
            bad(RuntimeError, t(2), t(2), t(2)),
            bad(RuntimeError, mask(2), t(3), t(3)),
        ],
    ),
    Op("Tensor.where", [S(t(3, 4), mask(4), t(3, 1)), S(t(3), mask(3), 2), bad(RuntimeError, t(2), t(2), 0)]),
    Op(
        "masked_fill",
        [
            S(t(3, 4), mask(3, 4), 1),
            S(t(2, 3, 2, 2), mask(2), 0.5),
            S(t(4), mask(3, 1), -inf),
            S(t(), mask(), 2),
            S(t(0, 2), mask(2), 1),
            S(t(9), mask(9), t()),
            S(t(9), mask(9), positive().of(F32)),
            S(t(*BIG), mask(BIG[1]), 0),
            S(special(EXTREMES), mask(6), 0),
            bad(RuntimeError, t(2), t(2), 0),
            bad(RuntimeError, t(2), mask(3), 0),
            bad(RuntimeError, t(2), mask(2), t(2)),
            bad(RuntimeError, t(2).of(U8), mask(2), 256),
        ],
    ),
    *each("triu tril", TRIANGLES),
    *symbol("add", "add", [S(t(2, 3), t(3)), S(t(3), 2), S(t(3), 0.5), bad(RuntimeError, t(2), t(3))]),
    *symbol("sub", "sub", [S(t(2, 3), t(3)), S(t(3), 2), S(t(3), 0.5)], NUMBERS),
    *symbol("mul", "mul", [S(t(2, 3), t(3)), S(t(3), 2), S(t(3), 0.5)]),
    *symbol("truediv", "div", [S(t(2, 3), positive(3)), S(t(3), 2)]),
    *symbol("floordiv", "floor_divide", [S(t(2, 3), positive(3)), S(t(3), -2)], NUMBERS),
    *symbol("mod", "remainder", [S(t(2, 3), positive(3)), S(t(3), -2)], NUMBERS),
    *symbol("pow", "pow", [S(positive(2, 3), t(3)), S(t(3), 2)], NUMBERS),
    *(
        op
        for name in ("and", "or", "xor")
        for op in symbol(name, f"bitwise_{name}", [S(t(2, 3), t(3)), S(t(3), 5)], BITS)
    ),
    *(
        Op(f"Tensor.__{name}__", [S(ties(3, 4), ties(4)), S(ties(9), 1)], call=getattr(operator, name), reports=name)
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    ),
    Op("Tensor.__neg__", [S(t(2, 3))], NUMBERS, call=operator.neg, reports="neg"),
    Op("Tensor.__abs__", [S(t(2, 3))], NUMBERS, call=abs, reports="abs"),
    Op("Tensor.__invert__", [S(t(2, 3))], BITS, call=operator.invert, reports="bitwise_not"),
]
