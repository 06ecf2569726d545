"""Ops that draw random numbers. Their translators take the model's generator first."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ferrule.composites.randomness import Generator
from ferrule.from_torch.ops.table import Call, Operand, Translator, enter_into
from ferrule.net import DType, Size, Value
from ferrule.net.shapes import require

OWN_GENERATOR = (
    "a compiled model cannot follow a torch.Generator; leave that argument out, and call seed() on the "
    "compiled model"
)
DRAWS: dict[str, Callable[..., Any]] = {}
# `random_` takes the integers that a float holds exactly, which are those up to these powers of 2.
_EXACT_BITS = {DType.f32: 24, DType.f16: 11, DType.bf16: 8, DType.i1: 0}


def draws(*names: str) -> Callable[[Translator], Translator]:
    return enter_into(DRAWS, *names)


def drawing_from(generator: Generator) -> dict[str, Callable[..., Any]]:
    """The translators."""

    def translate(draw: Callable[..., Value], call: Call, *arguments: Any) -> Value:
        require(call.node.kwargs.get("generator") is None, OWN_GENERATOR)
        return call.promote(draw(generator, call, *arguments))

    return {op: functools.partial(translate, draw) for op, draw in DRAWS.items()}


@draws("rand", "rand.generator", "rand_like", "rand_like.generator")
def _rand(random: Generator, call: Call, *_shape_type_and_place: object) -> Value:
    return random.uniform(call.shape, call.dtype)


@draws("uniform")
def _uniform(random: Generator, call: Call, _like: Value, low: float, high: float, _own: None) -> Value:
    require(low <= high, f"the range from {low} to {high} is empty")
    return random.between(call.shape, low, high, call.dtype)


@draws("randn", "randn.generator", "randn_like", "randn_like.generator")
def _randn(random: Generator, call: Call, *_shape_type_and_place: object) -> Value:
    return random.normal(call.shape)


@draws("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor", "normal.float_float")
def _normal(random: Generator, call: Call, mean: Operand, deviation: Operand, *_rest: object) -> Value:
    """PyTorch passes no gradient to the mean or the deviation."""
    return call.net.detach(call.widen(mean) + call.widen(deviation) * random.normal(call.shape))


@draws("normal_functional")
def _normal_like(random: Generator, call: Call, _like: Value, *mean_and_deviation: Any) -> Value:
    return _normal(random, call, *mean_and_deviation)


@draws("log_normal")
def _log_normal(random: Generator, call: Call, _like: Value, *mean_and_deviation: Any) -> Value:
    return call.net.exp(_normal(random, call, *mean_and_deviation))


@draws("exponential")
def _exponential(random: Generator, call: Call, _like: Value, rate: float, _own: None) -> Value:
    require(rate > 0, f"the rate must be positive, got {rate}")
    return random.exponential(call.shape) / rate


@draws("cauchy")
def _cauchy(random: Generator, call: Call, _like: Value, median: float, scale: float, _own: None) -> Value:
    return median + scale * call.net.tan(math.pi * (random.open_uniform(call.shape) - 0.5))


@draws("geometric")
def _geometric(random: Generator, call: Call, _like: Value, success: float, _own: None) -> Value:
    require(0 < success < 1, f"the probability must be between 0 and 1, got {success}")
    return call.net.ceil(random.exponential(call.shape) / -math.log1p(-success))


@draws("bernoulli")
def _bernoulli(random: Generator, call: Call, probability: Value | float, _own: None) -> Value:
    require(isinstance(probability, Value) or 0 <= probability <= 1, f"{probability} is no probability")
    return random.bernoulli(call.shape, probability)


@draws("bernoulli.p", "bernoulli.Tensor")
def _bernoulli_like(random: Generator, call: Call, _like: Value, *probability: Any) -> Value:
    return _bernoulli(random, call, *probability)


@draws("randint.low", "randint.low_generator")
def _randint(random: Generator, call: Call, low: Size, high: Size, *_shape_type_and_place: object) -> Value:
    return random.integers(call.shape, low, high)


@draws("randint", "randint.generator")
def _randint_below(random: Generator, call: Call, high: Size, *_shape_type_and_place: object) -> Value:
    return random.integers(call.shape, 0, high)


@draws("randint_like.low_dtype", "randint_like.low_generator_dtype", "random.from")
def _randint_like(
    random: Generator, call: Call, _like: Value, low: Size, high: Size | None, *_type_and_place: object
) -> Value:
    return random.integers(call.shape, low, _largest_integer(call.dtype) + 1 if high is None else high)


@draws("randint_like", "randint_like.generator", "random.to", "random")
def _randint_like_below(
    random: Generator, call: Call, like: Value, high: Size | None, *_rest: object
) -> Value:
    """`random` has its generator in the place of `high`, and that is None."""
    return _randint_like(random, call, like, 0, high)


def _largest_integer(dtype: DType) -> int:
    return 1 << _EXACT_BITS[dtype] if dtype in _EXACT_BITS else int(np.iinfo(dtype.numpy).max)


@draws("randperm", "randperm.generator")
def _randperm(random: Generator, _call: Call, count: Size, *_type_and_place: object) -> Value:
    return random.permutation(count)


@draws("multinomial")
def _multinomial(
    random: Generator, _call: Call, weights: Value, count: Size, replacement: bool, _own: None
) -> Value:
    return random.multinomial(weights, count, replacement=replacement)
