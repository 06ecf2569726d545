"""Training loops around `torch.compile`."""

import contextlib
import copy
import multiprocessing

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from harness.backend import assert_agree, leaf, with_backend


class Perceptron(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(4, 6), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.hidden(x).tanh())


def train(run, model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for x in batches:
        optimizer.zero_grad()
        run(x).square().mean().backward()
        optimizer.step()
    return model.state_dict()


def test_a_loop_compiles_each_pass_once(device, place, compiled_ranges):
    def loop(run, model):
        optimizer = torch.optim.AdamW(model.parameters(), 0.1)
        for first, second in batches:
            optimizer.zero_grad()
            early, late = run(first), run(second)  # The second call must leave alone what the first saved.
            late.sum().backward()
            early.square().sum().backward(retain_graph=True)
            early.sin().sum().backward()
            optimizer.step()
        return model.state_dict()

    theirs, batches = Perceptron().to(place), torch.randn(2, 2, 3, 4, device=place)
    ours = copy.deepcopy(theirs)
    compiled = with_backend(ours, device)
    assert_agree(loop(compiled, ours), loop(theirs, theirs))
    assert len(compiled_ranges) == 2
    with torch.no_grad():
        assert_agree(compiled(batches[0, 0]), theirs(batches[0, 0]))


def test_a_third_shape_brings_passes_for_all_batches_and_lengths(device, place, compiled_ranges):
    theirs = nn.Sequential(nn.Linear(4, 6), nn.Tanh()).to(place)
    shapes = (5, 7), (2, 7), (5, 7), (3, 6), (7, 2), (6, 9)
    ours, batches = copy.deepcopy(theirs), [torch.randn(*shape, 4, device=place) for shape in shapes]
    assert_agree(
        train(with_backend(ours, device, dynamic=True), ours, batches), train(theirs, theirs, batches)
    )
    assert [len(ranges) for ranges in compiled_ranges] == [0, 0, 0, 0, 2, 2]


def noisy(x):
    """It is linear in `x`, so the gradient of its sum, times `x`, is the result again."""
    return F.dropout(x, 0.25) * x.new_empty(x.shape[0], 1).bernoulli_(0.75)


@pytest.mark.parametrize("where", ["inside", "outside"])
def test_masks_agree_between_the_passes_under_a_checkpoint(device, place, where):
    if where == "inside":
        run = with_backend(lambda x: checkpoint(noisy, x, use_reentrant=False), device)
    else:  # This runs one graph under no_grad, and then another one with gradients.
        run = lambda x: checkpoint(with_backend(noisy, device), x, use_reentrant=True)  # noqa: E731

    def seeded(seed):
        torch.manual_seed(seed)
        y = run(x)
        x.grad = None
        y.sum().backward()
        assert_agree(x.grad * x, y)
        return y

    x = leaf(32, 16, place=place)
    first = seeded(1)
    assert not torch.equal(run(x), first)
    assert torch.equal(seeded(1), first)
    assert 0.6 < first[first.any(1)].count_nonzero() / first[first.any(1)].numel() < 0.9


@contextlib.contextmanager
def noting_saved_shapes():
    shapes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: shapes.append(x.shape) or x, lambda x: x):
        yield shapes


def test_attention_saves_no_scores_and_drops_the_same_ones_in_both_passes(device, place):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=0.5)

    def both_ways(*tensors):
        return torch.cat([attend(*tensors), checkpoint(attend, *tensors, use_reentrant=False)])

    # With these values, the result is the matrix of shares.
    identity = torch.eye(8, device=place)[None, None].requires_grad_()
    q, k, v = tensors = leaf(1, 1, 6, 4, place=place), leaf(1, 1, 8, 4, place=place), identity
    with noting_saved_shapes() as saved:
        y = with_backend(both_ways, device)(*tensors)
    assert (1, 1, 6, 8) not in saved
    assert 24 < y.count_nonzero() < 72
    expected, gradient = torch.where(y == 0, 0, 2 * (q @ k.mT / 2).softmax(-1)) @ v, torch.randn_like(y)
    assert_agree(y, expected)
    assert_agree(*(torch.autograd.grad(each, tensors, gradient) for each in (y, expected)))


def test_cheap_values_and_checkpoints_are_not_saved(device, place):
    def model(x, up, down):
        hidden = checkpoint(lambda x: (x @ up).tanh() @ down, x, use_reentrant=False)
        return hidden.sin().cos().exp()

    arguments = leaf(3, 4, place=place), leaf(4, 9, place=place), leaf(9, 2, place=place)
    with noting_saved_shapes() as saved:
        y = with_backend(model, device)(*arguments)
    assert set(saved) <= {(3, 4), (4, 9), (9, 2), (3, 2)}
    assert len(saved) <= 4
    assert_agree(*(torch.autograd.grad(each.sum(), arguments) for each in (y, model(*arguments))))


def test_a_second_derivative_is_refused(device, place):
    x = leaf(3, place=place)
    y = with_backend(lambda x: x.sin(), device)(x).sum()
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        (y + slope.square().sum()).backward()


def train_one_rank(rank, model, batches):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    # Small buckets make Dynamo cut the graph, so that averaging overlaps the backward pass.
    dist._DEFAULT_FIRST_BUCKET_BYTES = 16
    wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=5e-5)
    compiled = torch.compile(wrapped, backend="ferrule", options={"device": "sim", "fallback": False})
    torch.save(train(compiled, model, batches.chunk(2, 1)[rank]), f"rank{rank}.pt")
    assert torch._dynamo.utils.counters["aot_autograd"]["ok"] > 1
    dist.destroy_process_group()


def test_two_ranks_match_one_process_with_twice_the_batch(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model, batches = Perceptron(), torch.randn(2, 6, 4)
    context = multiprocessing.get_context("spawn")
    ranks = [
        context.Process(target=train_one_rank, args=(rank, copy.deepcopy(model), batches)) for rank in (0, 1)
    ]
    try:
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(300)
        assert [rank.exitcode for rank in ranks] == [0, 0]
    finally:
        for rank in filter(context.Process.is_alive, ranks):
            rank.kill()
    expected = train(model, model, batches)
    assert_agree([torch.load(f"rank{rank}.pt") for rank in (0, 1)], [expected] * 2)


@torch.no_grad()
def test_a_compiled_optimiser_never_has_stale_parameters(device, place):
    parameter = nn.Parameter(torch.ones(3, device=place))
    optimizer = torch.optim.SGD([parameter], 0.5, foreach=False)
    step = torch.compile(optimizer.step, backend="ferrule", options={"device": device, "fallback": False})
    parameter.grad = torch.ones_like(parameter)
    for start in 4, 7:
        parameter.data.fill_(start)
        step()
        assert parameter.tolist() == [start - 0.5] * 3
