"""An index out of range whose effect would outlast the call fails the run."""

import copy
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from torch import ones, tensor, zeros
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness import onnx_models
from harness.modules import Holder, compiled, with_buffers
from harness.translation import check, check_calls
from models import Function

pytestmark = pytest.mark.usefixtures("seeded_inference")

ROW = ones(1, 3)
PAGES = tensor([2, 0, 3, 1])
INTEGERS = tensor([1, 2, 3], dtype=torch.int32)


def out_of_range():
    return pytest.raises(ferrule.InputError, match=r"a write to a .* is out of range")


def in_a_loop(cache, at):
    def body(i, cache):
        return i + 1, cache.index_copy(0, at * i, ROW)

    cache.copy_(torch.while_loop(lambda i, _: i < 2, body, (tensor(0), cache))[1])


def in_a_branch(cache, at):
    cache.copy_(torch.cond(at.sum() != 1, lambda x: x.index_copy(0, at, ROW), lambda x: x + 1, (cache,)))


WRITES = {
    "index": lambda cache, at: cache.__setitem__(at, ROW),
    "two_indices": lambda cache, at: cache.__setitem__((at, at * 0), 1),
    "later_axis": lambda cache, at: cache.t().__setitem__((slice(None), at), 1),
    "scalar": lambda cache, at: cache.__setitem__(at[0], 1),
    "selection": lambda cache, at: cache.__setitem__((both := torch.cat([at, at * 0 + 99]))[both < 99], 1),
    "accumulate": lambda cache, at: cache.index_put_((at,), ROW, accumulate=True),
    "index_copy": lambda cache, at: cache.index_copy_(0, at, ROW),
    "index_add": lambda cache, at: cache.index_add_(0, at.int(), ROW),
    "index_fill": lambda cache, at: cache.index_fill_(0, at, 1),
    "index_reduce": lambda cache, at: cache.index_reduce_(0, at, ROW, "amax"),
    "scatter": lambda cache, at: cache.scatter_(0, at.expand(1, 3), ROW),
    "scatter_add": lambda cache, at: cache.scatter_add_(-2, at.expand(1, 3), ROW),
    "scatter_reduce": lambda cache, at: cache.scatter_reduce_(0, at.expand(1, 3), ROW, "mean"),
    "added_later": lambda cache, at: cache.add_(torch.zeros_like(cache).index_add(0, at, ROW)),
    "wide_remainder": lambda cache, at: cache.__setitem__(at % 5, ROW),
    "put": lambda cache, at: cache.put_(at * 3, ones(1)),
    "pages": lambda cache, at: cache.__setitem__(PAGES[at], ROW),
    "gathered_pages": lambda cache, at: cache.__setitem__(PAGES.gather(0, at), ROW),
    "one_page": lambda cache, at: cache.__setitem__(PAGES[at[0]], 1),
    "loop": in_a_loop,
    "branch": in_a_branch,
}


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("name", WRITES)
def test_a_run_fails_just_where_pytorch_does(name):
    def forward(self, at):
        WRITES[name](self.cache, at)
        return self.cache.sum(1).argmax()

    model = with_buffers(forward, cache=zeros(4, 3))
    ours, failures = compiled(model, tensor([0])), 0
    for at in tensor([[3], [4], [-1], [-4], [-5]]):
        ours.reset()
        twin = copy.deepcopy(model)
        try:
            twin(at)
        except (IndexError, RuntimeError):
            failures += 1
            with out_of_range():
                ours(at)
        else:
            ours(at)
            assert_close(ours.get_weights()["cache"], twin.cache.numpy())
    assert failures


def test_a_replay_shows_it_and_keeps_the_cache(device):
    def append(self, x):
        self.cache[self.count] = x
        self.count += 1
        return self.cache.sum(0)

    ours = compiled(with_buffers(append, cache=zeros(2, 3), count=tensor([0])), ROW, device=device)
    ours.set_input(ROW)
    for total, fails in (1, False), (2, False), (torch.nan, True):
        ours.replay()
        assert_close(ours.get_output(), ones(3) * total, equal_nan=True)
        assert ours.get_output("$wrong_size") == fails
    assert (ours.get_weights()["cache"] == 1).all()


def test_an_updated_input_keeps_its_values(device):
    cache = zeros(4, 3)
    model = Function(lambda cache, at: cache.index_copy_(0, at, ROW).sum(0))
    ours = compiled(model, cache.clone(), tensor([0]), device=device)
    with out_of_range():
        ours.run(cache, tensor([4]))
    assert not cache.any()
    assert not ours.get_output("inputs_0.updated").any()


def test_with_dynamic_shapes():
    def append(self, x):
        self.cache[self.count + torch.arange(x.shape[0])] = x
        self.count += x.shape[0]
        return self.cache.sum(0)

    model, axes = with_buffers(append, cache=zeros(6, 3), count=tensor(0)), {0: Dim("rows", max=4)}
    ours = check_calls(model, (ones(3, 3),), (ones(2, 3),), dynamic_shapes=((axes,),))
    with out_of_range():
        ours(ones(2, 3))


def test_an_index_that_is_repeated_no_times_is_not_used():
    def add(self, x, at):
        return self.cache.index_add_(0, at.expand(x.shape[0]), x).sum(0)

    calls = (ones(2, 3), tensor([1])), (ones(0, 3), tensor([4]))
    axes = {0: Dim("rows", min=0, max=4)}
    check_calls(with_buffers(add, cache=zeros(4, 3)), *calls, dynamic_shapes=((axes, None),))


def test_a_ring_buffer_needs_no_check():
    def note(self, at):
        self.frames[at % 4] = ROW
        return self.frames.sum(1)

    ours = check_calls(with_buffers(note, frames=zeros(4, 3)), (tensor([9]),), (tensor([-6]),))
    assert len(ours.info()["outputs"]) == 1


def llama_with_cache(layers):
    config = transformers.LlamaConfig(
        vocab_size=16, hidden_size=16, intermediate_size=16, num_hidden_layers=layers, num_attention_heads=2
    )
    cache = transformers.StaticCache(config, max_cache_len=2)
    cache.early_initialization(1, 2, 8, torch.float32, torch.device("cpu"))

    def step(self, token):
        return self.model(token, past_key_values=self.cache).logits

    return Holder(step, model=transformers.LlamaForCausalLM(config), cache=cache)


def test_a_static_cache_of_transformers_that_is_full():
    token = tensor([[3]])
    ours = check_calls(llama_with_cache(1), (token,), (token,))
    with out_of_range():
        ours(token)


def test_the_checks_of_all_layers_share_a_launch():
    model = llama_with_cache(3)
    checked = compiled(model, tensor([[3]])).info()["launches"]
    with mock.patch("ferrule.from_torch.importer.lasting_accesses", return_value=()):
        unchecked = compiled(model, tensor([[3]])).info()["launches"]
    assert len(checked) == len(unchecked) + 1


def test_integer_zeros_that_are_added_still_promote_and_broadcast():
    check(lambda x: (torch.arange(1) + x, x + zeros(2, 1, dtype=torch.long), (x > 1) + tensor([0])), INTEGERS)


def test_a_training_step_gives_a_loss_of_nan():
    def remember(self, x, at):
        y = self.layer(x)
        self.queue[at] = y.detach()
        return y.square().mean()

    model = with_buffers(remember, queue=zeros(4, 3))
    model.layer = torch.nn.Linear(3, 3)
    with torch.enable_grad():
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        step = ferrule.compile_training(model, None, optimizer, (ROW, tensor([0])), device="reference")
        assert step(ROW, tensor([3])).isfinite()
        assert step(ROW, tensor([4])).isnan()


def test_through_the_backend():
    torch.compiler.reset()
    write = torch.compile(
        lambda cache, at: cache.index_copy_(0, at, ROW).sum(0), backend="ferrule", options={"device": "sim"}
    )
    cache = zeros(4, 3)
    assert_close(write(cache, tensor([3])), ROW[0])
    with out_of_range():
        write(cache, tensor([4]))


def test_through_the_backend_with_gradients():
    def remember(self, x, at):
        self.queue[at] = (y := self.layer(x)).detach()
        return (y * self.queue.sum(0)).sum()

    torch.compiler.reset()
    model = with_buffers(remember, queue=zeros(4, 3))
    model.layer = torch.nn.Linear(3, 3)
    twin, ours = copy.deepcopy(model), torch.compile(model, backend="ferrule", options={"device": "sim"})
    with torch.enable_grad():
        for at in tensor([[3], [-2]]):
            ours(ROW, at).backward()
            twin(ROW, at).backward()
        with out_of_range():
            ours(ROW, tensor([4]))
    assert_close([model.queue, model.layer.weight.grad], [twin.queue, twin.layer.weight.grad])


CACHE = "float[1, 4, 3] past, float[1, 1, 3] x, int64[1] at"


def test_a_constant_onnx_position_is_refused():
    text = f"g ({CACHE}) => (float[1, 4, 3] y) <int64[1] k = {{4}}> {{ y = TensorScatter(past, x, k) }}"
    assert "out of range" in str(onnx_models.refused(onnx_models.parse(text, 24)))


def test_an_onnx_cache_in_a_branch():
    text = f"""g ({CACHE}, bool writes) => (float[1, 4, 3] y) {{
        y = If(writes) <
            then_branch = a () => (float[1, 4, 3] u) {{ u = TensorScatter(past, x, at) }},
            else_branch = b () => (float[1, 4, 3] v) {{ v = Neg(past) }}>
    }}"""
    ours = onnx_models.compiled(onnx_models.parse(text, 24))
    inputs = np.ones((1, 4, 3), np.float32), ROW[None].numpy(), np.int64([4])
    assert (ours(*inputs, np.array(False)) == -1).all()
    with out_of_range():
        ours(*inputs, np.array(True))


@pytest.mark.parametrize(
    ("write", "states", "good", "bad"),
    [
        ("p = TensorScatter(past, x, at)\n present = Identity(p)", None, [0, 3], [-1, 4]),
        ("present = TensorScatter(past, x, at)", {"past": "present"}, [0, 3], [-1, 4]),
        (
            "i = Expand(at, shape)\n present = ScatterElements<axis = 1>(past, i, x)",
            {"past": "present"},
            [-4, 3],
            [-5, 4],
        ),
    ],
)
def test_onnx_caches(write, states, good, bad):
    text = f"""g ({CACHE})
        => (float[1, 4, 3] present, int64[1, 1, 3] last, float[1, 4, 3] y) <int64[3] shape = {{1, 1, 3}}> {{
        {write}
        last = ArgMax<axis = 1>(present)
        y = Neg(present)
    }}"""
    ours = onnx_models.compiled(onnx_models.parse(text, 24), states=states)
    inputs = [*([] if states else [np.zeros((1, 4, 3), np.float32)]), np.ones((1, 1, 3), np.float32)]
    for at in good:
        ours.reset()
        assert (ours(*inputs, np.int64([at]))[-2] == at % 4).all()
    for at in bad:
        ours.reset()
        with out_of_range():
            ours.run(*inputs, np.int64([at]))
        assert np.isnan(ours.get_output("y")).all()
        assert not (ours.get_weights()["past"] if states else ours.get_output("present")).any()
