"""The ops that enclose the branches of `torch.cond` and the body of `torch.while_loop` in a traced graph.

Each takes the first result of the marker before it, which keeps them together. They stand in for PyTorch's
higher-order ops for the reasons given in `ferrule.loops.markers`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ferrule.loops.markers import BEGIN, END

_LIBRARY = torch.library.Library("ferrule", "FRAGMENT")
_Trace = Callable[[Tensor, list[Tensor]], list[Tensor]]


def _marker(name: str, trace: _Trace) -> OpOverload:
    # Without the tag, the tracer runs an op whose operands are all literals, such as a counter's first value.
    tags = [torch.Tag.nondeterministic_seeded]
    _LIBRARY.define(f"{name}(Tensor link, Tensor[] values) -> Tensor[]", tags=tags)
    torch.library.register_fake(f"ferrule::{name}", trace, lib=_LIBRARY)
    op: OpOverload = getattr(torch.ops.ferrule, name).default
    return op


def _link(link: Tensor, _values: list[Tensor]) -> list[Tensor]:
    return [link.new_empty((), dtype=torch.int64)]


def _like(_link: Tensor, values: list[Tensor]) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in values]


def _closing(trace: _Trace) -> _Trace:
    """The tracer remembers the number that it read from a tensor, with the conditions that it has met.

    Those of a body hold only where the body runs, so later code must read anew.
    """

    def close(link: Any, values: list[Tensor]) -> list[Tensor]:
        link.fake_mode.epoch += 1
        return trace(link, values)

    return close


# From the condition.
IF = _marker("if_begin", _link)
# From the results of the first branch.
ELSE = _marker("if_else", _closing(_link))
# From the results of the second branch, to those of the one that ran.
END_IF = _marker("if_end", _closing(_like))
# From the condition and the carried values, to the counter and those values as the body sees them.
WHILE = _marker("while_begin", lambda link, values: _link(link, values) + _like(link, values))
# From the next condition and the next values, to the last ones.
END_WHILE = _marker("while_end", _closing(lambda link, values: _like(link, values[1:])))

# From the marker that starts a body to the one that ends it.
CLOSERS: dict[object, OpOverload] = {BEGIN: END, IF: ELSE, ELSE: END_IF, WHILE: END_WHILE}

# Without the markers of a body whose results are unused, its assertions would seem to hold everywhere.
for _closer in CLOSERS.values():
    torch.fx.node.has_side_effect(_closer)
