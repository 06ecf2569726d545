"""Symbolic extents agree with arithmetic on numbers at every size."""

import itertools
import operator
import random

import numpy as np
import pytest

from ferrule import ModelError
from ferrule.net.extent import (
    CannotVaryError,
    Dimension,
    at,
    bounds,
    condition,
    equal,
    formula,
    maximum,
    minimum,
    negation,
    parse,
    symbol,
    truth,
    witness,
)

SMALL = [Dimension("a", 0, 9, 4), Dimension("x.1", 1, 12, 3), Dimension("odd name", 2, 4, 2)]
POINTS = [
    {each.name: size for each, size in zip(SMALL, sizes, strict=True)}
    for sizes in itertools.product(*(range(each.least, each.most + 1) for each in SMALL))
]
B, N, H = (symbol(Dimension(*row)) for row in [("b", 1, 64, 2), ("n", 0, 512, 8), ("h", 16, 1333, 224)])


def draw(rng, depth):
    """A size, and its value at each of the points."""
    if depth == 0:
        each, number = rng.choice(SMALL), rng.randint(-4, 9)
        if rng.random() < 0.3:
            return number, np.full(len(POINTS), number)
        return symbol(each), np.array([point[each.name] for point in POINTS])
    (a, left), (b, right) = draw(rng, depth - 1), draw(rng, rng.randrange(depth))
    sign, comparison = rng.choice([("<", np.less), (">=", np.greater_equal), ("==", np.equal)])
    ours, theirs = rng.choice(
        [(each, each) for each in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)]
        + [(minimum, np.minimum), (maximum, np.maximum), (lambda a, b: condition(sign, a, b), comparison)]
    )
    if ours in (operator.floordiv, operator.mod) and (rng.random() < 0.6 or not right.all()):
        b = right = rng.choice([2, 3, 4, 6, -2])
    return ours(a, b), theirs(left, right).astype(np.int64)


def test_random_expressions():
    rng = random.Random(0)
    for _ in range(300):
        size, values = draw(rng, 3)
        written = formula(str(size), POINTS[0])
        for index in rng.sample(range(len(POINTS)), 20):
            assert at(size, POINTS[index]) == written(POINTS[index]) == values[index], size
        assert bounds(size) == (values.min(), values.max()), size
        assert truth(size) == (True if values.all() else None if values.any() else False), size
        assert equal(parse(str(size), SMALL), size) == 1


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (((H - 1) // 2 + 1 - 1) // 2 + 1, "(h + 3) // 4"),
        (B * N * 64 // (B * 16), "4 * n"),
        (B * (N + 1) * 6 // (N + 1), "6 * b"),
        (B * N * 6 // (B * 4), "n + n // 2"),
        (N + 3 - N, "3"),
        (N // 1000, "0"),
        (minimum(N, 512), "n"),
        (maximum(0, N - 2), "max(n - 2, 0)"),
        (equal(H % 32, 0), "h % 32 == 0"),
        (negation(condition(">", N, 16)), "n <= 16"),
    ],
    ids=str,
)
def test_canonical_forms(size, text):
    assert str(size) == text


@pytest.mark.parametrize(
    "use",
    [
        *(int, float, bool, range, np.arange, np.asarray, "{}".format),
        *(lambda n: n < 5, lambda n: min(n, 4), lambda n: n / 2, lambda n: n * 0.5, lambda n: n**-0.5),
        *(lambda n: [0] * n, lambda n: np.ones(2) * n),
    ],
)
def test_what_needs_a_number_refuses_an_extent(use):
    with pytest.raises(CannotVaryError, match="dimension 'n' cannot vary") as caught:
        use(N)
    assert caught.value.dimensions == ("n",)


def test_wide_ranges_are_decided_exactly():
    wide = symbol(Dimension("wide", 1, 1 << 30, 5))
    assert B * wide * H >= wide
    assert equal(B * wide * (H - H // 2), B * wide * ((H + 1) // 2)) == 1
    assert witness([equal(wide * 3, 3_000_000_000), equal(H % 97, 1)]) == {"wide": 10**9, "h": 195}
    assert witness([equal(H % 32, 0), equal(H % 2, 1), condition(">", wide, 9)]) is None
    assert truth(condition("!=", H * N, 1327 * 509)) is None


@pytest.mark.parametrize("text", ["a +", "a / 2", "a ** 2", "1 < a < 3", "c", "min(a)", "1.5", "a.real", ""])
def test_a_malformed_expression_is_refused(text):
    with pytest.raises(ModelError):
        parse(text, SMALL)
