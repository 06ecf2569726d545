"""Models that change their buffers, their attributes or their inputs."""

import copy
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn, randn, tensor, zeros
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness.modules import Holder, compiled, with_buffers
from harness.translation import check_calls, check_refused

pytestmark = pytest.mark.usefixtures("seeded")


def caches(self, x, at):
    before = self.keys.sum(1)
    self.keys[:, at] = x
    self.sums.index_add_(1, at, x)
    self.window.copy_(torch.cat([self.window[:, 2:], x], 1))
    self.count += 1
    return before, self.keys * self.count, self.sums + self.window


def cached():
    return with_buffers(
        caches, keys=randn(2, 9, 8), sums=zeros(2, 9, 8), window=zeros(2, 9, 8), count=tensor(0)
    )


CALLS = [(randn(2, 2, 8), tensor(at)) for at in ([0, 1], [4, 4], [8, 1])]


def test_buffers_are_states(device):
    ours = check_calls(cached(), *CALLS, device=device)
    assert ours.get_weights()["count"] == len(CALLS)


def test_a_write_costs_what_it_writes():
    def write(self, x, at):
        return self.cache.index_copy_(0, at, x)[at - 1]

    ours = compiled(with_buffers(write, cache=zeros(1 << 14, 64)), randn(1, 64), tensor([5]))
    assert all(kernel["blocks"] == 1 for kernel in ours.info()["kernels"])
    assert ours.info()["workspace_bytes"] < 1 << 12


def test_reset_and_save(device):
    ours = compiled(cached(), *CALLS[0], device=device)
    first = ours(*CALLS[0])
    ours.save("later.ferrule")
    second = ours(*CALLS[1])
    ours.set_weights({"count": tensor(7)})
    ours.reset()
    assert_close([ours(*CALLS[0]), ours(*CALLS[1])], [first, second], rtol=0, atol=0)
    assert_close(ferrule.load("later.ferrule", device)(*CALLS[1]), second, rtol=0, atol=0)


def test_state_with_dynamic_shapes():
    def forward(self, x):
        self.total = self.total + x.sum(0)
        return x - self.total

    calls = [(randn(rows, 4),) for rows in (3, 1, 7)]
    check_calls(Holder(forward, total=zeros(4)), *calls, dynamic_shapes=(({0: Dim("rows", max=8)},),))


def update(cache, x):
    cache[1] += x[0]
    return cache.sum(0)


def test_inputs_are_updated_for_the_caller(device):
    cache, x = randn(3, 4), randn(1, 4)
    ours = check_calls(update, (cache, x), (cache.t().contiguous().t(), x), device=device)
    array, expected = cache.numpy().copy(), cache.clone()
    ours.run(array, x.numpy())
    update(expected, x)
    assert_close(torch.from_numpy(array), expected)
    ours.replay()
    assert_close(torch.from_numpy(ours.get_output()), update(expected, x))


def test_an_updated_input_must_have_memory_of_its_own():
    ours, both = compiled(Holder(lambda _, *x: update(*x)), randn(3, 4), randn(1, 4)), randn(4, 4)
    with pytest.raises(ferrule.InputError, match="shares memory"):
        ours(both[:3], both[2:3])
    with pytest.raises(ferrule.InputError, match="can be written"):
        ours(both[0].expand(3, 4), both[1:2])
    with pytest.raises(ferrule.InputError, match="can be written"):
        ours(np.broadcast_to(np.float32(0), (3, 4)), both[1:2])
    expected = update(both[:3].clone(), both[3:])
    assert_close(ours(both[:3], both[3:]), expected)


def test_the_backend_runs_a_graph_that_only_updates():
    def only_update(cache, x):
        cache[1] += x

    cache = zeros(3, 4)
    torch.compile(only_update, backend="ferrule", options={"device": "reference"})(cache, torch.ones(4))
    assert cache.sum(1).tolist() == [0, 4, 0]


def recur(self, x):
    self.h, self.c = self.cell(x, (self.h, self.c))
    return self.h


def in_an_object(self, x):
    self.box.cache.index_copy_(0, self.box.at % 2, x)
    self.box.at += 1
    return self.alias.sum(0)


def delay(self, x):
    self.line.append(x)
    return self.line.popleft()


def assign(self, x):
    self.total = self.total + x
    return self.total


def aliased(view):
    box = SimpleNamespace(cache=zeros(2, 4), at=tensor([0]))
    return Holder(in_an_object, box=box, alias=view(box.cache))


HIDDEN = {
    "attributes that start as one tensor": lambda: Holder(
        recur, cell=nn.LSTMCell(4, 4), h=(h := zeros(1, 4)), c=h
    ),
    "a cache object": lambda: aliased(lambda cache: cache),
    "a delay line": lambda: Holder(delay, line=deque([zeros(1, 4)] * 2)),
    "an inner buffer that is assigned": lambda: nn.Sequential(with_buffers(assign, total=zeros(1, 4))),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_state_of_a_fixed_shape(name):
    model, calls = HIDDEN[name](), [(randn(1, 4),) for _ in range(4)]
    twin = copy.deepcopy(model)
    check_calls(model, *calls)
    assert dict(model.named_buffers()).keys() == dict(twin.named_buffers()).keys()
    assert_close([model(*x) for x in calls], [twin(*x) for x in calls])


def test_a_kept_view_of_hidden_state_is_refused():
    check_refused("keeps state", aliased(lambda cache: cache[1:]), randn(1, 4))


def counting(self, x):
    row = x[self.count % 4] * self.count.item()
    self.count += 1
    return row


def warming_up(self, x):
    self.count += 1
    return x if self.count < 100 else -x


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "keep", [setattr, lambda *place: nn.Module.register_buffer(*place, persistent=False)]
)
def test_a_state_is_never_taken_for_a_constant(keep, mode):
    def make(function):
        keep(model := Holder(function), "count", tensor(1))
        return model

    with mode():
        check_calls(make(counting), *[(randn(4, 2),)] * 3)
        check_refused("depends on a tensor's values|keeps state", make(warming_up), randn(2))


def test_tracing_leaves_a_large_attribute_as_it_was():
    def decay(self, x):
        self.trace *= 0.5
        return x * self.trace[-1]

    model = Holder(decay, trace=torch.ones((1 << 20) + 1))
    check_calls(model, (randn(2),), (randn(2),))
    assert model.trace.unique().tolist() == [1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.int32, torch.float8_e4m3fn])
@pytest.mark.parametrize("rows", [slice(None), 0], ids=["whole", "broadcast"])
def test_a_last_copy_converts_to_the_type_of_its_target(dtype, rows):
    def keeping(self, x, out):
        y = self.kept.float() + out.float()
        self.kept.copy_(x[rows])
        out.copy_(x[rows] * 2)
        return y

    x, empty = torch.linspace(-9, 9, 8).view(2, 4), torch.zeros(2, 4).to(dtype)
    model, out = with_buffers(keeping, kept=empty.clone()), empty.clone()
    found = compiled(model, x, empty)
    found.set_input(x, empty)
    for _ in range(2):
        found.replay()
        assert torch.equal(found.get_output(), model(x, out))
