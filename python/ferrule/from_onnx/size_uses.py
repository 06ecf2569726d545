"""Finds where a model computes with a size in a way that translations at a few sizes would not show.

Sums and products of sizes show at any two sizes. A comparison, a remainder or a lookup may agree at all that
are tried, and differ in between. So each evaluated node is compared with itself at other sizes.
"""

from collections.abc import Sequence

import numpy as np

from ferrule.from_onnx.walk import Folded
from ferrule.net import Array

# Ops that move numbers about or do polynomial arithmetic. The nodes inside an If are judged themselves.
_SMOOTH = """
    Add Concat ConstantOfShape Expand Flatten Identity If Mul Neg ReduceProd ReduceSum Reshape Shape Size
    Split Squeeze Sub Tile Transpose Unsqueeze Where
"""
# The same, if only these inputs change: the data, and the end of a range.
_SMOOTH_IN = {"Gather": {0}, "Range": {1}, "Slice": {0, 2}}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def find_uneven_use(walks: Sequence[Sequence[Folded]], span: int) -> str | None:
    """Why the nodes, evaluated at a size, at the next and at `span` more, say nothing of those in between."""
    # By identity, the arrays that may turn between the ends, as (n - 12) * (n - 20) does.
    curved: set[int] = set()
    for nodes in zip(*walks, strict=False):
        first, *others = nodes
        if any(first.label != other.label for other in others):
            return f"the model branches on it before {first.label}"
        inputs = enumerate(zip(*(node.inputs for node in nodes), strict=True))
        turning = {index for index, each in inputs if id(each[0]) in curved or not _is_straight(each, span)}
        if not all(_is_even(first, other, turning) for other in others):
            return f"{first.op} at {first.label} computes with its size"
        if turning:
            curved.update(map(id, first.results))
    return None if len(set(map(len, walks))) == 1 else "the model branches on it"


def _is_straight(arrays: Sequence[Array], span: int) -> bool:
    """Whether the elements that all three have lie on a line."""
    if all(_is_corner(arrays[0], other) for other in arrays[1:]):
        return True
    if len({array.ndim for array in arrays}) > 1:
        return False
    shared = tuple(slice(min(extents)) for extents in zip(*(array.shape for array in arrays), strict=True))
    first, second, last = (np.asarray(array[shared], np.float64) for array in arrays)
    with np.errstate(invalid="ignore"):
        return bool((((first == second) & (first == last)) | ((second - first) * span == last - first)).all())


def _is_even(before: Folded, after: Folded, turning: set[int]) -> bool:
    pairs = list(zip(before.inputs, after.inputs, strict=True))
    if changed := turning | {index for index, pair in enumerate(pairs) if not _is_corner(*pair)}:
        is_smooth = before.op in _SMOOTH.split() or changed <= _SMOOTH_IN.get(before.op, set())
        is_copy = before.op == "Cast" and before.inputs[0].dtype == before.results[0].dtype
        return is_smooth or is_copy or (not turning and _takes_one_side(before, after))
    # A table that grows with the size, such as the positions, must not be reduced to one that does not.
    grows = any(a.shape != b.shape for a, b in pairs)
    results = zip(before.results, after.results, strict=True)
    return not grows or before.op in ("Shape", "Size") or all(a.shape != b.shape for a, b in results)


def _is_corner(part: Array, whole: Array) -> bool:
    if part.ndim != whole.ndim:
        return False
    corner = np.asarray(whole[tuple(map(slice, part.shape))])
    return corner.shape == part.shape and corner.tobytes() == part.tobytes()


def _takes_one_side(before: Folded, after: Folded) -> bool:
    """Whether an op with a kink or a step stays clear of it, given inputs that move along a line."""
    both, op = (before, after), before.op
    if op == "Equal":  # It is false on both sides of its step.
        first, second = (np.sign(node.inputs[0] * 1.0 - node.inputs[1]) for node in both)
        return np.array_equal(first, second)
    if op in _COMPARISONS:
        return np.array_equal(before.results[0], after.results[0])
    if op == "Div":
        return all((node.results[0] * node.inputs[1] == node.inputs[0]).all() for node in both)
    if op in ("Abs", "Cast", "CastLike", "Ceil", "Clip", "Floor", "Max", "Min", "Relu"):
        # Each element is taken from the same input, unchanged.
        kept = [[node.results[0] == given for given in node.inputs] for node in both]
        same_shape = before.results[0].shape == after.results[0].shape
        return same_shape and bool(np.any([a & b for a, b in zip(*kept, strict=True)], axis=0).all())
    return False
