"""What PyTorch and the registry know of an op."""

from collections.abc import Callable
from typing import Any

from torch._library.custom_ops import OPDEFS
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensorMode

from ferrule.kernels.registry import KERNELS, Kernel

LIBRARY_BACKWARD = "GeneratedBackwardFor_"


def registered_kernel(op: object) -> Kernel | None:
    """One that is registered with no overload serves them all."""
    return KERNELS.get(op.name()) or KERNELS.get(op._schema.name) if isinstance(op, OpOverload) else None


def is_triton_op(op: object) -> bool:
    """Such an op takes itself apart when it is made functional."""
    own = OPDEFS.get(op.name()) if isinstance(op, OpOverload) else None
    return own is not None and FunctionalTensorMode in own._torch_dispatch_fns


def has_kernel(op: object) -> bool:
    return registered_kernel(op) is not None or is_triton_op(op)


def own_definition(op: OpOverload) -> Callable[..., Any] | None:
    """The Python function that computes the op on the CPU."""
    if own := OPDEFS.get(op.name()):
        functions: dict[Any, Callable[..., Any]] = own._backend_fns
        return functions.get("cpu") or functions.get(None)
    return op.decompose if op._can_decompose() else None


def backward_name(op: OpOverload) -> str:
    """What autograd calls the op's node, less the suffix "Backward"."""
    return f"{LIBRARY_BACKWARD}{op._namespace}_{op._opname}_{op._overloadname}"
