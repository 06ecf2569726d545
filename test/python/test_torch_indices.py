"""Indices that PyTorch rejects: a read gives NaN or 0, a write is dropped, and a constant is refused."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

import ferrule
from harness.modules import compiled, with_buffers
from harness.training import UNUSED, OfParameters, compile_step, first_gradients, weighted_sum
from harness.translation import run
from models import Function

X = torch.arange(1.0, 13).view(3, 4)
GOOD, NEGATIVE = tensor([2, 0, 1]), tensor([2, -2, 1])

# Each gives one result, or one row, for each of three indices.
READS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_i32": lambda x, i: F.embedding(i.int(), x),
    "index_select": lambda x, i: x.index_select(1, i).T,
    "gather": lambda x, i: x.gather(1, i[:, None]),
    "gather_of_whole_rows": lambda x, i: x.gather(0, i[:, None].expand(-1, 4)),
    "gather_of_whole_columns": lambda x, i: x.gather(1, i.expand(3, -1)).T,
    "gather_of_a_row": lambda x, i: x[0].gather(0, i),
    "take_along_dim": lambda x, i: x.take_along_dim(i),
    "nll_loss": lambda x, i: F.nll_loss(x, i, reduction="none"),
    "nll_loss2d": lambda x, i: F.nll_loss(x[..., None, None], i[:, None, None], reduction="none"),
    "cross_entropy": lambda x, i: F.cross_entropy(x, i, x[0], reduction="none", label_smoothing=0.1),
    "multi_margin_loss": lambda x, i: F.multi_margin_loss(x, i, reduction="none"),
    "multilabel_margin_loss": lambda x, i: F.multilabel_margin_loss(
        x, F.pad(i[:, None], (0, 3), value=-1), reduction="none"
    ),
}
# Each writes one row of `rows` for each index.
WRITES = {
    "scatter": lambda x, i, rows: x.scatter(0, i[:, None].expand(-1, 4), rows),
    "scatter_value": lambda x, i, _: x.scatter(0, i[:, None], -1),
    "scatter_add": lambda x, i, rows: x.scatter_add(0, i[:, None].expand(-1, 4), rows),
    "index_add": lambda x, i, rows: x.index_add(0, i, rows, alpha=2),
    "index_copy": lambda x, i, rows: x.index_copy(0, i, rows),
}


def with_each(functions):
    return lambda *inputs: {name: function(*inputs) for name, function in functions.items()}


@pytest.mark.parametrize("wrong", [-2, -(2**20), 12])
def test_a_read_gives_nan(wrong, device):
    expected = with_each(READS)(X, GOOD)
    for result in expected.values():
        result[1] = torch.nan
    actual = run(with_each(READS), X, tensor([2, wrong, 1]), device=device)
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_a_read_of_integers_gives_zero(device):
    picked, classes = run(lambda x, i: (x.gather(0, i), F.one_hot(i, 3)), GOOD + 5, NEGATIVE, device=device)
    assert picked.tolist() == [6, 0, 5]
    assert classes.tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("wrong", [-3, -1, 3])
def test_a_write_is_dropped(wrong, device):
    actual = run(with_each(WRITES), X, tensor([2, 1, wrong]), -X, device=device)
    torch.testing.assert_close(actual, with_each(WRITES)(X, tensor([2, 1]), -X[:2]))


@pytest.mark.parametrize("shape", [(3, 3, 3), (1, 3, 3), (3, 3, 1)])
def test_a_gather_whose_index_repeats_along_any_axes(shape):
    def every_gather(x, *indices):
        return [x.gather(dim, (i % x.shape[dim]).expand(shape)) for dim in range(-3, 3) for i in indices]

    torch.manual_seed(0)
    indices = [torch.randint(3, own) for own in set(itertools.product(*({1, size} for size in shape)))]
    inputs = (torch.randn(shape), *indices)
    found = ferrule.compile(Function(every_gather), inputs, device="reference")(*inputs)
    torch.testing.assert_close(list(found), every_gather(*inputs), atol=0, rtol=0)


def test_unpooling_stays_in_its_plane():
    x, indices = torch.ones(1, 2, 1, 2), tensor([[[[0, 9]], [[-1, 3]]]])
    assert run(lambda x, i: F.max_unpool2d(x, i, 2), x, indices).flatten().nonzero().tolist() == [[0], [11]]


@pytest.mark.parametrize("name", [*READS, *WRITES])
def test_a_constant_is_refused(name):
    def function(x):
        return READS[name](x, NEGATIVE) if name in READS else WRITES[name](x, NEGATIVE, x)

    with pytest.raises(ferrule.UnsupportedError, match="an index is negative"):
        run(function, X)


def test_a_constant_class_of_one_hot_is_refused():
    with pytest.raises(ferrule.ModelError, match="one_hot"):
        run(lambda x: x * F.one_hot(NEGATIVE, 4), X)


def test_a_constant_class_is_refused_in_training():
    model = OfParameters(lambda x: F.cross_entropy(x, NEGATIVE), X)
    with pytest.raises(ferrule.UnsupportedError, match="out of range for 4 classes"):
        compile_step(model, weighted_sum, torch.optim.SGD(model.parameters()), (UNUSED, UNUSED))


def test_a_negative_token_trains_no_row():
    model, batch = nn.Embedding(3, 4), (tensor([0, -1]), torch.ones(2, 4))
    step = compile_step(model, weighted_sum, torch.optim.SGD(model.parameters(), 1, 0.9), batch)
    assert step(*batch).isnan()
    assert first_gradients(step)["weight"][:, 0].tolist() == [1, 0, 0]


def test_other_ops_count_from_the_end():
    def wrapping(x, i):
        return [
            *(x[i], x[i, i], x.take(i), x.index_put((i[1:2],), x[0]), x.index_fill(1, i, 7)),
            *(x.index_fill(-2, i[1], x[0, 1]), F.nll_loss(x, i, ignore_index=-2)),
        ]

    actual = run(lambda x, i: wrapping(x, i) + wrapping(x, NEGATIVE), X, NEGATIVE)
    torch.testing.assert_close(actual, wrapping(X, NEGATIVE) * 2)


def test_a_tensor_with_no_dimensions_is_an_index(device):
    def indexing(x, i, rows):
        y, z = x.clone(), x.clone()
        y[i], y[:, i, 1:], y[..., i] = 7, x[:, 0, :1], x[..., 0]
        y[rows[:2], i] = -x[:2, 0]
        z[None, :, i] += 1
        z[i][i - 1] = 0
        return x[i], x[None, ..., i], x[i, :, rows], x[rows, i], x[i, i], x[True, [0, 1], i], y, z

    x = torch.randn(3, 4, 5)
    ours = ferrule.compile(Function(indexing), (x, tensor(1), GOOD), device=device)
    for i in map(tensor, [2, -1]):
        torch.testing.assert_close(ours(x, i, GOOD), indexing(x, i, GOOD))


def test_such_an_index_writes_to_a_state(device):
    def remembering(self, row):
        self.cache[:, self.position % 3] = row
        self.position += 1
        return self.cache.cumsum(1)

    model = with_buffers(remembering, cache=torch.zeros(2, 3, 4), position=tensor(0))
    ours = compiled(model, torch.ones(2, 4), device=device)
    for row in torch.randn(5, 2, 4):
        torch.testing.assert_close(ours(row), model(row))
