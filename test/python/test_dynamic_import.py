"""Which sizes of a PyTorch model each branch of its network serves. Nothing here is compiled."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import ferrule
from ferrule import from_torch
from ferrule.errors import CannotVaryError
from ferrule.from_torch.symbolic.tracing import Subject
from harness.dynamic import BATCH, LENGTH
from models import Function

X = torch.ones(3, 5, 4)
BOTH = ({0: BATCH, 1: LENGTH},)


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], Subject.trace
    monkeypatch.setattr(Subject, "trace", lambda *arguments: made.append(arguments) or trace(*arguments))
    return made


def family_of(function, axes, *examples):
    return from_torch.import_family(Function(function), examples or (X,), (axes,))


def branches_of(family):
    """Each as its ranges and conditions."""
    signatures = [branch.signature for branch in family.translate({}).network.branches]
    return [
        " ".join(
            [*(f"{d.name}={d.least}:{d.most}" for d in each.dimensions.values()), *map(str, each.conditions)]
        )
        for each in signatures
    ]


def written_in_parts(x):
    y = x.clone()
    y[:, 1::2] += 1
    return y


def checked(x):
    assert x.shape[1] % 5 == 0
    return -x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda x: x / math.sqrt(x.shape[1]) + len(x), "b=0:6 t=0:24", id="sizes as numbers"),
        pytest.param(lambda x: x.transpose(0, 1).reshape(-1, 4), "b=0:6 t=0:24", id="strides"),
        pytest.param(lambda x: (-x).flatten(1).contiguous().relu_(), "b=0:6 t=0:24", id="never a copy"),
        pytest.param(written_in_parts, "b=0:6 t=0:24", id="a write to a view"),
        pytest.param(lambda x: x[:, :9].sum(1) + x[:, -2:].sum(1), "b=0:6 t=0:24", id="clamped slices"),
        pytest.param(lambda x: -x if x.shape[1] < 30 else x, "b=0:6 t=0:24", id="one way throughout"),
        pytest.param(lambda x: x[:, -1], "b=0:6 t=1:24", id="an op that needs an element"),
        pytest.param(lambda x: -x if x.shape[0] else x + 1, "b=1:6 t=0:24", id="another way at 0"),
        pytest.param(lambda x: x.unfold(1, 3, 1), "b=0:6 t=3:24", id="a window"),
        pytest.param(
            lambda x: torch.stack([x[:, ::3], x[:, ::4]]),
            "b=0:6 t=0:9 (t + 2) // 3 == (t + 3) // 4",
            id="an op's condition",
        ),
    ],
)
def test_one_trace_is_enough(traces, function, expected):
    assert branches_of(family_of(function, BOTH)) == [expected]
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda x: -x if x.shape[1] > 8 else x + 1, ["t=0:8", "t=9:24"], id="a threshold"),
        pytest.param(lambda x: x.squeeze(1).sum(), ["t=0:24 t != 1", "t=1:1"], id="a squeeze"),
        pytest.param(checked, ["t=0:20 t % 5 == 0"], id="an assertion"),
        pytest.param(lambda x: x.sum(1) if x.shape[1] > 1 else x.sum(-2), ["t=0:24"], id="the same network"),
        pytest.param(
            lambda x: x * torch.tensor([1.0 + bool(x.shape[1] > 8)] * 4),
            ["t=0:8", "t=9:24"],
            id="other constants",
        ),
    ],
)
def test_the_other_side_is_traced(function, expected):
    assert branches_of(family_of(function, ({1: LENGTH},))) == expected


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (lambda x: x.squeeze(), "other ranks, types or structure where t == 1"),
        (lambda x: (-x,) if x.shape[1] > 8 else -x, "other ranks, types or structure where t >= 9"),
        (lambda x: x + next(n for n in range(25) if x.shape[1] <= n), "more than 8 ways"),
        (lambda x: -x if x.shape[1] < 8 or x.sum() > 0 else x, "depends on a tensor's values"),
    ],
)
def test_refusal_names_the_line(function, saying):
    with pytest.raises(ferrule.ModelError, match=saying) as refusal:
        branches_of(family_of(function, ({1: LENGTH},)))
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(refusal.value)
    assert not isinstance(refusal.value, CannotVaryError)


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (lambda x: sum(x[:, i] for i in range(x.shape[1])), "becomes a Python number"),
        (lambda x: x * 2 if torch.arange(x.shape[1]).sum() == 10 else -x, "becomes a Python number"),
        (lambda x: torch.fft.rfft(x, dim=1).abs(), "as a number"),
        (lambda x: F.leaky_relu(x, 1 / x.shape[1]), "where a constant is needed"),
        (lambda x: x.new_ones(math.floor(10 * x.shape[1] * 0.7)), "how floats are rounded"),
    ],
)
def test_only_the_dimension_at_fault_cannot_vary(function, saying):
    family = family_of(function, BOTH)
    with pytest.raises(CannotVaryError, match=saying) as refusal:
        family.translate({})
    assert refusal.value.dimensions == ("t",)
    assert list(family.translate({"t": 9}).network.dimensions) == ["b"]


def test_state_on_one_branch_is_refused():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x + self.calls if x.shape[1] == 1 else -x

    with pytest.raises(ferrule.ModelError, match=r"keeps state .*calls"):
        branches_of(from_torch.import_family(Counting(), (X,), BOTH))


def test_state_that_another_branch_reads_is_refused():
    class Remembering(nn.Module):
        context = 0

        def forward(self, x):
            if x.shape[1] > 1:
                self.context = x.sum()
            return x + self.context

    with pytest.raises(ferrule.ModelError, match=r"keeps state .*context"):
        branches_of(from_torch.import_family(Remembering(), (X,), BOTH))


def test_an_empty_example_gets_a_trace_of_its_own():
    def same(x):
        return x.sum(1) + (x.shape[1] if x.numel() else 0)

    assert branches_of(family_of(same, ({1: LENGTH},), X[:, :0])) == ["t=0:24"]
    with pytest.raises(ferrule.ModelError, match="a size of 0 alone"):
        branches_of(family_of(lambda x: x.sum(1) + (1 if x.numel() else 0), ({1: LENGTH},), X[:, :0]))


def test_hints_share_the_dimensions_that_the_trace_ties(traces):
    axes = ([Dim.AUTO, Dim.STATIC, None], {0: Dim.DYNAMIC})
    assert branches_of(family_of(torch.add, axes, X, X)) == ["inputs_0.0=0:64"]
    assert len(traces) == 1


def test_range_without_an_end_stops_at_a_table():
    table = torch.randn(1, 40, 4)
    family = family_of(
        lambda x: x + table[:, : x.shape[1]], ({0: Dim("b"), 1: Dim("t")},), torch.ones(20, 5, 4)
    )
    assert branches_of(family) == ["b=0:80 t=0:40"]


def test_dimensions_that_must_be_equal():
    family = family_of(lambda x, y: torch.stack([x, y]), ({0: BATCH}, {0: Dim("c", max=6)}), X, X)
    assert branches_of(family) == ["b=0:6 c=0:6 b == c"]


@pytest.mark.parametrize(
    ("axes", "saying"),
    [
        (({3: BATCH},), "rank 3"),
        (({0: "b"},), "must be a Dim"),
        (({0: BATCH}, None), "one entry for each"),
        (({0: Dim("b", min=4)},), "from 4 to 64, got 3"),
        (({0: BATCH, 1: BATCH},), r"\[b, b, 4\]"),
    ],
)
def test_mistake_in_the_notation(axes, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        family_of(torch.neg, axes)
