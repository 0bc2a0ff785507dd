"""The random operators draw from the right distributions. Seeds are fixed, and bounds are five standard errors."""

import itertools
import math

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F

COUNT = 60_000
floats = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(11)


def assert_frequencies(classes, probabilities):
    probabilities = np.asarray(probabilities, float)
    counts = np.bincount(np.ravel(classes).astype(np.int64), minlength=len(probabilities))
    expected = probabilities * counts.sum()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected * (1 - probabilities))).all(), (counts, expected)


def assert_uniform(values):
    """Numbers in [0, 1) are spread evenly, and so are pairs of neighbours."""
    assert values.min() >= 0
    assert values.max() < 1
    assert_frequencies(values * 64, [1 / 64] * 64)
    cells = (values * 6).astype(int)
    assert_frequencies(cells[0::2] * 6 + cells[1::2], [1 / 36] * 36)


def normal_cdf(values):
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in values.tolist()])


@floats
def test_uniform(dtype):
    assert_uniform(torch.rand(COUNT, dtype=dtype).numpy())
    assert_uniform(torch.rand_like(torch.empty(COUNT, dtype=dtype)).numpy())
    assert_uniform((torch.empty(COUNT, dtype=dtype).uniform_(-3, 5).numpy().astype(float) + 3) / 8)


def test_uniform_never_reaches_its_upper_end():
    assert torch.empty(COUNT).uniform_(2**24, 2**24 + 4).max().item() < 2**24 + 4


@floats
def test_normal(dtype):
    assert_uniform(normal_cdf(torch.randn(COUNT, dtype=dtype)))
    assert_uniform(normal_cdf(torch.randn_like(torch.empty(COUNT, dtype=dtype))))
    assert_uniform(normal_cdf((torch.empty(COUNT, dtype=dtype).normal_(4, 0.5) - 4) * 2))
    tail = math.erfc(3.5 / math.sqrt(2))
    assert_frequencies((torch.randn(20 * COUNT, dtype=dtype).abs() > 3.5).numpy(), [1 - tail, tail])


def test_integers():
    assert_frequencies(torch.randint(-3, 4, (COUNT,)).numpy() + 3, [1 / 7] * 7)
    wide = torch.randint(-(2**63), 2**62, (COUNT,)).numpy()
    assert_frequencies((wide >> 62) + 2, [1 / 3] * 3)
    assert_frequencies(wide & 3, [1 / 4] * 4)


def test_permutations():
    orders = list(itertools.permutations(range(4)))
    assert_frequencies([orders.index(tuple(torch.randperm(4).tolist())) for _ in range(6000)], [1 / 24] * 24)
    assert sorted(torch.randperm(COUNT).tolist()) == list(range(COUNT))


@pytest.mark.parametrize("p", [0, 0.1, 0.5, 1])
def test_bernoulli(p):
    assert_frequencies(torch.empty(COUNT).bernoulli_(p).numpy(), [1 - p, p])


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(p, inplace):
    x = torch.ones(COUNT, dtype=torch.float64, requires_grad=True)
    y = F.dropout(x.clone(), p, inplace=inplace)
    values = y.detach().numpy()
    assert_frequencies(values == 0, [1 - p, p])
    np.testing.assert_allclose(values[values != 0] * (1 - p), 1)
    np.testing.assert_array_equal(torch.autograd.grad(y.sum(), x)[0].numpy(), values)


def test_multinomial():
    weights = torch.tensor([2.0, 0.0, 5.0, 1.0])
    p = weights.numpy() / 8
    assert_frequencies(weights.multinomial(COUNT, True).numpy(), p)
    assert_frequencies(weights.expand(COUNT, 4).multinomial(1).numpy(), p)
    pairs = weights.expand(COUNT, 4).multinomial(2).numpy()
    joint = [p[a] * p[b] / (1 - p[a]) * (a != b) for a in range(4) for b in range(4)]
    assert_frequencies(pairs[:, 0] * 4 + pairs[:, 1], joint)


DRAWS = {
    "rand": lambda **options: torch.rand(64, **options),
    "randn": lambda **options: torch.randn(64, **options),
    "rand_like": lambda **options: torch.rand_like(torch.empty(64), **options),
    "randn_like": lambda **options: torch.randn_like(torch.empty(64), **options),
    "randint": lambda **options: torch.randint(9, (64,), **options),
    "randperm": lambda **options: torch.randperm(64, **options),
    "uniform_": lambda **options: torch.empty(64).uniform_(**options),
    "normal_": lambda **options: torch.empty(64).normal_(**options),
    "bernoulli_": lambda **options: torch.empty(64).bernoulli_(**options),
    "multinomial": lambda **options: torch.ones(64).multinomial(64, **options),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_fixes_the_draws_and_a_generator_keeps_to_itself(draw):
    first, second = draw().tolist(), draw().tolist()
    assert first != second
    torch.manual_seed(11)
    generator = torch.Generator().manual_seed(11)
    assert [draw(generator=generator).tolist() for _ in range(2)] == [first, second]
    assert draw().tolist() == first
    assert draw(generator=generator.manual_seed(12)).tolist() != first
