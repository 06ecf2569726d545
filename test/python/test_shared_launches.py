"""Gates, rotary positions, norms and concats cost no launch, and stay right."""

import copy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from harness import driver
from harness.driver import inspect

ROWS, WIDTH = 72, 64
BOUNDS = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}

pytestmark = pytest.mark.usefixtures("seeded")


def error_of(found, exact):
    return float((found.double() - exact).norm() / exact.norm())


def count_launches(module, inputs, dtype, device, **options):
    """Checks the result against float64, as closely as PyTorch comes or within the type's bound."""
    module = module.to(dtype).eval().requires_grad_(False)
    inputs = tuple(x.to(dtype) for x in inputs)
    model = ferrule.compile(module, inputs, device=device, precision="strict", **options)
    found = model(*(x.cuda() if device == "cuda" else x for x in inputs)).cpu()
    exact = copy.deepcopy(module).double()(*(x.double() for x in inputs))
    assert error_of(found, exact) < max(BOUNDS[dtype], 2 * error_of(module(*inputs), exact))
    model.save("model.ferrule")
    return len(inspect("model.ferrule")["launches"])


class Layers(nn.ModuleDict):
    def __init__(self, function, **layers):
        super().__init__(layers)
        self.function = function

    def forward(self, *inputs):
        return self.function(self, *inputs)


def halves(m, x):
    value, gate = m.both(x).chunk(2, -1)
    return value * F.gelu(gate)


GATES = {
    "swiglu": lambda m, x: F.silu(m.gate(x)) * m.up(x),
    "halves": halves,
    "glu": lambda m, x: F.glu(m.both(x)),
    "wavenet": lambda m, x: torch.tanh(m.up(x)) * torch.sigmoid(m.gate(x)),
    "difference": lambda m, x: m.up(x) - 2 * m.gate(x),
}


def gate_layers(function, hidden):
    gate, up = nn.Linear(WIDTH, hidden), nn.Linear(WIDTH, hidden, bias=False)
    return Layers(function, gate=gate, up=up, both=nn.Linear(WIDTH, 2 * hidden))


@pytest.mark.parametrize(("dtype", "hidden"), [(torch.float16, 64), (torch.float32, 40)])
@pytest.mark.parametrize("form", GATES)
def test_a_gate_is_one_launch(form, dtype, hidden, device):
    assert count_launches(gate_layers(GATES[form], hidden), [torch.randn(ROWS, WIDTH)], dtype, device) == 1


def test_a_gate_of_an_odd_width_or_with_another_reader_stays_right(device):
    def shares(m, x):
        gate = m.gate(x)
        return F.silu(gate) * m.up(x) + gate

    x = [torch.randn(ROWS, WIDTH)]
    assert count_launches(gate_layers(GATES["swiglu"], 20), x, torch.float16, device) == 2
    assert count_launches(gate_layers(shares, 32), x, torch.float16, device) == 2


def rotate_half(x, cos, sin):
    low, high = x.chunk(2, -1)
    return x * torch.cat([cos, cos], -1) + torch.cat([-high, low], -1) * torch.cat([sin, sin], -1)


def rotate_halves(x, cos, sin):
    low, high = x.float().chunk(2, -1) if x.dtype != torch.float64 else x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).type_as(x)


def rotate_pairs(x, cos, sin):
    even, odd = x.unflatten(-1, (-1, 2)).chunk(2, -1)
    cos, sin = cos[..., None], sin[..., None]
    return torch.cat([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


class RotaryAttention(nn.Module):
    def __init__(self, rotate, head, is_fused):
        super().__init__()
        self.rotate, self.head, self.widths = rotate, head, [2 * head, head, head]
        self.layers = nn.ModuleList(nn.Linear(WIDTH, n) for n in ([4 * head] if is_fused else self.widths))
        angles = torch.arange(ROWS)[:, None] * 0.8 ** torch.arange(head // 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, x):
        parts = [layer(x) for layer in self.layers]
        parts = parts[0].split(self.widths, -1) if len(parts) == 1 else parts
        q, k, v = (part.unflatten(-1, (-1, self.head)).transpose(1, 2) for part in parts)
        q, k = (self.rotate(each, self.cos, self.sin) for each in (q, k))
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, scale=1)


@pytest.mark.parametrize(("head", "is_fused"), [(16, True), (32, False), (48, False)])
@pytest.mark.parametrize("rotate", [rotate_half, rotate_halves, rotate_pairs])
def test_rotary_positions_join_the_projection(rotate, head, is_fused, device):
    module = RotaryAttention(rotate, head, is_fused)
    assert count_launches(module, [torch.randn(2, ROWS, WIDTH)], torch.float16, device) == 2


def test_rotary_tables_are_not_repeated_for_each_head(device):
    count_launches(
        RotaryAttention(rotate_half, 32, False), [torch.randn(8, ROWS, WIDTH)], torch.float16, device
    )
    assert inspect("model.ferrule")["prepared_bytes"] < 8 * ROWS * 128 / 2


def test_keys_that_are_also_an_output_keep_their_order(device):
    class Cached(RotaryAttention):
        def forward(self, x):
            q, k, v = (layer(x).unflatten(-1, (-1, self.head)).transpose(1, 2) for layer in self.layers)
            q, k = (self.rotate(each, self.cos, self.sin) for each in (q, k))
            return F.scaled_dot_product_attention(q, k, v, enable_gqa=True) + k

    module = Cached(rotate_half, 32, is_fused=False)
    assert count_launches(module, [torch.randn(1, ROWS, WIDTH)], torch.float16, device) <= 3


def test_tables_that_a_loop_changes_leave_the_projection_outside(device):
    class Looping(RotaryAttention):
        def forward(self, x):
            q, k, v = (layer(x).unflatten(-1, (-1, self.head)).transpose(1, 2) for layer in self.layers)

            def step(_, angles):
                turned = (self.rotate(each, angles.cos(), angles.sin()) for each in (q, k))
                return F.scaled_dot_product_attention(*turned, v, enable_gqa=True)[0, 0, :, :16]

            return ferrule.loop(2, step, self.cos) + v[0, 0, :, :16]

    count_launches(Looping(rotate_half, 32, False), [torch.randn(1, ROWS, WIDTH)], torch.float16, device)


def test_a_stock_llama_layer_is_one_launch_for_each_product_and_the_attention(device):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
    llama = transformers.LlamaModel(transformers.LlamaConfig(num_hidden_layers=1, vocab_size=8, **sizes))
    module = Layers(lambda m, x: m.llama(inputs_embeds=x, use_cache=False)[0], llama=llama)
    # The first norm and the last have no product on one side.
    assert count_launches(module, [torch.randn(1, ROWS, WIDTH)], torch.float16, device) <= 5 + 2


def before(m, x, residual):
    x = m.first(x) + residual
    return m.second(m.norm(x)) + x


def after(m, x, residual):
    x = m.norm(m.first(x) + residual)
    return m.second(x) + x


def gated(m, x, residual):
    x = m.first(x) + residual
    y = m.norm(x)
    return F.silu(m.second(y)) * m.third(y) + x


def norm_layers(function, kind, width=320, gain=1.0):
    norm = kind(width, 1e-5)
    for parameter in norm.parameters():
        parameter.data = gain * torch.randn(width)
    second, third = (nn.Linear(width, width, bias=False) for _ in range(2))
    return Layers(function, first=nn.Linear(16, width), norm=norm, second=second, third=third)


def norm_inputs(offset=0.0, width=320):
    return [torch.randn(ROWS, 16), torch.randn(ROWS, width) + offset]


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(nn.LayerNorm, torch.float16), (nn.RMSNorm, torch.bfloat16), (nn.RMSNorm, torch.float32)],
)
@pytest.mark.parametrize("form", [before, after, gated])
def test_a_norm_between_products_has_no_launch(form, kind, dtype, device):
    assert count_launches(norm_layers(form, kind), norm_inputs(), dtype, device) == 2


def plain(m, x, residual):
    return m.second(m.norm(m.first(x) + residual))


@pytest.mark.parametrize(("offset", "gain"), [(200, 1), (-30000, 1), (0, 2e-4), (0, 3000)])
def test_a_folded_norm_keeps_its_digits(offset, gain, device):
    module = norm_layers(plain, nn.LayerNorm, gain=gain)
    x, residual = norm_inputs()
    spread = max(1, abs(offset) / 200)
    assert count_launches(module, [x, residual * spread + offset], torch.float16, device) == 2


@pytest.mark.parametrize("value", [3.0, 0.1, -1000.0])
def test_a_constant_row_gives_the_shift(value, device):
    module = norm_layers(plain, nn.LayerNorm)
    module.norm.eps = 1e-12
    nn.init.zeros_(module.first.bias)
    inputs = [torch.zeros(ROWS, 16), torch.full((ROWS, 320), value)]
    assert count_launches(module, inputs, torch.float16, device) == 2


def test_a_layer_norm_of_f32_is_not_folded(device):
    module = norm_layers(plain, nn.LayerNorm)
    assert count_launches(module, norm_inputs(1000), torch.float32, device) == 3


def test_new_weights_are_folded_again(device):
    old, new = (norm_layers(after, nn.LayerNorm).half().requires_grad_(False) for _ in range(2))
    inputs = tuple(x.half() for x in norm_inputs())
    model = ferrule.compile(old, inputs, device=device)
    model.set_weights(new.state_dict())
    found = model(*(x.cuda() if device == "cuda" else x for x in inputs)).cpu()
    assert error_of(found, new.double()(*(x.double() for x in inputs))) < BOUNDS[torch.float16]


def test_branches_write_straight_into_their_concat(device):
    def inception(m, x):
        return m.last(torch.cat([m.left(x).relu(), m.right(x).relu()], 1))

    left, right = nn.Conv2d(16, 16, 3, padding=1), nn.Conv2d(16, 24, 1)
    module = Layers(inception, left=left, right=right, last=nn.Conv2d(40, 16, 3, padding=1))
    assert count_launches(module, [torch.randn(1, 16, 9, 10)], torch.float16, device) == 3


def test_a_skip_is_written_into_its_concat_and_read_there(device):
    def unet(m, x):
        skip = m.norm(m.first(x)).relu()
        deep = m.up(m.down(F.max_pool2d(skip, 2)))
        return m.last(torch.cat([deep, skip], 1))

    first, down, last = (nn.Conv2d(given, 16, 3, padding=1) for given in (16, 16, 32))
    up, norm = nn.ConvTranspose2d(16, 16, 2, 2), nn.GroupNorm(4, 16)
    module = Layers(unet, first=first, norm=norm, down=down, up=up, last=last)
    count_launches(module, [torch.randn(1, 16, 128, 128)], torch.float16, device)
    kernels = [launch["kernel"] for launch in inspect("model.ferrule")["launches"]]
    assert kernels[1].startswith("merge_tile_moments"), kernels
    assert kernels[2].startswith("place"), "the kernel that applies the norm must write into the concat"


def test_a_part_of_a_concat_is_read_in_another_shape(device):
    def dense(m, x):
        y = x.tanh()
        both = torch.cat([m.grow(y), y], 1)
        return m.left(both) + m.right(both)

    grow, left, right = nn.Conv2d(64, 32, 3, padding=1), nn.Conv2d(96, 32, 3, padding=1), nn.Conv2d(96, 32, 1)
    module = Layers(dense, grow=grow, left=left, right=right)
    count_launches(module, [torch.randn(1, 64, 16, 16)], torch.float32, device)
    kernels = [launch["kernel"] for launch in inspect("model.ferrule")["launches"]]
    assert sum(kernel.startswith("place") for kernel in kernels) == 1, kernels


def test_new_keys_are_written_behind_the_cached_ones(device):
    def attend(m, x, cache):
        q, k = m.query(x), torch.cat([cache, m.key(x)], 1)
        return F.scaled_dot_product_attention(q, k, k)

    module = Layers(attend, query=nn.Linear(WIDTH, 16), key=nn.Linear(WIDTH, 16))
    count_launches(module, [torch.randn(2, ROWS, WIDTH), torch.randn(2, 21, 16)], torch.float16, device)
    plan = inspect("model.ferrule")
    assert sum(not launch["after"] for launch in plan["launches"]) >= 2, (
        "the copy must not wait for the product"
    )


@pytest.mark.parametrize("is_weight", [False, True])
def test_fused_text_with_parts_compiles_again(is_weight):
    def attend(m, x, cache):
        prefix = m.prefix.weight[None] if is_weight else cache
        k, v = (torch.cat([prefix, layer(x)], 1) for layer in (m.key, m.value))
        return F.scaled_dot_product_attention(m.query(x), k, v)

    layers = {name: nn.Linear(WIDTH, 16) for name in ("query", "key", "value")}
    module = Layers(attend, prefix=nn.Embedding(21, 16), **layers)
    count_launches(module, [torch.randn(1, ROWS, WIDTH), torch.randn(1, 21, 16)], torch.float16, "sim")
    Path("model.mlir").write_text(driver.ferrule("inspect", "--source", "model.ferrule").stdout)
    Path("fused.mlir").write_text(driver.ferrule("compile", "model.mlir", "--emit", "fused").stdout)
    assert Path("fused.mlir").read_text().count("net.overlay") == 2
    driver.ferrule("run", "fused.mlir", "--check", "--seed", 1, "--device", "sim")
