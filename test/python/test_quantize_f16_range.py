"""Under `precision="f16"`, the layers that the examples bring near the end of its range stay wider."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import ferrule
from accuracy import NETWORK_BOUNDS, relative_error
from harness.modules import Holder
from harness.quantizing import mlp

WIDTH = 64
pytestmark = [pytest.mark.filterwarnings("error:.*f16"), pytest.mark.usefixtures("seeded_inference")]


@pytest.fixture
def x():
    return torch.randn(32, WIDTH)


def overflowing():
    """What passes from `up` to `down` is far beyond f16's range, while all weights are well within it."""

    def forward(self, x):
        return self.last(self.down(self.up(self.first(x)).relu() * 300) / 1e5)

    model = Holder(forward, **{name: nn.Linear(WIDTH, WIDTH) for name in ("first", "up", "down", "last")})
    model.up.weight *= 3000
    return model.eval()


def in_f16(model, x, device, **options):
    return ferrule.compile(model, (x,), device=device, precision="f16", **options)


def assert_accurate(output, expected):
    assert relative_error(output, expected) <= NETWORK_BOUNDS["f16"]


def test_the_layers_that_overflow_are_named_and_stay_finite(x, device):
    model = overflowing()
    assert not in_f16(model, x, device, calibration=())(x).isfinite().all()
    with pytest.warns(UserWarning, match="down") as caught:
        compiled = in_f16(model, x, device)
    assert not any("first" in str(each.message) or "last" in str(each.message) for each in caught)
    assert_accurate(compiled(x), model(x))


def test_a_large_residual_stream_passes_layers_that_are_small(x, device):
    def forward(self, x):
        x = self.up(x) * 300
        for block in self.blocks:
            x = x + block(x)
        return self.norm(x)

    blocks = nn.ModuleList(nn.Sequential(nn.RMSNorm(WIDTH), mlp(WIDTH, WIDTH, WIDTH)) for _ in range(2))
    model = Holder(forward, up=nn.Linear(WIDTH, WIDTH), blocks=blocks, norm=nn.RMSNorm(WIDTH)).eval()
    model.up.weight *= 1000
    with pytest.warns(UserWarning, match="up"):
        compiled = in_f16(model, x, device)
    assert_accurate(compiled(x), model(x))


def test_a_value_that_grows_in_an_epilogue_is_seen(x, device):
    def forward(self, x):
        y = (self.first(x) + self.shift).relu()
        return self.last(self.norm(y)) + y * 1e-5

    layers = {"first": nn.Linear(WIDTH, WIDTH), "norm": nn.LayerNorm(WIDTH), "last": nn.Linear(WIDTH, WIDTH)}
    model = Holder(forward, shift=nn.Parameter(torch.randn(WIDTH) * 1e5), **layers).eval()
    with pytest.warns(UserWarning, match="first"):
        compiled = in_f16(model, x, device)
    assert_accurate(compiled(x), model(x))


def test_a_calibration_takes_the_place_of_the_examples(x, device):
    model, large = mlp(WIDTH, WIDTH, WIDTH), x * 1e5
    assert not in_f16(model, x, device)(large).isfinite().all()
    with pytest.warns(UserWarning, match="f16"):
        compiled = in_f16(model, x, device, calibration=[x[:2], large], dynamic_shapes=({0: Dim("n")},))
    assert_accurate(compiled(large), model(large))


def test_quantised_weights_stay_finite_too(x, device):
    model = overflowing()
    with pytest.warns(UserWarning, match="down"):
        compiled = in_f16(model, x, device, quantize="w8")
    assert relative_error(compiled(x), model(x)) <= 2 * NETWORK_BOUNDS["f16"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backend_goes_by_the_first_call(dynamic, x, device, place):
    model, x = overflowing().to(place), x.to(place)
    options = {"device": device, "precision": "f16"}
    with pytest.warns(UserWarning, match="f16"):
        y = torch.compile(model, backend="ferrule", dynamic=dynamic, options=options)(x)
    assert_accurate(y, model(x))


def test_examples_without_data_are_not_run(x):
    model = Holder(lambda _, x: x @ x.t())
    assert_accurate(in_f16(model, x.to("meta"), "sim")(x), model(x))


def test_the_reference_runs_no_examples(x):
    model = overflowing()
    assert_accurate(in_f16(model, x, "reference")(x), model(x))
