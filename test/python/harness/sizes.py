"""Checks that one saved artifact, which compiles nothing, serves a function at other sizes."""

import torch
from torch.export import Dim
from torch.testing import assert_close
from torch.utils import _pytree as pytree

import ferrule
from harness.dynamic import compile_dynamic

BATCH_AND_LENGTH = {0: Dim("b", max=4), 1: Dim("n", max=64)}


@torch.no_grad()
def assert_one_artifact(function, example, axes, others, device="reference"):
    """Takes tensors, or the shapes of random ones."""
    example, *others = (x if isinstance(x, torch.Tensor) else torch.randn(x) for x in (example, *others))
    compile_dynamic(function, [example], (axes,), device).save("sizes.ferrule")
    loaded = ferrule.load("sizes.ferrule", device)
    for x in example, *others:
        assert_close(
            pytree.tree_leaves(loaded(x)),
            pytree.tree_leaves(function(x)),
            rtol=1e-4,
            atol=1e-4,
            equal_nan=True,
        )
