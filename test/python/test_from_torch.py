"""What the PyTorch importer makes of a model's arguments, state and names, and what it refuses."""

import pickle
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import ferrule
from ferrule.from_torch import expanded_ops, import_module, supported_ops
from models import Function

CHANNELS_LAST = (0, 2, 3, 1)


def compiled(model, inputs=None):
    return ferrule.compile(model, inputs, device="reference")


def refusals(model, *inputs):
    with pytest.raises(ferrule.UnsupportedError) as caught:
        import_module(model, inputs)
    return caught.value


def test_supported_ops_exist_in_pytorch():
    for name in [*supported_ops(), *(op for op in expanded_ops() if op.startswith("aten."))]:
        namespace, op, overload = name.split(".")
        assert hasattr(getattr(getattr(torch.ops, namespace), op), overload), name


def test_layers_stay_whole_and_keep_their_names():
    layers = OrderedDict(conv=nn.Conv1d(4, 4, 3), group_norm=nn.GroupNorm(2, 4), mish=nn.Mish())
    layers.update(batch_norm=nn.BatchNorm1d(4), gelu=nn.GELU(), max_pool=nn.MaxPool1d(2), silu=nn.SiLU())
    layers.update(linear=nn.Linear(3, 5), layer_norm=nn.LayerNorm(5), softmax=nn.Softmax(-1))
    model = nn.Sequential(OrderedDict(block=nn.Sequential(layers))).eval()

    imported = import_module(model, (torch.randn(1, 4, 8),))

    ops = [line.split() for line in imported.network.text.splitlines() if " = " in line and " loc(" in line]
    found = [(words[2], words[-1]) for words in ops if words[2] != "net.weight"]
    assert found == [(f"net.{name}", f'loc("block.{name}")') for name in layers]
    assert imported.unused_weights == {"block.batch_norm.num_batches_tracked"}
    assert imported.network.weights.keys() == model.state_dict().keys() - imported.unused_weights


def test_tied_weights_are_stored_once_and_can_be_replaced():
    def build():
        model = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 6))
        model[1].weight = model[0].weight
        return model.requires_grad_(False)

    tokens, other = torch.tensor([5, 0, 2]), build()
    assert import_module(build(), (tokens,)).network.weights.keys() == {"0.weight", "1.bias"}
    model = compiled(build(), (tokens,))
    model.set_weights(other.state_dict())
    assert_close(model(tokens), other(tokens))
    model.set_weights({"1.weight": other[1].weight.mul_(2)})
    assert_close(model(tokens), other(tokens))


def test_tensors_outside_the_state_dict_are_constants():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", torch.randn(20), persistent=False)
            self.shift = torch.randn(20, dtype=torch.float64)

        def forward(self, x):
            return x * self.scale + self.shift.exp().float()

    model, x = Model(), torch.randn(20)
    assert_close(compiled(model, (x,))(x), model(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_channels_last_is_declared_in_memory_order(dtype):
    conv = nn.Conv2d(3, 4, 3).to(dtype, memory_format=torch.channels_last).requires_grad_(False)
    x = torch.randn(2, 3, 5, 6, dtype=dtype).contiguous(memory_format=torch.channels_last)

    imported = import_module(conv, (x,))

    assert [*imported.input_orders.values(), *imported.output_orders.values()] == [CHANNELS_LAST] * 2
    assert imported.network.inputs[0].shape == (2, 5, 6, 3)
    assert_close(compiled(conv, (x,))(x), conv(x), atol=0.02, rtol=0.02, check_stride=True)


def test_one_example_given_twice_makes_two_inputs():
    a, b = torch.randn(2, 4)
    assert_close(compiled(Function(torch.sub), (a, a))(a, b), a - b)


def test_nested_arguments_and_results():
    class Model(nn.Module):
        def forward(self, pair, factor, x):
            return {"sum": pair[0] + pair[1] * factor, "rest": [None, 3, x]}

    a, b, x = torch.randn(3, 4)
    model = compiled(Model(), ((a, b), 2, x))

    assert_close(model((b, a), x=x, factor=2), Model()((b, a), 2, x))
    with pytest.raises(ferrule.InputError, match="compiled for factor=2, got 3"):
        model((a, b), 3, x)
    with pytest.raises(ferrule.InputError, match="pair, factor, x"):
        model(a, 2, x)


def test_empty_inputs_and_results_have_no_ports():
    def extend(cache, x):
        return cache.cos(), torch.cat([cache * 2, x]) + x[:0].sum(), x[:, :0] > 0

    cache, x = torch.ones(0, 3), torch.randn(2, 3)
    model = pickle.loads(pickle.dumps(compiled(Function(extend), (cache, x))))

    assert (len(model.info()["inputs"]), len(model.info()["outputs"])) == (1, 1)
    assert_close(model(cache, x), extend(cache, x))
    assert_close(model(cache.numpy(), x.numpy()), [each.numpy() for each in extend(cache, x)])
    with pytest.raises(ferrule.InputError, match=r"must be empty, of shape \[0, 3\], got \[2, 3\]"):
        model(x, x)


def test_exported_programs():
    linear, x = nn.Linear(4, 3).requires_grad_(False), torch.randn(2, 4)
    static = torch.export.export(linear, (x,))
    assert_close(compiled(static)(x), linear(x))
    assert_close(compiled(static.run_decompositions())(x), linear(x))

    dynamic, more = (
        torch.export.export(linear, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}]),
        x.repeat(3, 1),
    )
    assert_close(compiled(dynamic)(x), linear(x))
    assert_close(compiled(dynamic, (more,))(more), linear(more))
    with pytest.raises(ferrule.ModelError, match=r"the program takes f32 \[2, 4\]"):
        import_module(static, (more,))


def test_threads_import_at_once():
    def width(size):
        return import_module(nn.Linear(2, size), (torch.randn(2),)).network.outputs[0].shape[0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(width, [3, 4, 5])) == [3, 4, 5]


def test_an_index_out_of_range_names_no_other_element():
    def read_and_write(x, i):
        return x[i[0, :1] * 0 + 1, i[0]], x.gather(1, i), x.scatter(1, i, 9)

    x, indices = torch.arange(9.0).view(3, 3), torch.tensor([[3, -4, 1]])
    picked, gathered, written = compiled(Function(read_and_write), (x, indices))(x, indices)
    assert_close(picked, torch.tensor([torch.nan, torch.nan, 4]), equal_nan=True)
    assert_close(gathered, torch.tensor([[torch.nan, torch.nan, 1]]), equal_nan=True)
    assert_close(written, x.where(x != 1, 9))


def test_log_softmax_is_one_launch_and_as_close_as_pytorch(device):
    x = torch.tensor([[20.0, 0, 1], [0, 12, -3], [0.1, 0.2, 0.3]])
    model = ferrule.compile(nn.LogSoftmax(1), (x,), device=device, precision="strict")
    exact = x.double().log_softmax(1)
    assert (model(x) - exact).norm() <= 2 * (x.log_softmax(1) - exact).norm()
    assert len(model.info()["launches"]) == 1


def test_one_error_lists_every_unsupported_node():
    layers = OrderedDict(
        first=Function(torch.special.airy_ai),
        fine=nn.ReLU(),
        second=Function(torch.linalg.matrix_exp),
        third=nn.LayerNorm(4, eps=-1),
    )
    error = refusals(nn.Sequential(layers), torch.randn(1, 4, 4))
    assert [(op, node) for op, node, _ in error.ops] == [
        ("aten.special_airy_ai.default", "special_airy_ai in first"),
        ("aten.linalg_matrix_exp.default", "linalg_matrix_exp in second"),
        ("aten.layer_norm.default", "layer_norm in third"),
    ]


REFUSED = {
    "batch_norm": (nn.BatchNorm1d(3), "training mode"),
    "instance_norm": (nn.InstanceNorm1d(3, track_running_stats=True), "training mode"),
    "dropout": (nn.Dropout(), "call eval"),
    "channel_dropout": (nn.Dropout1d(), "call eval"),
    "attention_dropout": (lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1), "call eval"),
    "float64": (lambda x: x.double().tanh().float(), "float64"),
    "assignment_by_mask": (
        lambda x: x.index_put((x[:, 0, 0] > 0, x[0, :, 0] > 0), x[0, 0]),
        "assigned one value",
    ),
    "known_index": (lambda x: x[:, [0, 3]], "out of"),
    "strides": (lambda x: x.as_strided((2, 2), (1, 3)), "no translation"),
    "empty": (lambda x: x[:0], "empty"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses(name):
    model, reason = REFUSED[name]
    with pytest.raises(ferrule.UnsupportedError, match=reason):
        import_module(model if isinstance(model, nn.Module) else Function(model), (torch.randn(2, 3, 4),))


def test_refuses_a_float64_model():
    error = refusals(nn.Linear(2, 2).double(), torch.randn(2).double())
    assert all("float64" in reason for _, _, reason in error.ops)


def test_says_when_tracing_fails():
    with pytest.raises(ferrule.ModelError, match="cannot trace"):
        import_module(Function(lambda x: x if x.sum() > 0 else -x), (torch.randn(2),))
