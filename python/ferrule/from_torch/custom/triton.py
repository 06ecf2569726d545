"""Compiles a launch of a Triton kernel to PTX, which then is a custom kernel like any other."""

import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table, triton_kernel_wrapper_functional

from ferrule.errors import ModelError
from ferrule.from_torch.custom.invocation import is_set
from ferrule.from_torch.custom.strides import Strided, memory_from
from ferrule.kernels.target import TARGET
from ferrule.net import Builder, DType, Value
from ferrule.net.custom import Call, Result, Source
from ferrule.net.shapes import require

LAUNCH = triton_kernel_wrapper_functional
_WARP = 32
_UNDEFINED = "it is written in Triton"
_IS_MULTIPLE_OF_16 = [["tt.divisibility", 16]]


def translate_launch(net: Builder, node: fx.Node, value_of: Callable[[fx.Node], Value]) -> dict[str, Value]:
    """The new value of each tensor that the kernel writes, by its parameter's name."""
    launch: Mapping[str, Any] = node.kwargs
    require(not launch["tma_descriptor_metadata"], "it takes a tensor descriptor that is made on the host")
    kernel, choice, settings = _configured(kernel_side_table.get_kernel(launch["kernel_idx"]))
    given = {
        **kernel_side_table.get_constant_args(launch["constant_args_idx"]),
        **launch["kwargs"],
        **settings,
    }
    traced = {name: x.meta["val"] if isinstance(x, fx.Node) else x for name, x in given.items()}
    compiled, parameters = _compile(kernel, traced)

    written = {name: Strided(net, traced[name]) for name in launch["tensors_to_clone"]}
    read = [name for name, x in traced.items() if isinstance(x, Tensor) and name not in written]
    operands, results = {name: memory_from(net, given[name], value_of) for name in read}, {}
    for name, layout in written.items():
        x = value_of(given[name])
        start = layout.to_memory(x) if is_set(given[name]) else None
        results[name] = Result(layout.memory_shape, x.dtype, start)
    tensors = operands | results
    arguments = [tensors.get(name, traced[name]) for name in parameters]
    grid, facts = launch["grid"][choice], compiled.metadata
    # Triton adds two parameters: scratch memory, and the same for its profiler.
    scratch = [Result((size * math.prod(grid),), DType.i8)] if (size := facts.global_scratch_size) else []
    arguments += [scratch[0] if scratch else 0, 0]
    source = Source(f"{facts.name}.ptx", compiled.asm["ptx"])
    call = Call(source, facts.name, grid, [facts.num_warps * _WARP], arguments, facts.shared)
    values = net.custom_kernel(call, [*operands.values()], [*results.values(), *scratch], _UNDEFINED)
    return {name: written[name].from_memory(y) for name, y in zip(results, values, strict=False)}


def _configured(kernel: Any) -> tuple[Any, int, dict[str, Any]]:
    """The function within an autotuner, and the number and the settings of its best or else first choice."""
    if not hasattr(kernel, "configs"):
        return kernel, 0, {}
    best = getattr(kernel, "best_config", None)
    choice = next((number for number, each in enumerate(kernel.configs) if each is best), 0)
    return kernel.fn, choice, kernel.configs[choice].all_kwargs()


def _compile(kernel: Any, given: dict[str, Any]) -> tuple[Any, list[str]]:
    """Specialises the kernel as Triton's own launcher would. Returns it, and the parameters that are left."""
    triton = importlib.import_module("triton")
    signature, constants, hints = {}, {}, {}
    for number, parameter in enumerate(kernel.params):
        name = parameter.name
        x = given.setdefault(name, parameter.default)
        is_special = type(x) is int and not parameter.do_not_specialize
        if parameter.is_constexpr or x is None or (is_special and x == 1 and not parameter.annotation_type):
            signature[name], constants[name] = "constexpr", x
            continue
        require(isinstance(x, Tensor | int | float), f"its argument '{name}' is a {type(x).__name__}")
        stand_in = triton.runtime.jit.MockTensor(x.dtype) if isinstance(x, Tensor) else x
        signature[name] = parameter.annotation_type or triton.runtime.jit.mangle_type(stand_in)
        require(signature[name] not in ("fp16", "bf16"), f"its argument '{name}' is a number of 16 bits")
        given[name] = float(x) if signature[name].startswith("fp") else x
        if isinstance(x, Tensor) or (is_special and x % 16 == 0):
            hints[(number,)] = _IS_MULTIPLE_OF_16
    options = {name: x for name, x in given.items() if name not in signature}
    target = triton.backends.compiler.GPUTarget("cuda", _capability(), _WARP)
    try:
        source = triton.compiler.ASTSource(kernel, signature, constants, hints)
        compiled = triton.compile(source, target, options)
    except (triton.TritonError, RuntimeError) as error:
        raise ModelError(f"Triton cannot compile its kernel: {error}") from error
    facts = compiled.metadata
    require(facts.num_ctas == 1 and not facts.launch_cooperative_grid, "its blocks run together")
    return compiled, [name for name in signature if name not in constants]


def _capability() -> int:
    """For 9.0, Triton writes instructions that only `sm_90a` has. Its code for 8.0 suits any other target."""
    if (target := TARGET.get()) is not None:
        return 90 if target == "sm_90a" else 80
    return 80 if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0) else 90
