"""`ferrule.compile`, its kin for generation and training, `ferrule.load` and `ferrule.loop`.

Each takes a model one way: an importer translates it, `compiler` makes an artifact of that, and `execution`
puts the artifact on a device.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ferrule import importing
from ferrule.compiler.artifact import Artifact
from ferrule.compiler.devices import Device
from ferrule.compiler.model_files import compile_file
from ferrule.compiler.planning import example_batch, plan_build, with_quantization
from ferrule.errors import InputError
from ferrule.execution.compiled import CompiledModel
from ferrule.execution.variants import model_of_family
from ferrule.generation.calibration import prompt_batches
from ferrule.generation.generator import TextGenerator, is_generator
from ferrule.quantization.options import Quantization
from ferrule.storage.tensors import Tensor
from ferrule.storage.weight_values import fitted
from ferrule.training.settings import Settings
from ferrule.training.step import TrainingStep
from ferrule.translation.family import Family
from ferrule.translation.weights import Weights

_Path = str | os.PathLike[str]


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "auto",
    tune: bool = False,
    target: str | None = None,
    weights: Mapping[str, Tensor] | _Path | Sequence[_Path] | None = None,
    dims: Mapping[str, int] | None = None,
    dynamic_shapes: Any = None,
    states: Mapping[str, str] | None = None,
    quantize: str | None = None,
    calibration: Iterable[Any] | None = None,
    keep_float: str | Iterable[str] = (),
) -> CompiledModel:
    """Compiles a model for inference.

    Args:
        model: An `nn.Module`, an `ExportedProgram`, an `onnx.ModelProto`, a `ferrule.net.Network`, or the
            path of a `.mlir`, `.onnx`, `.pt2` or `.ferrule` file.
        example_inputs: The tuple of arguments that an `nn.Module` is traced with.
        kwargs: The keyword arguments that it is traced with.
        device: "auto", "cuda", "sim" or "reference". Only "auto" falls back, with a warning.
        precision: "auto" lets f32 convolutions use TF32 but not matrix products or, for a PyTorch model,
            follows PyTorch's settings. "tf32" lets both, and "strict" neither. "f16" and "bf16" store and
            multiply an f32 model in 16 bits, while its inputs, outputs and weights are still given in f32.
        tune: Whether to time schedules on the GPU.
        target: One that `ferrule compile --print-targets` lists. By default it suits the model's GPU.
        weights: In place of the model's own: tensors by name, or one or more safetensors files, sharded
            indices or their folders. Floats are converted to the model's types.
        dims: The sizes of an ONNX or `.mlir` model's named dimensions. For dynamic ones, the defaults.
        dynamic_shapes: The axes that may differ from call to call: for an `nn.Module` as `torch.export`
            takes them, and for an ONNX model as `{name: (least, most)}`.
        states: For an ONNX model, inputs to keep on the device, each with the output of its next value.
        quantize: "w8" or "w4" for weights of 8 or 4 bits, and "int8" or "fp8" for activations too.
        calibration: Example inputs, each a tensor, a tuple of arguments or a mapping of keyword arguments.
            "int8" and "fp8" take their scales from them. Under "f16", the layers that they bring near the end
            of its range stay wider; there the default is the example inputs.
        keep_float: The layers that are not quantised, by name or glob. A name covers the layers below it.
    """
    examples = (example_inputs,) if not isinstance(example_inputs, tuple | list) else tuple(example_inputs)
    _check_keywords(kwargs)
    if states and not importing.is_from_onnx(model):
        raise InputError("states= pairs the inputs and outputs of an ONNX model; others declare their own")
    build = plan_build(model, [*examples, *(kwargs or {}).values()], device, precision, tune, target)
    path = importing.native_path(model, dynamic_shapes)
    is_artifact = path is not None and importing.is_artifact(path)
    if is_artifact:
        if quantize is not None or calibration is not None or keep_float:
            raise InputError(f"'{path}' is compiled already; give its source to quantize= and calibration=")
    else:
        example = example_batch(model, example_inputs, kwargs)
        build = with_quantization(build, precision, example, quantize, calibration, keep_float)
    if path:
        artifact = compile_file(build, path, weights, dims or {})
        if is_artifact:
            return _loaded(artifact, build.device, weights)
        return CompiledModel(artifact, build.device)
    given = None if weights is None else Weights(weights)
    with build.reading(), importing.advising(model):
        source = importing.translate(
            model, None if example_inputs is None else examples, dims, dynamic_shapes, given, kwargs, states
        )
        if isinstance(source, Family):
            return model_of_family(build, source, given)
        artifact = build.compile_imported(source, given)
        return CompiledModel(artifact, build.device, source.flatten, source.rebuild)


def compile_generator(
    model: Any,
    max_length: int = 1024,
    batch: int = 1,
    *,
    device: str = "auto",
    precision: str = "auto",
    tune: bool = False,
    target: str | None = None,
    weights: Mapping[str, Tensor] | _Path | Sequence[_Path] | None = None,
    quantize: str | None = None,
    calibration: Iterable[Any] | None = None,
    keep_float: str | Iterable[str] = (),
) -> TextGenerator:
    """Compiles a causal language model of transformers, with its cache and the choice of each token.

    Args:
        model: The model, in evaluation mode. Its `generation_config` gives the defaults of `generate`.
        max_length: The most tokens that a prompt and its continuation have together.
        batch: The most prompts that are continued at once.
        device: As for `compile`, and so are `precision`, `tune`, `target`, `weights`, `quantize` and
            `keep_float`.
        calibration: As for `compile`, but of prompts: token ids, or the outputs of a tokenizer.
    """
    transformers = sys.modules.get("transformers")
    if not (transformers and isinstance(model, transformers.PreTrainedModel)):
        raise InputError(f"expected a causal language model of transformers, got {type(model).__name__}")
    from ferrule.generation.importer import check_generator, import_generator

    build = plan_build(model, [], device, precision, tune, target)
    check_generator(model, max_length, batch)
    prompts = None
    if calibration is not None:
        prompts = prompt_batches(calibration, max_length, batch, model.config.get_text_config().vocab_size)
    build = replace(build, quantization=Quantization.of(quantize, keep_float, precision, prompts))
    given = None if weights is None else Weights(weights)
    with build.reading():
        artifact = build.compile_imported(import_generator(model, max_length, batch), given)
        return TextGenerator(artifact, build.device)


def compile_training(
    model: Any,
    loss_fn: Callable[..., Any] | None,
    optimizer: Any,
    example_inputs: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    max_grad_norm: float | None = None,
    accumulate: int = 1,
    loss_scale: float | Literal["auto"] | None = "auto",
    ema_decay: float | None = None,
    process_group: Any = None,
    dynamic_shapes: Any = None,
    device: str = "auto",
    precision: str = "auto",
    tune: bool = False,
    target: str | None = None,
) -> TrainingStep:
    """Compiles the forward pass, the loss, the backward pass and the optimiser's update into one graph.

    The step trains its own copy of the parameters, and changes neither the model nor the optimiser's state.
    Each step follows the optimiser's groups as they are then, so a scheduler works as usual.

    Args:
        model: An `nn.Module`. Each layer is traced in the mode that it is in.
        loss_fn: A module or a function that takes the model's result and the target, and returns one float.
            With None, the model returns its loss, or a result with a `loss`, and there is no target.
        optimizer: A `torch.optim.SGD`, `Adam` or `AdamW`, whose state the step starts from.
        example_inputs: The model's arguments, and then the target.
        kwargs: The model's keyword arguments.
        max_grad_norm: Clips the 2-norm of all gradients together to this, as `clip_grad_norm_` does.
        accumulate: Every nth call updates, with the mean of the n gradients.
        loss_scale: The first value of a dynamic loss scale, or None for no scaling. "auto" is 65,536 if a
            gradient passes through f16, and else None.
        ema_decay: Keeps an exponential moving average of the trained parameters, with this decay.
        process_group: A group of `torch.distributed` that averages the gradients. As in
            `DistributedDataParallel`, the model first gets the parameters and buffers of its first rank.
        dynamic_shapes: The axes that may differ from call to call, as `torch.export` takes them, for the
            arguments of a call of the step.
        device: As for `compile`, and so are `precision`, `tune` and `target`.
    """
    _check_keywords(kwargs)
    settings = Settings(max_grad_norm, accumulate, loss_scale, ema_decay, precision)
    examples = example_inputs if isinstance(example_inputs, tuple | list) else ()
    build = plan_build(model, [*examples, *(kwargs or {}).values()], device, precision, tune, target)
    if "torch" not in sys.modules:
        raise InputError(f"the model must be an nn.Module, got {type(model).__name__}")
    from ferrule.training.distributed import DistributedStep
    from ferrule.training.importer import import_step
    from ferrule.training.ranks import Ranks

    gpu = build.device.gpu if build.device.kind == "cuda" else None
    ranks = None if process_group is None else Ranks(process_group, gpu)
    with build.reading():
        source = import_step(
            model, loss_fn, optimizer, example_inputs, kwargs, settings, dynamic_shapes, ranks
        )
        artifact = build.compile_imported(source.imported)
    return DistributedStep(artifact, build, source, ranks) if ranks else TrainingStep(artifact, build, source)


def load(path: str | os.PathLike[str], device: str = "auto") -> CompiledModel:
    """Loads an artifact. It holds code, so trust it as you would a shared library.

    That of a generator gives a `TextGenerator`.
    """
    if not importing.is_artifact(Path(path)):
        raise InputError(f"'{path}' is not an artifact; ferrule.compile() takes other models")
    return compile(path, device=device)


def _loaded(artifact: Artifact, device: Device, weights: Any) -> CompiledModel:
    """The model of an artifact that was compiled earlier, with those `weights` that are tensors."""
    model = (TextGenerator if is_generator(artifact) else CompiledModel)(artifact, device)
    if isinstance(weights, Mapping):
        ports, tied = artifact.weights, artifact.calling.aliases
        Weights(weights).check_scaled(artifact.calling.scaled_weights, tied)
        model.set_weights(
            {n: fitted(p, x) if (p := ports.get(tied.get(n, n))) else x for n, x in weights.items()}
        )
    return model


def _check_keywords(kwargs: object) -> None:
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(k, str) for k in kwargs)):
        raise InputError(f"kwargs must be a mapping from names to arguments, got {type(kwargs).__name__}")


def loop(count: int, body: Callable[..., Any], *carried: Tensor) -> Any:
    """Repeats `carried = body(i, *carried)` for `i` in `range(count)`, and returns the last values.

    In plain PyTorch this is that `for`. Under `ferrule.compile` and `torch.export`, `body` is traced once and
    becomes one loop of the compiled graph. So it may use any module or tensor, but must have no side effects.

    Args:
        count: The number of iterations, which may be 0.
        body: Takes the counter, an int64 scalar on the device of the first carried tensor, and the carried
            tensors. It returns their next values, with the same shapes and types.
        carried: One or more tensors. One is returned as it is, and several as a tuple.
    """
    from ferrule.from_torch.control_flow.counted import run_loop

    results = run_loop(count, body, carried)
    return results[0] if len(results) == 1 else tuple(results)
