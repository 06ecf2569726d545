"""Under `torch.compile`, PyTorch runs the ops that Ferrule lacks."""

import pytest
import torch

import ferrule
from harness.backend import Using, assert_agree, assert_same_gradients, leaf, with_backend


@torch.library.custom_op("tests::halve_", mutates_args=["x"])
def halve_(x: torch.Tensor) -> None:
    x.div_(2)


def spectrum(x):
    return torch.linalg.eigvalsh(x * x.t()).sin()


def test_ferrule_runs_the_ops_between_those_that_it_lacks(device, place, compiled_ranges):
    def model(x):
        y = x * 2
        row = y[0]
        halve_(y)
        y.add_(1)  # The row must see both changes.
        return spectrum(y + row), row, x.shape[0] + 1

    compiled = with_backend(model, device, fallback=True)
    with pytest.warns(UserWarning, match="runs in PyTorch") as caught:
        results = [(compiled(x), model(x)) for x in torch.randn(2, 3, 3, device=place)]
    (warning,) = [str(each.message) for each in caught if "runs in PyTorch" in str(each.message)]
    assert "linalg_eigh" in warning
    assert "halve_" in warning
    assert_agree(*zip(*results, strict=True))
    assert len(compiled_ranges) == 3


def test_gradients_pass_through_them(device, place):
    """PyTorch's gradient of a determinant reads factors that only its own forward op gives."""
    with pytest.warns(UserWarning, match="saves for training"):
        assert_same_gradients(lambda x: (x * 2).det().sin(), [leaf(3, 3)], device, place, fallback=True)


def test_masks_agree_between_the_passes_where_a_size_depends_on_the_data(device, place):
    x = leaf(32, place=place)
    with pytest.warns(UserWarning, match="depends on the data"):
        y = with_backend(lambda x: torch.dropout(x[x > 0], 0.5, True).sum(), device, fallback=True)(x)
    y.backward()
    assert set(x.grad[x > 0].tolist()) == {0, 2}
    assert_agree(x.grad @ x, y)


def test_autocast_lasts_beyond_them(device, place):
    def model(x):
        with torch.autocast(place, torch.bfloat16):
            halve_(y := x @ x)
            return y @ x

    x = torch.randint(-2, 3, (3, 3), device=place).float()
    with pytest.warns(UserWarning, match="halve_"):
        assert_agree(with_backend(model, device, fallback=True)(x), model(x))


@pytest.mark.usefixtures("place")
def test_an_option_refuses_them(device):
    with (
        torch._dynamo.config.patch(suppress_errors=True),
        pytest.raises(ferrule.UnsupportedError, match="eigh") as caught,
    ):
        with_backend(spectrum, device, fallback=False)(torch.eye(3))
    assert "torch.compile" not in str(caught.value)


def test_compile_refuses_them_and_names_the_way_out():
    with pytest.raises(
        ferrule.UnsupportedError, match=r'(?s)eigh.*torch\.compile\(model, backend="ferrule"\)'
    ):
        ferrule.compile(Using(spectrum), (torch.eye(3),), device="sim")


@pytest.mark.filterwarnings("ignore:Error detected in IgammaBackward")
def test_a_forward_pass_needs_no_derivative():
    def model(x):
        return torch.igamma(x.exp(), x.abs())

    x = leaf(3)
    with pytest.warns(UserWarning, match="runs in PyTorch(?s:.*)igamma"):
        assert_agree(with_backend(model, "sim", fallback=True)(x), model(x))
    with pytest.raises(ferrule.GradientError, match="igamma"):
        with_backend(model, "sim", fallback=False)(x)
