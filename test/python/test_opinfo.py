"""PyTorch's OpInfo database, through the importer and the reference. Each sample is right or refused.

A few samples of every op run by default. `FERRULE_OPINFO=all` runs every sample of every variant, and
`FERRULE_OPINFO=f16,bool` every sample of those two.
"""

import collections
import functools
import itertools
import math
import os
import random
import re

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ferrule.from_torch.tensors import torch_type
from ferrule.net import DType
from harness.opinfo import Sample, judge

IN_FULL = os.environ.get("FERRULE_OPINFO", "")
PARTS = 12
SAMPLES_PER_MODULE = 64
# In each part of the default run, the share of the ops that must have a right sample, and of the samples that
# must be right. The others mostly set a seed and draw, or have shapes that depend on the data.
LEAST_SHARE_OF_OPS = 0.83
LEAST_SHARE_OF_SAMPLES = 0.82
SUPPORTED_TYPES = {torch_type(dtype) for dtype in DType}

NOT_FINITE = (math.nan, math.inf, -math.inf)
# An element type, values to put into one of the inputs, and the number of samples in the default run.
VARIANTS = {
    "f32": (torch.float32, (), 2),
    "not_finite": (torch.float32, NOT_FINITE, 1),
    "i64": (torch.int64, (), 1),
    "kinks": (torch.float32, (0.0, 1.0, -1.0), 0),
    "bool": (torch.bool, (), 0),
    "f16": (torch.float16, (), 0),
    "bf16": (torch.bfloat16, (), 0),
    "i32": (torch.int32, (), 0),
    "i8": (torch.int8, (), 0),
    "u8": (torch.uint8, (), 0),
}

# Their results are uninitialised memory.
UNDEFINED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
FINITE_ONLY = {
    # The integer of a NaN or an infinity is undefined, and PyTorch's CPU and GPU give different ones.
    *("byte", "char", "int", "long"),
    *(f"special.{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    # PyTorch's kernel passes over a score of NaN. Its decomposition, like any other loss, gives NaN.
    "nn.functional.multi_margin_loss",
}
# How far a NaN spreads in these, and what a singular matrix gives, depends on the library that PyTorch calls.
TRANSFORMS = re.compile(r"stft|fft\.\w*fft[2n]?")
FACTORISATIONS = re.compile(
    r"(linalg\.)?(cholesky|cond|det|eig|geqrf|householder|inv|ldl|logdet|lstsq|lu|matrix_(norm|power|rank)"
    r"|ormqr|pinv|qr|slogdet|solve|svd|tensor(inv|solve)|triangular_solve).*|norm\.nuc"
)
# PyTorch makes NaN where the formula has none: from a neighbour whose weight is 0, and from an infinity in a
# running mean. Where it does, any result is accepted.
STRAY_NAN = {
    *(f"nn.functional.interpolate.{mode}" for mode in ("linear", "bilinear", "trilinear")),
    *("nn.functional.upsample_bilinear", "var_mean", "var_mean.unbiased", "std_mean", "std_mean.unbiased"),
    *("native_layer_norm", "native_group_norm"),
}
# The reference holds integers in float64.
LARGEST_INTEGER = 2**53


@functools.cache
def database():
    # The import forbids changes to `torch.backends` from then on, which other tests need to make.
    with getattr(torch.backends, "__allow_nonbracketed_mutation")():
        from torch.testing._internal.common_methods_invocations import op_db  # noqa: PLC0415
    return [op for op in op_db if op.name not in UNDEFINED]


def by_elements(op, dim_at):
    """The order of equal elements is unspecified, so an index is judged by the element that it names."""

    def elements(x, *args, **kwargs):
        values, indices = op(x, *args, **kwargs)
        dim = args[dim_at] if len(args) > dim_at else kwargs.get("dim", -1)
        return values, x.gather(dim, indices if indices.ndim == x.ndim else indices.unsqueeze(dim))

    return elements


def argsort(x, *args, **kwargs):
    """Only a stable sort specifies the order of equal elements."""
    indices = torch.argsort(x, *args, **kwargs)
    return indices if kwargs.get("stable") else x.gather(args[0] if args else kwargs.get("dim", -1), indices)


def sort(x, *args, **kwargs):
    return (torch.sort if kwargs.get("stable") else by_elements(torch.sort, dim_at=0))(x, *args, **kwargs)


def by_products(svd, transposes):
    """A singular vector's sign is unspecified, so the factors are judged by their products."""

    def products(*args, **kwargs):
        u, values, v = svd(*args, **kwargs)
        vh, rank = v.mT if transposes else v, values.shape[-1]
        return values, u[..., :rank] * values[..., None, :] @ vh[..., :rank, :], u.mT @ u, vh @ vh.mT

    return products


STAND_INS = {
    "topk": by_elements(torch.topk, dim_at=1),
    "sort": sort,
    "argsort": argsort,
    "kthvalue": by_elements(torch.kthvalue, dim_at=1),
    "mode": by_elements(torch.mode, dim_at=0),
    "svd": by_products(torch.svd, transposes=True),
    "linalg.svd": by_products(torch.linalg.svd, transposes=False),
}


def with_values(arguments, values, generator):
    """Puts the values into one tensor of floats, and leaves most of it as it is. None if there is none."""
    tensors = [x for x in pytree.tree_leaves(arguments) if isinstance(x, Tensor)]
    floats = [x for x in tensors if x.is_floating_point() and x.layout is torch.strided and x.numel()]
    if not floats:
        return None
    chosen = generator.choice(floats)
    changed = chosen.clone(memory_format=torch.contiguous_format)
    for place in generator.sample(range(changed.numel()), min(-(-changed.numel() // 4), 2 * len(values))):
        changed.view(-1)[place] = generator.choice(values)
    return pytree.tree_map_only(Tensor, lambda x: changed if x is chosen else x, arguments)


def fits_the_reference(sample):
    integers = [x for x in sample.tensors if x.dtype is torch.int64 and x.layout is torch.strided]
    return all((x.double().abs() <= LARGEST_INTEGER).all() for x in integers)


def has_supported_types(sample):
    tensors = [x for x in (*sample.tensors, *sample.expected) if isinstance(x, Tensor)]
    return all(x.dtype in SUPPORTED_TYPES and x.layout is torch.strided for x in tensors)


def has_empty(arguments):
    return any(isinstance(x, Tensor) and not x.numel() for x in pytree.tree_leaves(arguments))


def is_at_a_pole(sample):
    """Trigamma is infinite at the negative integers. PyTorch gives a large number that rounding chooses."""
    x, *order = sample.arguments[0] if "polygamma" in sample.op else [None]
    return order == [1] and bool(((x < 0) & (x % 1 == 0)).any())


def takes(op, values):
    if FACTORISATIONS.fullmatch(op.full_name):
        return not values
    return values != NOT_FINITE or not (op.name in FINITE_ONLY or TRANSFORMS.fullmatch(op.name))


def samples_of(op, dtype, values):
    """Those that PyTorch accepts, shuffled. Those with an empty tensor come last."""
    if dtype not in op.supported_dtypes("cpu") or not takes(op, values):
        return
    generator = random.Random(f"{op.full_name} {dtype} {values}")
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    # `sample_inputs` would spend longer on searching the stack for a test than we do on the samples.
    drawn = op.sample_inputs_func(op, "cpu", dtype, requires_grad=False)
    calls = [((each.input, *each.args), dict(each.kwargs)) for each in drawn]
    for number in sorted(range(len(calls)), key=lambda each: (has_empty(calls[each]), generator.random())):
        arguments = calls[number]
        if values and not (arguments := with_values(arguments, values, generator)):
            continue
        label = f"{dtype} sample {number}" + (f" with {values}" if values else "")
        function = STAND_INS.get(op.name, op.op)
        sample = Sample(op.full_name, label, function, arguments, ignores_nan=op.full_name in STRAY_NAN)
        if fits_the_reference(sample) and not is_at_a_pole(sample) and sample.expected is not None:
            yield sample


def judged(samples):
    for first in range(0, len(samples), SAMPLES_PER_MODULE):
        judge(samples[first : first + SAMPLES_PER_MODULE])
    return samples


def judged_by_prospects(ops):
    """A refusal makes a module be traced again, so those ops whose first sample is refused go together."""
    firsts = judged([own[0] for own in ops if own])
    refused = {sample.op for sample in firsts if sample.refusal}
    rest = [sample for own in ops for sample in own[1:]]
    likely = judged([sample for sample in rest if sample.op not in refused])
    return firsts + likely + judged([sample for sample in rest if sample.op in refused])


def chosen_samples(op):
    for name in VARIANTS if IN_FULL in ("", "all") else IN_FULL.split(","):
        dtype, values, count = VARIANTS[name]
        if FACTORISATIONS.fullmatch(op.full_name):  # They take long to import.
            count = min(count, 1)
        yield from itertools.islice(samples_of(op, dtype, values), None if IN_FULL else count)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(PARTS))
def test_each_sample_is_right_or_refused(part):
    samples = judged_by_prospects([list(chosen_samples(op)) for op in database()[part::PARTS]])

    faults = [f"{sample}: {sample.fault}" for sample in samples if sample.fault]
    counted = list(filter(has_supported_types, samples))
    right = collections.Counter(sample.op for sample in counted if not (sample.refusal or sample.fault))
    ops = {sample.op for sample in counted}
    print(f"{right.total()} right, {len(faults)} wrong, of {len(counted)}; {len(right)} of {len(ops)} ops")
    assert not faults, "\n".join(faults)
    if not IN_FULL:  # In full, an op with hundreds of samples decides the share of its part.
        assert len(right) >= LEAST_SHARE_OF_OPS * len(ops)
        assert right.total() >= LEAST_SHARE_OF_SAMPLES * len(counted)
