"""Examples and calls by keyword."""

import pytest
import torch
from torch import nn

import ferrule

X, Y = torch.arange(6.0).view(2, 3), torch.tensor([[1.0, 2, 4]])


class Scaled(nn.Module):
    def forward(self, x, Offset=None, mask=None, *, gain=1, **others):  # noqa: N803
        y = (x - Offset) * gain
        return y if mask is None else y * mask + sum(others.values())


def compiled(*args, **kwargs):
    return ferrule.compile(Scaled(), args, kwargs=kwargs, device="reference")


def test_keywords_may_come_in_any_order_or_by_position():
    ours = compiled(Offset=Y, x=X)
    for result in ours(x=X, Offset=Y), ours(X, Offset=Y), ours(X, Y), ours.run(Offset=Y, x=X):
        torch.testing.assert_close(result, X - Y)


def test_a_loaded_model_knows_the_keywords_and_their_order():
    compiled(X, extra=Y, mask=X, gain=3, Offset=Y).save("m.ferrule")
    loaded, expected = ferrule.load("m.ferrule", "sim"), Scaled()(X, Y, -X, gain=3, extra=2 * Y)
    torch.testing.assert_close(loaded(extra=2 * Y, Offset=Y, mask=-X, x=X), expected)
    torch.testing.assert_close(loaded(X, Y, -X, 2 * Y), expected)


def test_a_call_that_pytorch_would_bind_otherwise_is_refused():
    ours = compiled(X, Y, gain=X)
    with pytest.raises(ferrule.InputError, match=r"takes the arguments \(x, Offset, gain\)"):
        ours(X, Y, X)
    with pytest.raises(ferrule.InputError, match="takes the arguments"):
        ours(X, Y, x=X, gain=X)
    with pytest.raises(ferrule.InputError, match="compiled for gain=2"):
        compiled(X, Y, gain=2)(X, Y, gain=3)


def test_a_keyword_may_have_dynamic_axes():
    shapes = {"x": {0: torch.export.Dim("batch", max=8)}, "Offset": None}
    ours = ferrule.compile(Scaled(), kwargs={"Offset": Y, "x": X}, dynamic_shapes=shapes, device="sim")
    x = torch.randn(5, 3)
    torch.testing.assert_close(ours(Offset=Y, x=x), x - Y)


@pytest.mark.parametrize("kwargs", [(X, Y), {0: X}])
def test_kwargs_must_be_named(kwargs):
    with pytest.raises(ferrule.InputError, match="kwargs must be a mapping"):
        ferrule.compile(Scaled(), kwargs=kwargs, device="reference")
