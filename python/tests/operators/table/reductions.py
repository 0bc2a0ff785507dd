"""Operators that reduce, scan or sort along dimensions."""

from ..samples import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I64,
    U8,
    Op,
    S,
    bad,
    each,
    given,
    inf,
    nan,
    positive,
    special,
    t,
    ties,
)

ROWS = special([[1, nan, 3, nan], [inf, 0, -inf, 2], [-inf, -inf, -inf, -inf], [inf, inf, 1, -1], [0, -inf, 2, 1]])
# Past a block of one row, a block of rows, and a strip of columns.
LONG = [S(t(3, 14001), 1), S(t(4300, 9), 0), S(t(67, 1030), 0)]
ALONG = [S(t(3, 4), 1), S(t(3, 4), 0), S(t(2, 3, 4), -2), S(t(2, 3, 2, 2), 1), S(t(3, 1), 1), S(t(), 0), S(t(), -1)]
ALONG += [S(t(0, 3), 1), S(t(2, 37), dim=1), S(ties(4, 9), 1), S(ROWS, 1), *LONG, bad(IndexError, t(2, 3), 2)]
KEPT = [S(t(2, 3, 4), 1, True), S(t(), 0, True), S(t(3, 4), dim=0, keepdim=True)]
SEVERAL = [
    S(t(2, 3, 4), (0, 2)),
    S(t(2, 3, 2, 2), [-1, 1], keepdim=True),
    S(t(9, 70, 67), (0, 2)),
    bad(RuntimeError, t(2, 3), (1, -1)),
]
WHOLE = [S(t(3, 4)), S(t()), S(ties(4, 5)), S(ROWS), S(t(259, 131))]
OF_NOTHING = [S(ties(0)), S(ties(0, 3), 0), S(ties(2, 0, 3), 1, keepdim=True)]
NEEDS_ONE = [bad(IndexError, t(0, 3), 0)]
TOTALS = [*ALONG, *KEPT, *SEVERAL, *WHOLE, *OF_NOTHING, S(t(2, 3), ()), S(t(2, 3), None, True)]
CONVERTED = [S(positive(3, 4), 1, dtype=dtype) for dtype in (F32, F64)]
SPREAD = [
    S(t(3, 4)),
    S(t(3, 4), 0),
    S(t(2, 3, 4), (0, -1), keepdim=True),
    S(t(3, 4), 1, False),
    S(t(3, 4), 1, True, True),
    S(t(3, 4), False),
    S(t(3, 4), unbiased=False),
    S(t(3, 4), 1, correction=2),
    S(t(3, 4), correction=0.5),
    S(t(0, 3), 1),
    S(given(3), correction=0),
    S(given([[2, 2, 2], [1, 2, 4]]), 1),
    S(given([[1], [2]]), 1),
    S(given([1, 2]), correction=3),
    S(ties(0)),
    S(ROWS, 1),
    *LONG,
    bad(IndexError, t(3), 1),
    bad(RuntimeError, t(2, 3), (0, 0)),
]
ORDERS = (1, 2, 3, 0.5, 0, -1, inf, -inf)
SORTED = [
    *ALONG,
    S(t(3, 4)),
    S(t(3, 0)),
    S(t(3, 4), 0, True),
    S(ROWS, descending=True, stable=True),
    S(ties(3, 40), stable=True),
]

OPS = [
    Op(
        "sum",
        [
            *TOTALS,
            *CONVERTED,
            *(S(positive(3, 4).fixed(), dtype=dtype) for dtype in (I64, U8, BOOL)),
            S(t(0).fixed(), dtype=BOOL),
        ],
    ),
    Op("mean", [*TOTALS, *CONVERTED, bad(RuntimeError, t(3), dtype=I64)], FLOATS),
    *each("any all", [*TOTALS, S(positive(2, 3), 1), S(given([0, 0]))]),
    *each("amax amin", [*ALONG, *KEPT, *SEVERAL, *WHOLE, *NEEDS_ONE, S(t(2, 3), ()), bad(RuntimeError, t(0))]),
    *each(
        "max min", [*ALONG, *KEPT, *WHOLE, *NEEDS_ONE, S(t(3, 4), t(4)), S(t(3), other=t()), bad(RuntimeError, t(0))]
    ),
    *each("argmax argmin", [*ALONG, *KEPT, *WHOLE, *NEEDS_ONE, S(t(2, 3), keepdim=True), bad(IndexError, t(0))]),
    *each("var std", SPREAD, FLOATS),
    Op("logsumexp", [*ALONG, *KEPT, *SEVERAL, S(t(0, 3), 0), S(given([[1000, 999], [-1000, -1001]]), 1)]),
    Op(
        "norm",
        [
            *WHOLE,
            S(t(0)),
            S(t(3, 4), dim=1),
            S(t(2, 3, 4), 2, (0, 2), True),
            S(t(3, 4), dtype=F64),
            S(t(3, 4), "fro"),
            S(t(2, 3, 4), p="fro", dim=(1, 2)),
            *(S(t(3, 4), p, 1) for p in ORDERS),
            *(S(given([[0, 0, 0], [0, 2, -2], [1, 2, 3]]), p, 1) for p in ORDERS),
            S(t(0, 3), 3, 0),
            S(special([nan, 0, 1]), 0),
            bad(IndexError, t(3), 2, 1),
            bad(RuntimeError, t(0), inf),
        ],
        FLOATS,
    ),
    Op(
        "Tensor.sum_to_size",
        [
            S(t(3, 4), (1, 4)),
            S(t(2, 3, 4), 3, 1),
            S(t(3), ()),
            S(t(3, 4), (3, 4)),
            S(t(0, 3), (1, 3)),
            bad(RuntimeError, t(3, 4), (2, 4)),
            bad(RuntimeError, t(3), (1, 3)),
        ],
    ),
    Op(
        "cumsum",
        [*ALONG, *CONVERTED, S(t(3, 0), 1), S(positive(3).fixed(), 0, dtype=I64), S(positive(3).fixed(), 0, dtype=U8)],
    ),
    *each("softmax log_softmax", [*ALONG, *CONVERTED, S(t(3, 0), 1), S(given([[1000, 999], [-1000, 0]]), 1)], FLOATS),
    *each("sort argsort", SORTED),
    Op(
        "topk",
        [
            S(t(3, 5), 2),
            S(t(4, 3), 4, 0),
            S(t(3, 5), 1, largest=False),
            S(t(2, 5, 3), 3, 1, False, True),
            S(t(3, 5), 0),
            S(t(), 1),
            S(t(0, 3), 2),
            S(t(9, 4001), 50),
            S(special([1, nan, inf, -inf]), 3),
            S(special([1, nan, inf, -inf]), 1, 0, False),
            bad(RuntimeError, t(3), 4),
            bad(RuntimeError, t(3), -1),
            bad(IndexError, t(3), 1, 1),
        ],
    ),
]
