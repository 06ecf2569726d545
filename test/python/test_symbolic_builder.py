"""The builder and its composites with symbolic extents, against NumPy at every size."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

import ferrule
from ferrule import InputError, ModelError
from ferrule.composites.axes import counting, flip, narrow, take
from ferrule.composites.indexing import on_every_axis, read
from ferrule.composites.ranking import top_k
from ferrule.composites.reductions import reduce, scan
from ferrule.composites.scattering import write
from ferrule.dimensions import Axis
from ferrule.net import Builder, DType, Extent, Value, branches
from ferrule.net.extent import CannotVaryError, Dimension, condition, equal, maximum, minimum, symbol

F32 = DType.f32


class Model(NamedTuple):
    b: Builder
    n: Extent
    x: Value


def start(least=0, most=9, size=4):
    b, n = Builder(), symbol(Dimension("n", least, most, size))
    return Model(b, n, b.input("x", [2, n], F32))


def numbers(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_equal(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def written_at(x, columns, values):
    y = x.copy()
    y[[0, 1], columns] = values
    return y


# The least size that each needs, what the builder writes, and what NumPy computes.
CASES = {
    "rest": (0, lambda m: narrow(m.x, 1, 2, maximum(m.n - 2, 0)), lambda x: x[:, 2:]),
    "flip": (0, lambda m: flip(m.x, 1), lambda x: x[:, ::-1]),
    "tail": (0, lambda m: narrow(m.x, 1, m.n - minimum(m.n, 3), minimum(m.n, 3)), lambda x: x[:, -3:]),
    "ends": (2, lambda m: take(m.x, 1, [-2, -1, 0]), lambda x: x[:, [-2, -1, 0]]),
    "pad after": (
        0,
        lambda m: m.b.pad(m.x, [0, 1], [1, -m.n % 4], 5),
        lambda x: np.pad(x, [(0, 1), (1, -x.shape[1] % 4)], constant_values=5),
    ),
    "pad before": (
        0,
        lambda m: m.b.pad(m.x, [0, m.n // 2], [0, 1]),
        lambda x: np.pad(x, [(0, 0), (x.shape[1] // 2, 1)]),
    ),
    "flatten": (0, lambda m: m.b.reshape(m.b.transpose(m.x, [1, 0]), [-1]), lambda x: x.T.reshape(-1)),
    "sizes": (
        0,
        lambda m: m.n * m.x + m.b.cast(counting(m.x, 1, DType.i32, m.n // 2), F32),
        lambda x: x.shape[1] * x + np.arange(x.shape[1]) + x.shape[1] // 2,
    ),
    "sum": (0, lambda m: reduce("sum", m.x, [1]), lambda x: x.sum(1, keepdims=True)),
    "any": (0, lambda m: reduce("max", m.b.compare("gt", m.x, 1), [1]), lambda x: (x > 1).any(1)[:, None]),
    "all": (0, lambda m: reduce("min", m.b.compare("lt", m.x, 1), [1]), lambda x: (x < 1).all(1)[:, None]),
    "exclusive scan": (0, lambda m: scan("sum", m.x, 1, exclusive=True), lambda x: x.cumsum(1) - x),
    "smaller half": (
        0,
        lambda m: top_k(m.x, m.n // 2, 1, largest=False)[0],
        lambda x: np.sort(x)[:, : x.shape[1] // 2],
    ),
    "elements": (
        0,
        lambda m: read(m.x, on_every_axis(m.x, m.b.argmax(m.x, 0), 0)),
        lambda x: x.max(0, keepdims=True),
    ),
    "known elements": (
        3,
        lambda m: write(m.x, [np.array([0, 1]), np.array([-3, 1])], m.b.constant(7, F32)),
        lambda x: written_at(x, [-3, 1], 7),
    ),
}


@pytest.mark.parametrize("runner", ["reference", "sim"])
@pytest.mark.parametrize("least", sorted({case[0] for case in CASES.values()}))
def test_composites_at_every_size(runner, least):
    cases = {name: case for name, case in CASES.items() if case[0] == least}
    m = start()
    model = ferrule.compile(
        m.b.finish({name: ours(m) for name, (_, ours, _) in cases.items()}), device=runner
    )
    for size in range(least, 10):
        model.run(given := numbers(2, size))
        for name, (_, _, theirs) in cases.items():
            assert_equal(model.get_output(name), theirs(given))
    if least:
        with pytest.raises(InputError, match=r"\bn\b"):
            model(numbers(2, least - 1))


def test_types_are_written_at_sizes_that_fit():
    b, n, x = start(size=0)
    text = b.finish({"y": b.reshape(x, [2, n // 4, 4])}).text
    assert 'tensor<2x4xf32> {net.name = "x", net.dims = ["", "n"]}' in text
    assert 'attributes {net.ranges = {"n" = [0, 9]}, net.when = ["n % 4 == 0"]}' in text
    assert 'net.reshape %0 {net.dims = ["", "n // 4", ""]} : (tensor<2x4xf32>) -> tensor<2x1x4xf32>' in text


def test_sizes_that_do_not_fit_are_refused_with_the_condition(device):
    b, n, x = start(size=3)
    network = b.finish({"y": b.reshape(x, [2, n // 4, 4])})
    model = pickle.loads(pickle.dumps(ferrule.compile(network, device=device)))
    assert_equal(model(numbers(2, 8)), numbers(2, 2, 4))
    with pytest.raises(InputError, match=r"needs sizes at which .*n.*, got n = 6"):
        model(numbers(2, 6))


def test_an_input_may_have_a_derived_extent(device):
    b, n, x = start()
    wider = b.input("wider", [2 * n + 1], F32)
    model = ferrule.compile(b.finish({"y": x + narrow(wider, 0, 1, n, 2)}), device=device)
    for size in 9, 0, 1:
        x, wider = numbers(2, size), numbers(2 * size + 1)
        assert_equal(model(x, wider), x + wider[1::2])
    with pytest.raises(InputError, match=r"must have the shape \[2\*n\+1\], got \[4\]"):
        model(x, numbers(4))


def test_branches_share_weights_and_keep_their_constants_apart(device):
    gain, tables = (
        numbers(40),
        {"one": numbers(2, 20)[0], "even": numbers(2, 20)[1], "odd": numbers(2, 20)[0]},
    )

    def branch(kind, least, most):
        b = Builder([Dimension("n", least, most, 4)])
        x = b.input("x", [Axis("n")], F32)
        b.assume(equal(x.size % 2, int(kind != "even")))
        y = x * narrow(b.weight("gain", gain), 0, 0, x.size) + narrow(b.constant(tables[kind]), 0, 0, x.size)
        return b.finish({"y": b.concat([y, y], 0) if kind == "odd" else y})

    network = branches([branch("one", 1, 1), branch("even", 2, 12), branch("odd", 3, 9)])
    assert len(network.weights) == 3
    model = ferrule.compile(network, device=device)
    for size, kind in (12, "even"), (1, "one"), (9, "odd"), (2, "even"):
        y = numbers(size) * gain[:size] + tables[kind][:size]
        assert_equal(model(numbers(size)), np.tile(y, 2) if kind == "odd" else y)
    with pytest.raises(InputError, match="got n = 11"):
        model(numbers(11))


def test_branches_must_be_alike():
    def branch(finish):
        b, _, x = start()
        return b.finish({"y": finish(b, x)})

    with pytest.raises(ModelError, match="element type or rank"):
        branches([branch(lambda _, x: x), branch(lambda b, x: b.reshape(x, [-1]))])
    with pytest.raises(ModelError, match="different weights named 'w'"):
        branches([branch(lambda b, x, w=w: x * b.weight("w", np.float32(w))) for w in (1, 2)])


def test_a_dimension_whose_name_spells_an_expression(device):
    b, n, x = start()
    other = b.input("other", [symbol(Dimension("n + 1", 1, 9, 5))], F32)
    network = b.finish(
        {"y": b.broadcast(b.reduce("sum", x, [0, 1]), [n + 1]), "z": b.reshape(other, [1, -1])}
    )
    y, z = ferrule.compile(network, device=device)(numbers(2, 2), numbers(7))
    assert (y.shape, z.shape) == ((3,), (1, 7))


@pytest.mark.parametrize(
    ("build", "saying"),
    [
        (lambda m: m.x + m.b.input("y", [m.n + 1], F32), "do not broadcast"),
        (lambda m: m.b.reshape(m.x, [2 * m.n + 1]), "cannot reshape"),
        (lambda m: take(m.x, 1, [9]), "out of range"),
        (lambda m: narrow(m.x, 1, m.n, 1), "leave a dimension of n"),
        (lambda m: m.b.input("y", [m.n * m.n], F32), "a multiple of one dimension"),
        (lambda m: m.b.input("y", [symbol(Dimension("n", 1, 3, 2))], F32), "two dimensions are named"),
        (lambda m: [m.b.assume(condition(sign, m.n, 5)) for sign in "<>"], "no sizes at which n >= 6"),
        (lambda m: m.b.assume(equal(m.n, 0)) or m.b.finish({"y": m.x}), "empty tensors"),
    ],
)
def test_what_can_never_hold_is_refused(build, saying):
    with pytest.raises(ModelError, match=saying):
        build(start())


@pytest.mark.parametrize(
    "build",
    [
        lambda m: m.b.random(m.b.state("generator", [1, 0]), m.x.shape, stream=0),
        lambda m: m.b.loop(m.n + 1, lambda _, y: y, m.x),
        lambda m: m.b.finish({"y": m.x}, {m.b.state("last", numbers(2, 4)): m.x}),
        lambda m: m.b.max_pool(m.b.reshape(m.x, [1, 2, m.n]), [m.n + 1], [1]),
    ],
)
def test_what_needs_a_number_says_which_dimension_cannot_vary(build):
    with pytest.raises(CannotVaryError, match="dimension 'n' cannot vary"):
        build(start())


@pytest.mark.parametrize(
    ("columns", "expected", "ops"),
    [
        (lambda m, i: narrow(i, 1, 0, m.n - 1) + 0, lambda x: x[:, :-1], set()),
        (lambda m, i: narrow(i, 1, 1, m.n - 1), lambda x: x[:, 1:], {"gather"}),
        (lambda m, i: m.n - 1 - i, lambda x: x[:, ::-1], {"gather"}),
        (lambda m, i: m.b.reshape(i, [m.n, 1, 1]), lambda x: x.T[:, :, None], {"gather"}),
        (lambda _, i: i - 1, lambda x: np.roll(x, 1, 1), {"gather", "select"}),
        (lambda _, i: i + 1, lambda x: np.c_[x[:, 1:], [np.nan] * 2], {"gather", "select"}),
    ],
    ids=["corner", "shifted", "reversed", "transposed", "negative", "beyond"],
)
def test_a_read_at_positions_that_follow_from_sizes_does_only_what_it_must(columns, expected, ops):
    m = start(least=2)
    network = m.b.finish({"y": read(m.x, [m.b.iota([2, 1], 0), columns(m, m.b.iota([1, m.n], 1))])})
    assert {op for op in ("gather", "select") if f"net.{op}" in network.text} == ops
    assert_equal(ferrule.compile(network, device="reference")(numbers(2, 5)), expected(numbers(2, 5)))
