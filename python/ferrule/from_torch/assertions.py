"""The conditions on numbers from the data that a trace takes for granted, as after `torch._check`.

The tracer has folded what follows from them, so that a condition itself may look like the constant True.
Each is therefore computed afresh from the tensors that it reads.
"""

import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from ferrule.from_torch.comparisons import may_be_compared
from ferrule.from_torch.control_flow.nesting import nested
from ferrule.from_torch.forms import scalars
from ferrule.from_torch.forms.scalars import Scalar
from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.forms.selections.sizes import size_of_selection
from ferrule.from_torch.symbolic.symbols import follows_from_sizes, number_of
from ferrule.net import Builder, Value
from ferrule.net.extent import product

ASSERT = torch.ops.aten._assert_scalar.default
_SIZES = ("sym_size", "sym_numel")
# These choose among the elements of their last tensor.
_CHOOSING = ("_unique2", "batched_nms", "index", "masked_select", "nms", "nonzero", "unique_consecutive")


def needed_for_assertions(graph: fx.Graph, needed: Collection[fx.Node]) -> set[fx.Node]:
    """The assertions that may fail, the tensors that they read, and the ends of the bodies around them.

    `needed` has the nodes that the outputs depend on.
    """
    found = {node for node in graph.find_nodes(op="call_function", target=ASSERT) if _may_fail(node, needed)}
    tensors = {read.all_input_nodes[0] for node in found for read in _reads(node)}
    return found and found | tensors | set(_ends_around(found, list(graph.nodes)))


def _name(node: Any) -> str:
    return getattr(getattr(node, "target", None), "_opname", "")


def _traced(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def _reads(node: fx.Node) -> Iterator[fx.Node]:
    """The nodes that take the numbers of a condition from tensors."""
    for each in node.all_input_nodes:
        if any(isinstance(_traced(operand), Tensor) for operand in each.all_input_nodes):
            yield each
        else:
            yield from _reads(each)


def _ends_around(assertions: set[fx.Node], nodes: list[fx.Node]) -> Iterator[fx.Node]:
    for end, bodies in nested(nodes):
        for body in bodies:
            if not assertions.isdisjoint(body.nodes):
                yield end
                yield from _ends_around(assertions, body.nodes)


def _may_fail(assertion: fx.Node, needed: Collection[fx.Node]) -> bool:
    """The tracer also asserts things of strides, and the range that each number has by its nature."""
    condition, reads = assertion.args[0], set(_reads(assertion))
    if not (isinstance(condition, fx.Node) and reads):
        return False
    if any(_name(read) not in (*scalars.READS, *_SIZES) for read in reads):
        return False
    if condition.target is operator.eq:
        return not _is_left_to_an_op(condition, reads, needed)
    if condition.target is operator.le and _is_minimum_with(*condition.args):
        return False
    if condition.target in (operator.ge, operator.le):
        (least, most), bound = _natural_range(condition.args[0]), _traced(condition.args[1])
        own = least if condition.target is operator.ge else most
        return own is None or not statically_known_true(condition.target(own, bound))
    return True


def _is_minimum_with(number: Any, other: Any) -> bool:
    return getattr(number, "target", None) is torch.sym_min and other in number.args


def _natural_range(number: Any) -> tuple[Any, Any]:
    if getattr(number, "target", None) is torch.sym_ite and number.args[1:] == (1, 0):
        return 0, 1
    if _name(number) != "sym_size":
        return None, None
    source = number.args[0]
    source = source.args[0] if source.target is operator.getitem else source
    if _name(source) == "slice":
        return 0, _traced(source.args[0]).shape[number.args[1]]
    # In a user's own export, torchvision says that two boxes are kept, which is no condition of the op.
    least = 2 if _name(source) == "nms" else 0
    return least, _traced(source.all_input_nodes[-1]).numel() if _name(source) in _CHOOSING else None


def _is_left_to_an_op(equality: fx.Node, reads: set[fx.Node], needed: Collection[fx.Node]) -> bool:
    """An op in which selections meet compares their sizes itself, and repeats one of a single element.

    The tracer takes the sizes to be equal, and so may give one for the other to a model that reads them.
    """
    if len(reads) < 2 or any(_name(read) not in _SIZES or read in needed for read in reads):
        return False
    if may_be_compared(equality.graph, {*free_unbacked_symbols(_traced(equality))}):
        return False
    symbols = {*free_unbacked_symbols([*map(_traced, reads)])}
    return len(symbols) > 1 and any(
        symbols <= {*free_unbacked_symbols([*map(_traced, node.all_input_nodes)])}
        for node in needed
        if _name(node) not in ("", "cat")
    )


def failure(
    net: Builder, assertion: fx.Node, look_up: Callable[[fx.Node], Any], plain: Callable[[Any], Value]
) -> Value | None:
    """A scalar that is true if the assertion fails. None if it is known to hold."""
    reads = {read: look_up(read.all_input_nodes[0]) for read in _reads(assertion)}
    if not any(_name(read) in scalars.READS or isinstance(x, Selection) for read, x in reads.items()):
        return None

    def read_from(read: fx.Node, x: Any) -> Any:
        if _name(read) in scalars.READS:
            return Scalar(scalars.read(plain(x), _traced(read)))
        axis: Any = read.args[1] if _name(read) == "sym_size" else None
        if isinstance(x, Selection) and (axis is None or axis % x.rank == x.axis):
            return size_of_selection(x, is_whole=axis is None)
        shape = (x.everything if isinstance(x, Selection) else plain(x)).shape
        return product(shape) if axis is None else shape[axis]

    def number(node: fx.Node) -> Any:
        if node in reads:
            return read_from(node, reads[node])
        if follows_from_sizes(_traced(node)) and not any(_reads(node)):
            return number_of(_traced(node))
        return scalars.computed(net, node, fx.map_arg(node.args, number))

    condition = assertion.all_input_nodes[0]
    if condition.target in (operator.eq, operator.le) and _holds(
        condition.target, *fx.map_arg(condition.args, number)
    ):
        return None
    return net.compare("eq", scalars.value_of(net, number(condition)), 0)


def _holds(comparison: Any, a: Any, b: Any) -> bool:
    """As the sizes of two selections by one mask are equal, and none exceeds that of its mask."""
    mask, other = (getattr(each, "counted", None) for each in (a, b))
    if comparison is operator.eq:
        return bool(mask and other and mask.equals(other))
    return bool(mask) and isinstance(b, int) and a.most <= b
