"""`torch.compile` with Dynamo's dynamic shapes."""

import gc
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from ferrule import CompiledModel
from ferrule.backend import runner


@torch.no_grad()
def assert_follows(function, shapes, options=None, **settings):
    options = {"device": "reference", "precision": "strict", **(options or {})}
    ours = torch.compile(function, backend="ferrule", fullgraph=True, options=options, **settings)
    for shape in shapes:
        assert_close(ours(x := torch.randn(shape)), function(x), rtol=1e-4, atol=1e-4)


def test_a_new_length_does_not_compile_again(compiled_ranges):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    assert_follows(lambda x: (layer(x) / x.shape[1], x.shape[1] + 1), [(2, n, 8) for n in (4, 8, 5, 2, 100)])
    assert compiled_ranges == [[], [(2, 1024)]]


def test_a_range_grows_when_it_is_exceeded(compiled_ranges):
    assert_follows(lambda x: x.softmax(0), [4, 1024, 1500, 3000, 7], dynamic=True)
    assert compiled_ranges == [[(2, 1024)], [(2, 3000)]]


def test_ranges_are_narrow_where_tensors_are_large(compiled_ranges):
    assert_follows(lambda x: x.expand(1 << 20, -1)[::4096].sum(0), [16, 64], dynamic=True)
    assert compiled_ranges == [[(2, 64)]]


def test_a_dimension_that_cannot_vary_is_compiled_for_each_size(compiled_ranges):
    assert_follows(lambda x: torch.fft.rfft(x).abs(), [(2, 8), (3, 8), (2, 6), (5, 6)], dynamic=True)
    assert [len(ranges) for ranges in compiled_ranges] == [1, 1]


@pytest.mark.parametrize(("dynamic", "compiles"), [(True, 1), (False, 5)])
def test_few_shapes_are_remembered_and_none_is_compiled_twice(
    compiled_ranges, monkeypatch, dynamic, compiles
):
    monkeypatch.setattr(runner, "_MOST_SHAPES", 2)
    function = (lambda x: x.softmax(0)) if dynamic else (lambda x: torch.fft.rfft(x).abs())
    runners, run = set(), runner._Runner.run
    monkeypatch.setattr(runner._Runner, "run", lambda self, *xs: runners.add(self) or run(self, *xs))
    assert_follows(function, [4, 6, 8, 10, 12] * 2, dynamic=True)
    assert len(compiled_ranges) == compiles
    assert [len(each._by_shapes) for each in runners] == [2]


def test_the_least_recently_used_program_is_dropped(compiled_ranges, monkeypatch):
    models, start = weakref.WeakSet(), CompiledModel.__init__
    monkeypatch.setattr(CompiledModel, "__init__", lambda self, *xs: models.add(self) or start(self, *xs))
    assert_follows(lambda x: torch.fft.rfft(x).abs(), [4, 6, 4, 8, 4, 6], {"max_programs": 2}, dynamic=True)
    gc.collect()
    assert (len(compiled_ranges), len(models)) == (4, 2)
