"""One use of an op that has a registered kernel, whichever importer meets it."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from ferrule.errors import InputError, ModelError
from ferrule.kernels.launch import Buffer, Launch, sizes_of
from ferrule.kernels.registry import Kernel
from ferrule.net import Builder, DType, Shape, Value
from ferrule.net.custom import FIXED_SIZES, Call, Definition, Result
from ferrule.net.extent import is_static
from ferrule.net.shapes import require

T = TypeVar("T")


def buffer_of(shape: Shape, element: DType) -> Buffer:
    require(is_static(shape), FIXED_SIZES)
    return Buffer(tuple(map(int, shape)), element)


def zeros(net: Builder, shape: Shape, element: DType) -> Value:
    return net.broadcast(net.constant(0, element), shape)


def ask(function: Callable[..., T], role: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> T:
    """Calls a function of the user's."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise ModelError(f"its kernel's {role} function fails: {cause}") from error


class Use:
    def __init__(self, net: Builder, kernel: Kernel) -> None:
        self._net, self._kernel = net, kernel
        # What the op's own definition takes, and the kernel's results, by their buffers.
        self.operands: list[Value] = []
        self._tensors: dict[Buffer, Value | Result] = {}

    def read(self, x: Value) -> Buffer:
        self.operands.append(x)
        return self._add(x)

    def update(self, x: Value) -> Buffer:
        """The kernel changes a copy of `x` into a further result."""
        self.operands.append(x)
        return self._add(Result(x.shape, x.dtype, x))

    def fill(self, like: Value) -> Buffer:
        """The kernel writes a further result, in place of a tensor that holds nothing yet."""
        return self._add(Result(like.shape, like.dtype))

    def build(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        returned: Sequence[Buffer],
        define: Callable[[], Definition],
    ) -> list[Value]:
        """The op's results, and then the new value of each tensor that it updates."""
        out = {"out": returned[0] if len(returned) == 1 else tuple(returned)} if returned else {}
        launch = ask(self._kernel.launch, "launch", args, {**kwargs, **out})
        if not isinstance(launch, Launch):
            raise ModelError(
                f"its kernel's launch function must return a Launch, got {type(launch).__name__}"
            )
        updated = [each for each in self._tensors.values() if isinstance(each, Result)]
        fresh = [
            Result(y.shape, y.element, zeros(self._net, y.shape, y.element) if launch.zeroed else None)
            for y in returned
        ]
        self._tensors.update(zip(returned, fresh, strict=True))
        arguments = self._tensors if launch.arguments is None else launch.arguments
        call = Call(
            self._kernel.source,
            launch.entry or self._kernel.entry,
            sizes_of(launch.grid),
            sizes_of(launch.block),
            [*map(self._argument, arguments)],
            launch.shared_bytes,
            launch.waits,
        )
        for number, result in enumerate([*fresh, *updated]):
            require(any(x is result for x in call.arguments), f"its launch does not pass result {number}")
        return self._net.custom_kernel(call, self.operands, [*fresh, *updated], define())

    def _add(self, tensor: Value | Result) -> Buffer:
        buffer = buffer_of(tensor.shape, tensor.dtype)
        self._tensors[buffer] = tensor
        return buffer

    def _argument(self, given: Buffer | float | None) -> Value | Result | float:
        if isinstance(given, Buffer):
            require(given in self._tensors, "its launch has a buffer that is not of this use of the op")
            return self._tensors[given]
        return int(given or 0) if isinstance(given, Integral | np.bool_ | None) else float(given)
