"""Matrix products."""

from collections.abc import Sequence

from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Builder, DType, Size, Value, shapes
from ferrule.net.extent import product
from ferrule.net.shapes import require


def matrix_product(
    b: Builder,
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    precision: str | None = None,
) -> Value:
    """A product by NumPy's rule, in which a vector is a row on the left and a column on the right."""
    rows = x if x.rank > 1 else b.reshape(x, (1, -1))
    columns = y if y.rank > 1 else b.reshape(y, (-1, 1))
    z = b.matmul(
        rows,
        columns,
        transpose_lhs=transpose_x and x.rank > 1,
        transpose_rhs=transpose_y,
        precision=precision,
    )
    *batch, height, width = z.shape
    return b.reshape(z, batch + [height] * (x.rank > 1) + [width] * (y.rank > 1))


def _probabilities(n: Node, index: int) -> Value | None:
    """An input in f32, if it is a softmax or a masked one."""
    if softmax := n.maker(index, "Softmax"):
        return n.b.softmax(n.b.cast(softmax.value(0), DType.f32), [softmax.attribute("axis")])
    if (where := n.maker(index, "Where")) and where.maker(2, "Softmax"):
        fill, kept = n.b.cast(where.value(1), DType.f32), _probabilities(where, 2)
        return kept and n.b.select(where.value(0), fill, kept)
    return None


def _matmul(n: Node) -> Value:
    """Attention's probabilities are not rounded to f16, which would put the result off by two units.

    That matters for few keys. A product that is large enough for the tensor cores may take them.
    """
    x, y = n.values()
    if x.dtype is DType.f16 and (wide := _probabilities(n, 0)):
        return n.b.cast(matrix_product(n.b, wide, n.b.cast(y, DType.f32), precision="tf32"), x.dtype)
    return matrix_product(n.b, x, y)


def _gemm(n: Node) -> Value:
    x, y, bias = n.value(0), n.value(1), n.optional(2)
    alpha, beta = n.attribute("alpha"), n.attribute("beta")
    transpose_x, transpose_y = bool(n.attribute("transA")), bool(n.attribute("transB"))
    if transpose_y and not transpose_x and alpha == beta == 1 and (bias is None or bias.shape == y.shape[:1]):
        return n.b.linear(x, y, bias)
    z = matrix_product(n.b, x, y, transpose_x, transpose_y)
    if alpha != 1:
        z *= alpha
    if bias is None or beta == 0:
        return z
    require(shapes.broadcast(z.shape, bias.shape) == z.shape, "C does not broadcast to the product")
    return z + (bias if beta == 1 else bias * beta)


def _labels(term: str, rank: int) -> list[str]:
    """A label for each dimension. Those under an ellipsis are numbered from the last."""
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before + after) if ellipsis else 0
    return [*before, *(f".{i}" for i in reversed(range(hidden))), *after]


def _einsum(n: Node) -> Value:
    left, arrow, right = n.attribute("equation").replace(" ", "").partition("->")
    operands = n.values()
    terms = [_labels(term, x.rank) for term, x in zip(left.split(","), operands, strict=True)]
    every = [label for term in terms for label in term]
    hidden = len({label for label in every if label.startswith(".")})
    if not arrow:
        right = "..." + "".join(
            sorted(label for label in every if label.isalpha() and every.count(label) == 1)
        )
    result = _labels(right, len(right.replace("...", "")) + hidden)
    sizes: dict[str, Size] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            (sizes[label],) = shapes.broadcast((sizes.get(label, 1),), (size,))
    operands = [n.b.broadcast(x, [sizes[c] for c in term]) for term, x in zip(terms, operands, strict=True)]

    def arranged(x: Value, term: list[str], *groups: Sequence[str]) -> Value:
        """One dimension for each group of labels. Repeated labels give a diagonal, and others are summed."""
        kept = [label for group in groups for label in group]
        order = list(dict.fromkeys(kept + term))
        if len(order) == len(term):
            x = n.b.transpose(x, [term.index(label) for label in order])
        else:
            to, source = (", ".join(f"i{order.index(c)}" for c in labels) for labels in (order, term))
            x = n.b.remap(x, f"({to}) -> ({source})", [sizes[label] for label in order])
        if len(order) > len(kept):
            x = n.b.reduce("sum", x, range(len(kept), len(order)))
        return n.b.reshape(x, [product(sizes[label] for label in group) for group in groups])

    x, term = operands[0], terms[0]
    for index in range(1, len(terms)):
        other, later = terms[index], set(result).union(*terms[index + 1 :])
        batch = [c for c in sizes if c in term and c in other and c in later]
        summed = [c for c in sizes if c in term and c in other and c not in later]
        rows = [c for c in sizes if c in term and c not in other and c in later]
        columns = [c for c in sizes if c not in term and c in other and c in later]
        x = arranged(x, term, batch, rows, summed) @ arranged(operands[index], other, batch, summed, columns)
        term = batch + rows + columns
        x = n.b.reshape(x, [sizes[label] for label in term])
    return arranged(x, term, *([label] for label in result))


TRANSLATORS: dict[str, Translator] = {
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
